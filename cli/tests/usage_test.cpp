#include <fstream>
#include <sstream>

#include "base/spelling.h"
#include "conformance/test_support/program.h"

namespace plumb {
namespace {

class Usages : public ProgramTest {
 protected:
  std::string fix_for(const char* line) const {
    return text_of(plumb_json(line).failure("bad-usage", 2)["fix"]);
  }

  // What bash offers for the last of `typed`.
  std::string completed(const std::string& typed) {
    Launch in_bash = launch;
    const std::string script =
        R"sh(eval "$("$0" "$@")"; COMP_WORDS=(plumb )sh" + typed +
        R"sh(); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _plumb; echo ${COMPREPLY[*]})sh";
    in_bash.launcher = {find_in_path("bash").value(), "-c", script};
    return Program(words("completion bash"), in_bash).finish().out;
  }
};

TEST(Spelling, ASwapIsOneEdit) {
  EXPECT_EQ(edit_distance("chekc", "check"), 1);
  EXPECT_EQ(edit_distance("kitten", "sitting"), 3);
  EXPECT_EQ(edit_distance("", "abc"), 3);
}

TEST_F(Usages, SuggestsWhatWasMeant) {
  for (const auto& [line, meant] : {std::pair("chekc m.gguf", "check"),
                                    {"benchmark m.gguf", "bench"},
                                    {"quantize m.gguf", "convert"},
                                    {"run m.gguf --promt a", "--prompt"},
                                    {"run m.gguf --prompt a --temp=1", "--temperature"},
                                    {"run m.gguf --prompt a --top_k 1", "--top-k"},
                                    {"run m.gguf --prompt a -threads 1", "--threads"},
                                    {"run m.gguf --prompt a --ngl 99", "--n-gpu-layers"},
                                    {"run m.gguf --prompt a --n-cpu-moe 9", "--cpu-moe"},
                                    {"serve m.gguf --ctx-size 99", "--ctx"}}) {
    EXPECT_TRUE(fix_for(line).starts_with(std::string("did you mean ") + meant + "?"))
        << fix_for(line);
  }
  EXPECT_EQ(fix_for("run m.gguf --prompt a --zebra"), "see plumb run --help");
  EXPECT_EQ(fix_for("inspect m.gguf -ngl 99"), "see plumb inspect --help");
}

TEST_F(Usages, BashCompletesCommandsFlagsAndChoices) {
  EXPECT_EQ(completed("ch"), "chat check\n");
  EXPECT_EQ(completed("run m.gguf --draf"), "--draft --draft-tokens\n");
  EXPECT_EQ(completed("serve m.gguf --split l"), "layers\n");
  EXPECT_EQ(completed("check m"), "\n");
  plumb_json("completion tcsh").failure("bad-usage", 2);
}

TEST_F(Usages, TheManualAndTheDocsHaveEveryCommandAndFlag) {
  std::stringstream docs;
  for (const char* page : {"commands", "serving", "audio", "benchmarks", "engines", "gpus",
                           "clusters", "conformance", "traces"}) {
    docs << std::ifstream(std::string(PLUMB_FIXTURES "/../docs/") + page + ".md").rdbuf();
  }
  const std::string documented = docs.str();
  const std::string manual = plumb("manual").out;
  std::istringstream fish(plumb("completion fish").out);
  size_t flags = 0;
  for (std::string word, before; fish >> word; before = word) {
    if (before == "-a" && word[0] != '\'') {
      EXPECT_TRUE(contains(manual, "\n.SS " + word + "\n")) << word;
      EXPECT_TRUE(contains(documented, "`" + word)) << word;
    }
    if (before != "-l") continue;
    ++flags;
    EXPECT_TRUE(contains(documented, "--" + word)) << word;
  }
  EXPECT_GT(flags, 300);
  EXPECT_TRUE(contains(manual, "\\fB\\-\\-draft\\-tokens\\fR \\fIN\\fR"));
}

}  // namespace
}  // namespace plumb
