// check and inspect say of a remote model what they say of the same files on disk.

#include <fmt/core.h>

#include "base/json_text.h"
#include "conformance/scenarios/files/spelling.h"
#include "hub/tests/mock_hub.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

class RemoteTest : public FilesTest {
 protected:
  RemoteTest() {
    launch.variables["HF_ENDPOINT"] = hub.front.url();
    launch.variables["HF_TOKEN"] = "SECRET";
    web.answer([this](const MockRequest& request) {
      const auto file = hub.files.find(request.path.substr(1));
      if (file == hub.files.end()) return MockReply{.status = 404};
      return file_reply(ranges ? request : MockRequest(), file->second, {}, zeros);
    });
  }

  void publish(const std::string& path) {
    if (!is_directory(folder.path(path))) {
      hub.files[path] = must(read_all(*must(open_file(folder.path(path))), 1 << 30));
    }
    for (const std::string& name : list_directory(folder.path(path)))
      publish(join_path(path, name));
  }

  // Without the names of files, which differ.
  std::string verdict(const std::string& command, const std::string& model) const {
    const Ending ending = plumb_json({command, model});
    EXPECT_FALSE(contains(ending.out + ending.err, "SECRET")) << ending.out;
    const Json report = ending.json();
    EXPECT_EQ(report["fetched_bytes"].count() != 0U, contains(model, ":")) << model;
    std::string text = to_json_text(
        Json::Array{report["ok"], report["format"], report["tensor_bytes"], report["metadata"]});
    for (const Json& finding : report["findings"].items()) text += " " + text_of(finding["code"]);
    return text;
  }

  // Returns the verdict of check.
  std::string expect_as_on_disk(const std::string& path) {
    for (const char* command : {"check", "inspect"}) {
      const std::string local = verdict(command, path);
      EXPECT_EQ(verdict(command, "hf:acme/tiny/" + path), local) << path;
      EXPECT_EQ(verdict(command, web.url("/" + path + "?key=SECRET")), local) << path;
    }
    EXPECT_FALSE(path_exists(home.path(".cache")));
    return verdict("check", path);
  }

  void split_tiny_model() {
    const GgufFile whole = gguf("tiny.gguf");
    for (const uint16_t number : {0, 1}) {
      GgufFile part = whole;
      if (number != 0) part.metadata = {};
      const auto middle = whole.tensors.begin() + 5;
      part.tensors.assign(number == 0 ? whole.tensors.begin() : middle,
                          number == 0 ? middle : whole.tensors.end());
      part.metadata.set("split.no", Value::of(uint32_t{number}));
      part.metadata.set("split.count", Value::of(2U));
      const std::string name = fmt::format("s-0000{}-of-00002.gguf", number + 1);
      write_sparse(folder.path(name), spell_gguf(part));
      publish(name);
    }
  }

  MockHub hub;
  bool ranges = true;
  uint64_t zeros = 0;
  MockServer web;
};

TEST_F(RemoteTest, SoundModelsOfEveryFormat) {
  make_tiny_dllama();
  split_tiny_model();
  copy_fixture(PLUMB_FIXTURES "/models/llama3-bf16", "sharded");
  for (const char* path : {"tiny.gguf", "tiny.m", "tiny.t", "sharded"}) publish(path);
  for (const char* path : {"tiny.gguf", "tiny.m", "tiny.t", "s-00002-of-00002.gguf", "sharded/",
                           "sharded/config.json"}) {
    EXPECT_TRUE(expect_as_on_disk(path).starts_with("[true")) << path;
  }
  hub.has_api = false;
  expect_as_on_disk("sharded/");
  succeed("check hf:acme/tiny/tiny.m --tokenizer " + web.url("/tiny.t"));
}

TEST_F(RemoteTest, DamagedModels) {
  split_tiny_model();
  hub.files.erase("s-00002-of-00002.gguf");
  remove_file(folder.path("s-00002-of-00002.gguf"));
  EXPECT_TRUE(contains(expect_as_on_disk("s-00001-of-00002.gguf"), "missing-shard"));

  publish("tiny.gguf");
  const std::string sound = hub.files["tiny.gguf"];
  for (const auto& [bytes, code] : std::map<std::string, std::string>{
           {"", "not-a-model"},
           {"<!doctype html><html></html>", "not-a-model"},
           {sound.substr(0, 100), "truncated-file"},
           {sound.substr(0, sound.size() - 1000), "truncated-file"}}) {
    folder.write("bad.gguf", bytes);
    publish("bad.gguf");
    for (const std::string& model : {std::string("hf:acme/tiny/bad.gguf"), web.url("/bad.gguf")}) {
      refusal("check " + model, code);
    }
  }
}

TEST_F(RemoteTest, BlamesTheServerAndNotTheFile) {
  GgufFile file = gguf("tiny.gguf");
  file.metadata.set("general.description", Value::of(std::string(300'000, 'x')));
  hub.files["long.gguf"] = joined(spell_gguf(file));
  succeed("check hf:acme/tiny/long.gguf");
  hub.tamper = [](const MockRequest& request, MockReply& reply) {
    if (reply.status != 206 || request.header("range").starts_with("bytes=0-")) return;
    reply = {429, {{"Retry-After", "3600"}}};
  };
  const Ending ending = plumb_json("check hf:acme/tiny/long.gguf");
  ending.failure("download-failed");
  EXPECT_EQ(ending.json()["findings"].items().size(), 1U);
  succeed("check hf:acme/tiny/long.gguf --deep");
}

TEST_F(RemoteTest, FetchesLittleOf400Gigabytes) {
  constexpr uint64_t size = 400'000'000'000;
  const std::string header =
      fmt::format(R"({{"w": {{"dtype": "F32", "shape": [{}, 100000], "data_offsets": [0, {}]}}}})",
                  size / 400'000, size);
  hub.files["huge.safetensors"] = raw<uint64_t>(header.size()) + header;
  zeros = size;
  const std::string line = "inspect " + web.url("/huge.safetensors");
  const Json report = succeed(line);
  EXPECT_EQ(report["tensor_bytes"].count(), size);
  EXPECT_EQ(report["fetched_bytes"].count(), web.sent_bytes());
  EXPECT_EQ(web.sent_bytes(), 64U << 10);

  ranges = false;
  EXPECT_LT(succeed(line)["fetched_bytes"].count(), 1U << 20);
  EXPECT_LT(web.sent_bytes(), 64U << 20);  // The sockets' buffers fill before we hang up.
}

TEST_F(RemoteTest, ATiedMatrixThatIsStoredTwiceIsNotTakenToBeEqual) {
  copy_fixture(PLUMB_FIXTURES "/models/llama-odd-f16", "twice");
  std::string config = file_bytes(folder.path("twice/config.json"));
  config.insert(config.rfind('}'), R"(, "tie_word_embeddings": true)");
  folder.write("twice/config.json", config);
  publish("twice");
  const Json report = succeed("check hf:acme/tiny/twice");
  EXPECT_EQ(report["findings"].items().at(0)["evidence"]["tensor"].text(), "lm_head.weight");
}

TEST_F(RemoteTest, AFileThatChangesTheWeightsIsSeenAndDownloaded) {
  copy_fixture(PLUMB_FIXTURES "/models/llama-odd-f16", "folded");
  folder.write("folded/hadamard_packing.json", "{}");
  publish("folded");
  EXPECT_TRUE(contains(expect_as_on_disk("folded/"), "unsupported-feature"));
  refusal("run hf:acme/tiny/folded --tokens 1", "unsupported-feature");
}

}  // namespace
}  // namespace plumb
