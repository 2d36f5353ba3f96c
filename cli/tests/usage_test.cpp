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
                                    {"run m.gguf --prompt a --temper=1", "--temperature"},
                                    {"run m.gguf --prompt a --top_k 1", "--top-k"},
                                    {"run m.gguf --prompt a -threads 1", "--threads"},
                                    {"run m.gguf --prompt a --ngl 99", "--n-gpu-layers"},
                                    {"run m.gguf --prompt a --n-cpu-moe 9", "--cpu-moe"},
                                    {"serve m.gguf --max-model-len 99", "--ctx"}}) {
    EXPECT_TRUE(fix_for(line).starts_with(std::string("did you mean ") + meant + "?"))
        << fix_for(line);
  }
  EXPECT_EQ(fix_for("run m.gguf --prompt a --zebra"), "see plumb run --help");
  EXPECT_EQ(fix_for("inspect m.gguf -ngl 99"), "see plumb inspect --help");
}

TEST_F(Usages, LlamaCppsFlagsMeanWhatOursDo) {
  make_tiny_model();
  const Json ours = plumb_json(
                        "run tiny.gguf --prompt Hi --steps 9 --ctx 40 --threads 1 --batch 2 "
                        "--temperature 0.8 --seed 3 --ignore-eos")
                        .success();
  for (const char* line :
       {"run -m tiny.gguf -p Hi -n 9 -c 40 -t 1 -b 2 --temp 0.8 -s 3 -ngl 0 --ignore-eos",
        "run -fa on tiny.gguf Hi --jinja -no-cnv --no-mmap --n-predict=9 --ctx-size 40 -fa -t 1 "
        "--batch-size 2 --temp=0.8 -s 3 --ignore-eos"}) {
    const Json theirs = plumb_json(line).success();
    for (const char* field : {"ids", "placement"})
      EXPECT_EQ(text_of(theirs[field]), text_of(ours[field])) << line;
  }

  const Json endless =
      plumb_json("run tiny.gguf Hi -n -1 -t -1 -s -1 -c 20 --ignore-eos").success();
  EXPECT_GE(endless["ids"].items().size() + endless["prompt_tokens"].count().value(), 20U);
  const auto penalized = [&](const std::string& last) {
    return text_of(plumb_json(words("run tiny.gguf Hi --repeat-penalty 2 --repeat-last-n " + last))
                       .success()["ids"]);
  };
  EXPECT_EQ(penalized("-1"), penalized("4096"));
  const Json timed = plumb_json("bench -m tiny.gguf -p 3 -n 2 -d 4 -r 1").success();
  for (const auto& [field, count] :
       {std::pair("prompt_tokens", 3U), {"steps", 2U}, {"depth", 4U}, {"repeats", 1U}})
    EXPECT_EQ(timed["runs"].items().at(0)[field].count(), count) << field;
}

TEST_F(Usages, AContextOfZeroIsAllOfTheModels) {
  make_tiny_model();
  plumb_json("repair tiny.gguf --set llama.context_length=5000 --out long.gguf").success();
  EXPECT_EQ(plumb_json("run long.gguf Hi -n 1 -c 0").success()["placement"]["ctx"].count(), 5000U);
  EXPECT_EQ(plumb_json("run long.gguf Hi -n -1").success()["placement"]["ctx"].count(), 4096U);
  plumb_json("perplexity long.gguf -p Hi -c 0").failure("bad-usage", 2);
}

TEST_F(Usages, AValueIsNeverTakenForAFlag) {
  make_tiny_model();
  for (const char* line : {"tokenize tiny.gguf -p -m", "tokenize tiny.gguf --prompt=-m"}) {
    EXPECT_EQ(text_of(plumb_json(line).success()["text"]), "-m") << line;
  }
  for (const std::string text : {"-m", "check"}) {
    EXPECT_EQ(text_of(plumb(words("run --json tiny.gguf -n 4 -- " + text)).success()["ids"]),
              text_of(plumb_json(words("run tiny.gguf -n 4 --prompt " + text)).success()["ids"]));
  }
  EXPECT_TRUE(fix_for("run tiny.gguf --workers 127.0.0.1:0 Hi").starts_with("put TEXT before"));
  for (const char* line :
       {"run tiny.gguf", "run tiny.gguf Hi --tokens 1", "run tiny.gguf Hi there",
        "run tiny.gguf Hi -hff x", "list -hf a/b", "help nothing", "-hf a/b -p Hi",
        "run tiny.gguf tiny.gguf", "perplexity tiny.gguf book.txt", "run tiny.gguf -fa true"})
    plumb_json(line).failure("bad-usage", 2);
}

TEST_F(Usages, TheHelpGoesByJobsAndPutsPlacementLast) {
  const std::string all = plumb("help").out;
  EXPECT_EQ(all, plumb("--help").out);
  EXPECT_LT(all.find("Judge a model:\n  check "), all.find("Run a model:\n  run "));
  const std::string help = plumb("help run").out;
  EXPECT_EQ(help, plumb("run --help").out);
  size_t at = 0;
  for (const char* part : {"--steps", "--prompt-file", "--threads", "--workers", "-hf"})
    EXPECT_NE(at = help.find(part, at), std::string::npos) << part;
}

TEST_F(Usages, SizesAreReadableInTextAndExactInJson) {
  make_tiny_model();
  folder.write("cut.gguf", file_bytes(folder.path("tiny.gguf")).substr(0, 1'500'000));
  EXPECT_TRUE(contains(plumb("check cut.gguf").out, "  file_bytes = 1.4 MiB (1500000)\n"));
  const Json finding = plumb_json("check cut.gguf").failure("truncated-file");
  EXPECT_EQ(finding["evidence"]["file_bytes"].count(), 1'500'000U);
  const Finding slow = failure(
      Code::slow_link, "slow",
      {{"exchange_ms", 3.369158}, {"bytes_per_second", 10862607}, {"epsilon", 1.2345678e-5}});
  EXPECT_TRUE(
      contains(to_text(slow), "= 3.37\n  bytes_per_second = 10.9 MB/s\n  epsilon = 1.2345678"))
      << to_text(slow);
}

TEST_F(Usages, BashCompletesCommandsFlagsAndChoices) {
  EXPECT_EQ(completed("ch"), "check chat\n");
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
  std::istringstream foreign(plumb("help run").out + plumb("help serve").out +
                             plumb("help bench").out);
  for (std::string line; std::getline(foreign, line);) {
    if (!line.starts_with("As in llama.cpp: ")) continue;
    std::erase(line, ',');
    for (const std::string& flag : words(line.substr(line.find('-'))))
      EXPECT_TRUE(contains(documented, "`" + flag + "`")) << flag;
  }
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
