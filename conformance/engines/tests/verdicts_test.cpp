// When a run passes, fails, or could not judge.
#include "conformance/engines/tests/conform_fixture.h"

namespace plumb {
namespace {

class RunVerdicts : public ConformTest {};

TEST_F(RunVerdicts, WithoutAReferenceAWrongEngineIsNotPassed) {
  const MockEngineServer wrong(model, MockKind::llama_server, {.logit_scale = 2});
  rename_architecture();
  const Ending ending = conform(wrong.flag() + words("--junit out.xml"), "");
  EXPECT_EQ(ending.status, 3);
  const Json document = ending.json();
  EXPECT_TRUE(holds(cases_that("pass", document), "invariance/repeat"));
  for (const char* field : {"ok", "judged", "compared_logits"})
    EXPECT_EQ(document[field].boolean(), false) << field;
  EXPECT_TRUE(
      holds(file_bytes(folder.path("out.xml")), "<error message=\"no logits were compared"));

  folder.write("run.json", ending.out);
  EXPECT_TRUE(holds(plumb("report run.json --out run.md").out, "could not be judged"));
  EXPECT_TRUE(holds(file_bytes(folder.path("run.md")), "not judged"));
}

TEST_F(RunVerdicts, TheLogitsOfTheLoaderCasesAreOfAnotherModel) {
  rename_architecture();
  const std::string engine =
      script("case $1 in *unknown.gguf) set tiny.gguf; esac; exec " + mocked("command \"$1\""));
  const Json document = unjudged_run({"--engine", "command=" + engine}, "logits/early load/shards");
  EXPECT_TRUE(holds(detail_of("load/shards", document), "the right numbers"));
}

TEST_F(RunVerdicts, CasesThatTheUserChoseAreJudgedAlone) {
  const MockEngineServer server(model, MockKind::llama_server);
  rename_architecture();
  const Ending ending = conform(server.flag() + words("--filter tokens/"), "");
  EXPECT_EQ(ending.success()["compared_logits"].boolean(), false);
  folder.write("run.json", ending.out);
  EXPECT_TRUE(holds(plumb("report run.json --out run.md").out, "The chosen cases hold"));
  unjudged_run(server.flag() + words("--filter s/"), "");  // That has logits/ too.
}

TEST_F(RunVerdicts, ASecondSetUpGivesLogitsToCompareWith) {
  const MockEngineServer first(model, MockKind::llama_server);
  const MockEngineServer second(model, MockKind::llama_server);
  rename_architecture();
  const Json document =
      conform(first.flag() + Words{"--against", second.http.url()}, "*/early").success();
  EXPECT_EQ(cases_that("pass", document), "against/early");
  EXPECT_EQ(document["compared_logits"].boolean(), true);
}

TEST_F(RunVerdicts, TheFlagsInTheFixLeaveOnlyWhatCanBeJudged) {
  const MockEngineServer first(model, MockKind::text_only);
  const MockEngineServer second(model, MockKind::text_only);
  const Words flags = first.flag() + Words{"--against", second.http.url()};
  const char* cases = "logits/early against/*";
  std::string fix = text_of(unjudged_run(flags, cases)["findings"].items().back()["fix"]);
  std::erase(fix, '\'');
  const Json document = conform(flags + words(fix.substr(fix.find("--exclude"))), cases).success();
  EXPECT_EQ(cases_that("pass", document), "against/text");
}

TEST_F(RunVerdicts, AFailureIsAVerdictUnlessItWasExpected) {
  const MockEngineServer server(model, MockKind::text_only, {.writes_hashes = true});
  const char* cases = "logits/early text/degenerate";
  EXPECT_EQ(failed_run(server.flag(), cases)["judged"].boolean(), true);
  folder.write("known", "text/degenerate\n");
  unjudged_run(server.flag() + words("--expect-fail known"), cases);

  const DeadPort port(DeadPort::Kind::refusing);
  failed_run(server.flag() + Words{"--against", port.url()}, "text/degenerate against/text");
}

}  // namespace
}  // namespace plumb
