#include "conformance/scenarios/files/ollama_store.h"
#include "conformance/test_support/program.h"

namespace plumb {
namespace {

class Listed : public ProgramTest {
 protected:
  Listed() {
    launch.variables["HF_HUB_CACHE"] = folder.path("hub");
    launch.variables["HF_HUB_OFFLINE"] = "1";
    launch.variables["OLLAMA_MODELS"] = folder.path("store");
  }

  void cache(const std::string& repo, char commit, const std::string& ref,
             const std::map<std::string, std::string>& files) const {
    const std::string top = "hub/models--" + repo;
    if (!ref.empty()) folder.write(top + "/refs/" + ref, std::string(40, commit));
    for (const auto& [path, bytes] : files)
      folder.write(top + "/snapshots/" + std::string(40, commit) + "/" + path, bytes);
  }

  std::map<std::string, uint64_t> sizes_by_name() const {
    std::map<std::string, uint64_t> sizes;
    const Json document = plumb_json("list").success();
    for (const Json& model : document["models"].items())
      sizes[text_of(model["name"])] = model["bytes"].count().value();
    return sizes;
  }
};

TEST_F(Listed, AreModelsAndNotTheirCompanions) {
  EXPECT_TRUE(contains(plumb("list").out, "plumb pull hf:"));
  cache("a--ggufs", 'a', "main",
        {{"m-Q4_0.gguf", "1234"},
         {"big/m-00001-of-00002.gguf", "12"},
         {"big/m-00002-of-00002.gguf", "345"},
         {"mmproj-F16.gguf", "1"}});
  cache("a--ggufs", 'a', "v1", {});
  cache("a--ggufs", 'b', "", {{"old.gguf", "1"}});
  cache("a--folder", 'c', "refs/pr/2",
        {{"config.json", "{}"},
         {"model-00001-of-00002.safetensors", "123"},
         {"model.fp16.safetensors", "7"},
         {"model-00002-of-00002.safetensors", "456"}});
  cache("a--tokenizer", 'd', "main", {{"config.json", "{}"}, {"tokenizer.json", "{}"}});
  cache("gpt2", 'e', "main", {{"config.json", "{}"}, {"model.safetensors", "12"}});
  const std::map<std::string, uint64_t> expected = {
      {"hf:a/ggufs/m-Q4_0.gguf", 4},
      {"hf:a/ggufs/big/m-00001-of-00002.gguf", 5},
      {"hf:a/ggufs@" + std::string(40, 'b') + "/old.gguf", 1},
      {"hf:a/folder@refs%2Fpr%2F2", 6},
      {folder.path("hub/models--gpt2/snapshots/") + std::string(40, 'e'), 2}};
  EXPECT_EQ(sizes_by_name(), expected);
}

TEST_F(Listed, RunUnderTheirNames) {
  make_tiny_model();
  const std::string bytes = file_bytes(folder.path("tiny.gguf"));
  cache("a--b", 'a', "main", {{"m-Q4_K_M.gguf", bytes}, {"m-Q8_0.gguf", bytes}});
  write_ollama_model(folder, "tiny.gguf", {{"system", "Be brief."}});
  const auto sizes = sizes_by_name();
  EXPECT_EQ(sizes.size(), 3U);
  EXPECT_TRUE(sizes.contains("ollama:a:latest"));
  for (const auto& [name, size] : sizes) {
    EXPECT_EQ(size, bytes.size());
    plumb_json(Words{"run", name} + words("--tokens 1 -n 1")).success();
  }
  EXPECT_TRUE(plumb("pull -hf a/b").out.ends_with("/m-Q4_K_M.gguf\n"));
  EXPECT_TRUE(plumb("pull -hf a/b:q8_0").out.ends_with("/m-Q8_0.gguf\n"));
}

TEST_F(Listed, SurviveABrokenManifestAndAHostileName) {
  cache("a--b", 'a', "main", {{"\x1b[2J.gguf", "1"}});
  folder.write("store/manifests/registry.ollama.ai/library/broken/latest", "{");
  const Ending ending = plumb("list");
  EXPECT_EQ(ending.status, 0);
  EXPECT_TRUE(contains(ending.out, "[2J.gguf") && !contains(ending.out, "\x1b")) << ending.out;
  EXPECT_TRUE(contains(ending.err, "broken/latest")) << ending.err;
}

}  // namespace
}  // namespace plumb
