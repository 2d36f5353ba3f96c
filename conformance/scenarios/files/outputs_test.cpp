// What an output may replace, and what a killed run leaves.

#include <csignal>
#include <filesystem>

#include "conformance/cases/seeded_files.h"
#include "conformance/scenarios/files/spelling.h"
#include "platform/file.h"

namespace plumb {
namespace {

// Each lacks only the name of its output.
const Words writers_of_results = {"logits tiny.gguf --tokens 1 --out",
                                  "golden tiny.gguf --tokens 1 --out",
                                  "trace tiny.gguf --tokens 1 --out",
                                  "bench tiny.gguf --prompt-tokens 1 --steps 1 --format json --out",
                                  "report results.json --format md --out",
                                  "conform --filter llama-f32/exact/golden --junit"};
const Words writers_of_gguf = {"convert tiny.gguf --type q8_0 --out", "repair tiny.gguf --out",
                               "synth --shape tiny --type q4_0 --out"};

class Outputs : public FilesTest {
 protected:
  // `kept` is the file at risk, if it is not `output` itself.
  void expect_kept(const std::string& command, const std::string& output,
                   const std::string& code = "bad-usage", const std::string& kept = "") const {
    SCOPED_TRACE(command + " " + output);
    const std::string path = folder.path(kept.empty() ? output : kept);
    const std::string bytes = file_bytes(path);
    const Words before = files();
    const Ending ending = plumb_json(words(command + " " + output));
    const Json finding = ending.failure(code, code == "bad-usage" ? 2 : 1);
    EXPECT_TRUE(contains(text_of(finding["message"]), "would replace")) << text_of(finding);
    EXPECT_TRUE(ending.json()["placement"].is_null() || command.starts_with("conform"))
        << "the work had begun";
    EXPECT_TRUE(file_bytes(path) == bytes);
    EXPECT_EQ(files(), before);
  }

  Words partial_files() const {
    Words names = files();
    std::erase_if(names, [](const std::string& name) { return !name.ends_with(".partial"); });
    return names;
  }
};

TEST_F(Outputs, SpareModelsTheirPartsAndKeys) {
  succeed("synth --shape tiny --type q40 --out other.m");
  copy_fixture(PLUMB_FIXTURES "/models/llama3-bf16", "hf");
  folder.write("hf/chat_template.jinja", "{{ messages }}");
  folder.write("cluster.key", "plumbline-cluster-key-1:" + std::string(64, 'a') + "\n");
  folder.write("old.bin", std::string("tjgg\3\0\0\0", 8));
  folder.write("other.gguf", file_bytes(folder.path("tiny.gguf")));
  const std::string part = file_name(must(write_shards(folder.path("other.gguf"), 2))[1]);
  std::filesystem::create_symlink("hf/config.json", folder.path("link"));
  for (const std::string& command : writers_of_results + writers_of_gguf) {
    for (const std::string& file :
         Words{"other.t", "hf/model-00002-of-00003.safetensors", "hf/config.json", "link",
               "hf/chat_template.jinja", "cluster.key", "old.bin", part}) {
      expect_kept(command, file);
    }
  }
  for (const std::string& command : writers_of_results) {
    for (const char* file : {"other.gguf", "other.m"}) expect_kept(command, file);
  }
  must(write_seeded_projector(folder.path("mmproj.gguf"), 256, 0));
  expect_kept(writers_of_gguf[0], "mmproj.gguf");
}

TEST_F(Outputs, SpareATokenizerOrTemplateThatLiesAlone) {
  folder.write("a/tokenizer.json", "{}");
  folder.write("b/tool_use.jinja", "{{ tools }}");
  folder.write("c/spm.model", file_bytes(PLUMB_FIXTURES "/tokenizers/spm_model/tokenizer.model"));
  for (const char* file : {"a/tokenizer.json", "b/tool_use.jinja", "c/spm.model"})
    expect_kept(writers_of_results[0], file);
}

TEST_F(Outputs, SpareTheEngineUnderTest) {
  folder.write("engine.sh", "exit 1");
  expect_kept("conform tiny.gguf --engine command=./engine.sh --junit", "engine.sh");
}

TEST_F(Outputs, SpareReadOnlyFiles) {
  std::filesystem::permissions(folder.write("kept", "text"), std::filesystem::perms::owner_read);
  for (const std::string& command : writers_of_results + writers_of_gguf)
    expect_kept(command, "kept", "write-failed");
}

TEST_F(Outputs, SpareInputsUnderAnyName) {
  folder.write("text", "{{ messages[0].content }}");
  std::filesystem::create_symlink("text", folder.path("soft"));
  std::filesystem::create_hard_link(folder.path("text"), folder.path("hard"));
  for (const char* name : {"text", "soft", "hard"}) {
    expect_kept("logits tiny.gguf --prompt-file text --out", name);
    expect_kept("golden tiny.gguf --prompt a --chat-template text --out", name);
    expect_kept("bench tiny.gguf --format json --baseline text --out", name);
    expect_kept("report text --format md --out", name);
    expect_kept("conform --expect-fail text --junit", name);
  }
  std::filesystem::create_hard_link(folder.path("tiny.gguf"), folder.path("twin.gguf"));
  expect_kept("convert tiny.gguf --type f16 --out", "twin.gguf");

  launch.launcher = {"/bin/sh", "-c", R"(exec "$0" "$@" < text)"};
  expect_kept("logits tiny.gguf --prompt-file - --out", "text");
}

TEST_F(Outputs, ReplaceEarlierOnesOfTheirKind) {
  for (int time = 0; time < 2; ++time) {
    for (const std::string& command : writers_of_gguf) succeed(command + " out.gguf");
    for (size_t i = 0; i < 3; ++i) succeed(writers_of_results[i] + " out");
  }
  folder.write("config.json", "of no model");
  std::filesystem::remove(folder.path("out.gguf"));
  std::filesystem::rename(folder.path("tiny.gguf"), folder.path("tiny"));
  succeed("logits tiny --tokens 1 --out config.json");
}

TEST_F(Outputs, ReplaceOnlyTheirOwnTokenizer) {
  const std::string convert = "convert tiny.gguf --type q40 --out";
  succeed(convert + " a.m");
  const std::string own = file_bytes(folder.path("a.t"));
  std::string another = own;
  another.back() ^= 1;

  folder.write("a.t", another);
  succeed(convert + " a.m");
  EXPECT_TRUE(file_bytes(folder.path("a.t")) == own);
  folder.write("b.t", own);  // Nothing is lost.
  succeed(convert + " b.m");

  folder.write("c.t", another);
  expect_kept(convert, "c.m", "bad-usage", "c.t");
  expect_kept("synth --shape tiny --type q40 --out", "c.m", "bad-usage", "c.t");
  folder.write("a.t", "use Test::More;");
  expect_kept(convert, "a.m", "bad-usage", "a.t");
}

TEST_F(Outputs, ThatAKilledRunLeftAreClearedAndALiveRunsAreNot) {
  folder.write(".plumb-notes.partial", "the user's");
  const std::string slow = "synth --shape smollm2-135m --type q4_0 --threads 1 --out ";
  Program live(words(slow + "live.gguf"), launch);
  live.wait_until([&](const Ending&) { return partial_files().size() == 2; });
  live.send(SIGSTOP);
  const Words staying = partial_files();

  Program killed(words(slow + "killed.gguf"), launch);
  killed.wait_until([&](const Ending&) { return partial_files().size() == 3; });
  killed.send(SIGKILL);
  killed.finish();
  ASSERT_EQ(partial_files().size(), 3U);
  succeed("logits tiny.gguf --tokens 1 --out out.npy");
  EXPECT_EQ(partial_files(), staying);
}

}  // namespace
}  // namespace plumb
