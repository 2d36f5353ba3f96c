#include <fmt/core.h>

#include "conformance/engines/tests/conform_fixture.h"

namespace plumb {
namespace {

class Outputs : public ConformTest {
 protected:
  // A launcher is given the path of `plumb`, which here is only the script's $0.
  Ending shell(const std::string& line) const {
    Launch through = launch;
    through.launcher = {"/bin/sh", "-c", line};
    return Program({}, through).finish();
  }

  // Configures a project with these lines, and runs its tests.
  Ending ctest_of(const std::string& lines) const {
    folder.write(
        "CMakeLists.txt",
        fmt::format("cmake_minimum_required(VERSION 3.20)\nproject(theirs NONE)\nenable_testing()\n"
                    "include([[{}/PlumblineTests.cmake]])\nset(PLUMB_PROGRAM [[{}]])\n{}\n",
                    PLUMB_CMAKE_FILES, PLUMB_UNDER_TEST, lines));
    return shell(fmt::format(
        "{} -S . -B build -G {} && {} --test-dir build -C Release --output-on-failure 2>&1",
        shell_word(PLUMB_CMAKE), shell_word(PLUMB_GENERATOR), shell_word(PLUMB_CTEST)));
  }
};

TEST_F(Outputs, CasesAreChosenAndListedWithoutStartingTheEngine) {
  const Words engine = {"--engine", "command=" + script("touch started"), "--list"};
  EXPECT_EQ(plumb(conform_words(engine, "load/*")).out,
            "load/model\nload/shards\nload/projector\n");
  EXPECT_EQ(
      plumb(conform_words(engine + words("--exclude *stop --filter s/"), "to* *early text/greedy"))
          .out,
      "tokens/ids\ntokens/bos\nlogits/early\n");
  EXPECT_EQ(to_json_text(conform(engine, "tokens/bos").success()["names"]), R"(["tokens/bos"])");
  conform(engine, "tokens/bos tokens").failure("bad-usage", 2);
  EXPECT_FALSE(std::filesystem::exists(folder.path("started")));
}

TEST_F(Outputs, ExpectedFailuresDoNotFailTheRun) {
  const MockEngineServer server(model, MockKind::ollama, {.doubles_bos = true});
  const Words flags = server.flag() + words("--expect-fail known --junit out.xml");
  folder.write("known",
               "# Ours.\r\ntokens/*  # A BOS too many.\r\ncontext/truncation\r\nno/such\r\n");
  const Json document = conform(flags, "tokens/bos context/*").success();
  EXPECT_EQ(cases_that("fail", document), "tokens/bos");
  EXPECT_EQ(document["cases"].items().at(0)["expected_to_fail"].boolean(), true);
  EXPECT_TRUE(holds(text_of(document["findings"]), "context/truncation passes, though"));
  EXPECT_TRUE(holds(text_of(document["findings"]), "no/such"));
  EXPECT_TRUE(holds(file_bytes(folder.path("out.xml")), "<skipped message=\"expected failure: "));

  folder.write("known", "tokens/ids\n");
  conform(flags, "tokens/ids tokens/bos").failure("conformance-failed");
}

TEST_F(Outputs, AnEnginesWordsStayTextInJunitAndOnTheTerminal) {
  MockEngineServer server(model, MockKind::llama_server);
  server.spoil("/completion",
               {.status = 500, .body = "\"/><evil a='b'>]]>&x;\x1b[2J\x01\xFF\xEF\xBF\xBF."});
  const Ending ending = plumb(conform_words(server.flag() + words("--junit out.xml"),
                                            "tokens/ids logits/early load/shards"));
  EXPECT_EQ(ending.status, 1);
  EXPECT_FALSE(contains(ending.out + ending.err, "\x1b"));
  const std::string xml = file_bytes(folder.path("out.xml"));
  EXPECT_TRUE(holds(xml, R"(tests="3" failures="1" errors="0" skipped="1")"));
  EXPECT_TRUE(holds(xml, "&#34;/&#62;&#60;evil a='b'&#62;]]&#62;&#38;x;"));
  for (const char* raw : {"<evil", "\x1b", "\x01", "\xFF", "\xEF\xBF\xBF"})
    EXPECT_FALSE(contains(xml, raw)) << xml;
}

TEST_F(Outputs, ARunThatJudgesNothingIsAnErrorInJunit) {
  const DeadPort port(DeadPort::Kind::refusing);
  for (const char* cases : {"load/model", "load/shards"}) {
    EXPECT_EQ(conform({"--engine", "openai=" + port.url(), "--junit", "out.xml"}, cases).status, 3);
    EXPECT_TRUE(holds(file_bytes(folder.path("out.xml")), R"(failures="0" errors="1")"));
  }
}

TEST_F(Outputs, JunitReplacesNoInput) {
  const Words engine = {"--engine", "command=" + mocked("command")};
  conform(engine + words("--junit tiny.gguf"), "tokens/bos").failure("bad-usage", 2);
  folder.write("known", "tokens/ids\n");
  conform(engine + words("--junit known --expect-fail ./known"), "tokens/bos")
      .failure("bad-usage", 2);
  EXPECT_EQ(file_bytes(folder.path("known")), "tokens/ids\n");
}

TEST_F(Outputs, TheSuiteIsExportedAsPlainFiles) {
  plumb_json("conform --export suite").success();
  for (const std::string name :
       {"suite.json", "engine_cases.json", "goldens/type-q4_1.golden", "models/type-q4_1.gguf"})
    EXPECT_TRUE(file_bytes(folder.path("suite/" + name)) == file_bytes(PLUMB_FIXTURES "/" + name))
        << name;
  const Json golden =
      must(parse_json(file_bytes(folder.path("suite/goldens/type-q4_1.golden.json")), "golden"));
  ASSERT_EQ(golden["positions"].items().size(), golden["tokens"].items().size());
  const Json first = golden["positions"].items().at(0);
  EXPECT_EQ(first["ids"].items().size(), first["logits"].items().size());
  EXPECT_TRUE(first["logits"].items().at(0).number() && first["log_sum_exp"].number());

  plumb_json("conform --export suite").success();
  folder.write("mine/suite.json", "mine");
  plumb_json("conform --export mine").failure("write-failed");
  EXPECT_EQ(file_bytes(folder.path("mine/suite.json")), "mine");
}

TEST_F(Outputs, ARecordedGoldenHoldsOurEngineAndOthersToItsModel) {
  plumb_json("golden tiny.gguf --prompt plumblines,twice --out tiny.golden").success();
  plumb_json("synth --shape tiny --type f32 --seed 2 --out other.gguf").success();
  const Words golden = words("--golden tiny.golden");
  const Words engine = golden + Words{"--engine", "command=" + mocked("command")};
  EXPECT_NE(cases_that("pass", conform(golden, "*golden*").success()), "");
  EXPECT_EQ(cases_that("pass", conform(engine, "logits/golden").success()), "logits/golden");
  model = folder.path("other.gguf");
  EXPECT_EQ(cases_that("pass", failed_run(golden, "*golden*")), "");
  EXPECT_EQ(cases_that("fail", failed_run(engine, "logits/golden")), "logits/golden");
}

TEST_F(Outputs, AnotherProjectGetsTheCasesAsItsTests) {
  const Ending ending = ctest_of(fmt::format(
      "plumbline_add_tests(theirs ENGINE [[command={}]] MODEL tiny.gguf FILTER tokens/)",
      mocked("command")));
  EXPECT_EQ(ending.status, 0) << ending.out << ending.err;
  EXPECT_TRUE(holds(ending.out, "0 tests failed out of 4"));
  EXPECT_TRUE(holds(ending.out, "theirs/tokens/stop (Skipped)"));
}

TEST_F(Outputs, AnotherProjectsTestsFailWithoutAnEngine) {
  const Ending ending = ctest_of(
      "plumbline_add_tests(theirs ENGINE command=./absent MODEL tiny.gguf\n"
      "  ARGUMENTS --exclude load/past-* --exclude in* --exclude t* --exclude logits/l*)");
  EXPECT_NE(ending.status, 0);
  EXPECT_TRUE(holds(ending.out + ending.err, "theirs/load/model (Skipped)"));
  EXPECT_TRUE(holds(ending.out + ending.err, "theirs/any-judged (Failed)"));
}

}  // namespace
}  // namespace plumb
