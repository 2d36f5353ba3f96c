// What is concluded from figures that are given, not measured.
#include <map>

#include "base/json_text.h"
#include "cluster/planner/model_profile.h"
#include "conformance/test_support/expect.h"
#include "load/synth.h"
#include "perf/bench/projection.h"
#include "perf/report/report.h"
#include "perf/results/baseline.h"
#include "perf/results/run_json.h"
#include "perf/tests/runs.h"

namespace plumb {
namespace {

bool says(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

BenchRun one_node() { return run_with("rows", {{100}}); }
BenchRun two_alike(const char* split, NodeTiming each) { return run_with(split, {each, each}); }
Conclusion verdict_on(const BenchRun& run) { return judge_runs({one_node(), run}).at(0); }

TEST(Verdict, NamesEachCause) {
  BenchRun untimed = two_alike("rows", {50, 0, 200});
  untimed.tokens.clear();
  BenchRun crowded = two_alike("rows", {50, 0, 200});
  crowded.threads_on_cores = 3;
  const std::tuple<Cause, const char*, BenchRun> cases[] = {
      {Cause::unknown, "slower", untimed},
      {Cause::none, "times as fast", two_alike("rows", {51, 0, 2})},
      {Cause::exchange_time, "slower", two_alike("rows", {50, 0, 200, 100'000, 100'000})},
      {Cause::exchange_time, "slower", two_alike("layers", {50, 50, 40})},
      {Cause::bandwidth, "slower", two_alike("rows", {50, 0, 200, 19'000'000, 19'000'000})},
      {Cause::slow_node, "slower", run_with("rows", {{30, 120, 2}, {150, 0, 2}})},
      {Cause::taking_turns, "no faster", two_alike("layers", {50, 50, 2})},
      {Cause::shared_memory, "no faster", two_alike("rows", {100, 0, 2})},
      {Cause::too_many_threads, "slower", crowded}};
  for (const auto& [cause, comparison, run] : cases) {
    const Conclusion verdict = verdict_on(run);
    SCOPED_TRACE(verdict.headline + "\n" + verdict.detail);
    EXPECT_EQ(cause_name(verdict.cause), cause_name(cause));
    EXPECT_TRUE(says(verdict.headline, comparison));
    EXPECT_EQ(verdict.tone, run.oversubscribed() ? Tone::doubtful : Tone::plain);
    EXPECT_EQ(says(verdict.headline, "use one node"), cause != Cause::none);
    EXPECT_TRUE(cause != Cause::slow_node || says(verdict.detail, "attic"));
  }
}

TEST(Verdict, AWorkerWithoutACoreIsNotASlowLink) {
  const Conclusion verdict = verdict_on(run_with("rows", {{50, 0, 100}, {50, 0, 100, 0, 0, 90}}));
  EXPECT_EQ(cause_name(verdict.cause), "slow-node");
  EXPECT_TRUE(says(verdict.detail, "attic"));
  EXPECT_EQ(cause_name(verdict_on(two_alike("rows", {50, 0, 100, 0, 0, 90})).cause),
            "exchange-time");
  EXPECT_EQ(cause_name(verdict_on(run_with("rows", {{50, 100, 1}, {150, 0, 1}})).cause),
            "slow-node");
}

TEST(Verdict, OtherStagesAreNotALinkEvenIfOnlyTheRootWasTimed) {
  BenchRun run = run_with("layers", {{25, 0, 76}});
  run.config.nodes = 4;
  run.knows_waiting = false;
  EXPECT_EQ(cause_name(verdict_on(run).cause), "taking-turns");
  EXPECT_FALSE(says(verdict_on(run).headline, "layers"));
}

TEST(Verdict, AFewLongTokensAreStalls) {
  BenchRun run = two_alike("rows", {50, 0, 610});
  run.tokens.insert(run.tokens.end(), 7, two_alike("rows", {50, 0, 3}).tokens[0]);
  EXPECT_EQ(cause_name(verdict_on(run).cause), "stalls");
}

TEST(Verdict, IsUndecidedWhereASlowCableWouldExplainItToo) {
  BenchRun run = two_alike("rows", {50, 0, 55, 200'000, 590'000});
  run.probed.reset();
  EXPECT_EQ(cause_name(verdict_on(run).cause), "unknown");
  EXPECT_TRUE(says(verdict_on(run).detail, "100 Mbit/s"));
}

TEST(Verdict, SuspectsTheSwitchWhenSyncOutgrowsTraffic) {
  const auto on = [](size_t nodes, double sync_ms) {
    return run_with("rows", std::vector<NodeTiming>(nodes, {20, 0, sync_ms, 0, 100'000 * nodes}));
  };
  EXPECT_TRUE(says(judge_runs({on(4, 34), on(8, 290)}).at(0).detail, "switch"));
  EXPECT_FALSE(says(judge_runs({on(4, 34), on(8, 70)}).at(0).detail, "switch"));
}

TEST(ReportPage, LeadsWithConformanceAndPutsSeveralLinksInOneTable) {
  BenchRun wired = two_alike("rows", {48, 0, 2});
  BenchRun wireless = two_alike("rows", {50, 0, 350});
  wired.config.link = "wired";
  wireless.config.link = "wireless";
  const std::vector<ResultFile> files = {
      {"bench", ResultKind::runs, {}, {one_node(), wired, wireless}},
      must(parse_results("check", R"({"findings": []})")),
      must(parse_results("conform", R"({"cases": [{"name": "a", "verdict": "pass"}]})"))};
  const std::string text = write_report(files, ReportFormat::markdown);
  EXPECT_TRUE(text.starts_with("# Plumbline report\n\n- **Conformance holds")) << text;
  size_t at = 0;
  for (const char* part : {"Sync: the time", "## What more nodes give", "| 10.0 | 20.0 (2.00) |",
                           "| 10.0 | 2.50 (0.25) | exchange time |", "2 nodes are slower than 1"})
    EXPECT_NE(at = text.find(part, at), std::string::npos) << part << " in " << text;
  EXPECT_FALSE(says(write_report(files, ReportFormat::html), " bad\""));
}

TEST(Verdict, OtherLogitsInAnotherFileComeFirst) {
  std::vector<ResultFile> files = {{"a", ResultKind::runs, {}, {one_node()}},
                                   {"b", ResultKind::runs, {}, {two_alike("rows", {51, 0, 2})}}};
  files[0].runs[0].logits_hash = files[1].runs[0].logits_hash = "1";
  EXPECT_EQ(judge_results(files).at(0).tone, Tone::plain);
  files[1].runs[0].logits_hash = "2";
  EXPECT_EQ(judge_results(files).at(0).tone, Tone::bad);
}

TEST(Verdict, AppendedDocumentsAreAllRead) {
  const std::string line = R"({"schema":1,"runs":[{"nodes":1,"generate_tokens_per_s":9}]})"
                           "\n";
  EXPECT_EQ(must(parse_all_results("all", line + "a warning\n" + line)).size(), 2U);
}

TEST(Verdict, AnEmulatedLinkIsNamedAndMayOutweighCrowdedCores) {
  BenchRun run = two_alike("rows", {50, 0, 760});
  run.config.link = "15ms";
  run.threads_on_cores = 3;
  EXPECT_EQ(cause_name(verdict_on(run).cause), "exchange-time");
  EXPECT_TRUE(says(verdict_on(run).headline, "emulated 15ms"));
}

TEST(Verdict, PrefersFewerNodesWhereTheyGain) {
  const BenchRun four = run_with("rows", std::vector<NodeTiming>(4, {25, 0, 100}));
  const Conclusion verdict = judge_runs({one_node(), two_alike("rows", {50, 0, 10}), four}).at(0);
  EXPECT_TRUE(says(verdict.headline, "rows split on 2 nodes")) << verdict.headline;
}

TEST(Verdict, HoldsNoRunAgainstAnotherModelOrDepth) {
  std::vector<BenchRun> others(2, one_node());
  others[0].model.weight_bytes += 1;
  others[1].config.depth = 512;
  const BenchRun run = two_alike("rows", {50, 0, 10});
  EXPECT_EQ(one_node_run(run, others), nullptr);
  others.push_back(one_node());
  EXPECT_EQ(one_node_run(run, others), &others.back());
}

// Four PCs on gigabit Ethernet gave 1.85 tokens/s, and one of them 11.
const std::string four_pcs = "≡ƒö╢ Pred   25 ms Sync  520 ms | Sent   228 kB Recv   579 kB | a\r\n";
const std::string one_pc = "≡ƒö╢ Pred   91 ms Sync    0 ms | Sent     0 kB Recv     0 kB | a\r\n";
const std::string llama_1b = "≡ƒÆí Dim: 2048\r\n≡ƒÆí nLayers: 16\r\n";

TEST(FourMachinesSlowerThanOne, TheTimePerExchangeIsBlamedAndNotBandwidth) {
  const ResultFile file = must(parse_results("log", llama_1b + four_pcs + llama_1b + one_pc));
  const BenchRun& run = file.runs.at(0);
  EXPECT_EQ(run.config.nodes, 4U);
  EXPECT_EQ(run.exchanges, 34U);
  const Diagnosis diagnosis = diagnose(run, &file.runs.at(1));
  EXPECT_EQ(cause_name(diagnosis.cause), "exchange-time");
  EXPECT_NEAR(diagnosis.exchange_ms, (520.0 - 5) / 34, 0.01);
  EXPECT_DOUBLE_EQ(diagnosis.sync_part, 520.0 / 545);
  const std::string page = write_report({&file, 1}, ReportFormat::html);
  for (const char* part : {"4 nodes are slower than 1", "95%", "not bandwidth"}) {
    EXPECT_TRUE(says(page.substr(0, page.find("<svg")), part)) << part;
  }
}

TEST(FourMachinesSlowerThanOne, OneNodeOrTheLayersSplitIsAdvisedFromAnyPartOfTheLog) {
  for (const std::string& log : {llama_1b + four_pcs + one_pc, one_pc + four_pcs, four_pcs}) {
    const ResultFile file = must(parse_results("log", log));
    const Conclusion verdict = judge_results({&file, 1}).at(0);
    SCOPED_TRACE(verdict.headline);
    EXPECT_EQ(cause_name(verdict.cause), "exchange-time");
    EXPECT_TRUE(says(verdict.headline, "slower"));
    EXPECT_TRUE(says(verdict.headline, "one node") && says(verdict.headline, "layers split"));
  }
}

TEST(FourMachinesSlowerThanOne, PastedExperimentsStayApartAndOtherModelsAreNotCompared) {
  const std::string two_pcs = "Pred   48 ms Sync    8 ms | Sent    76 kB Recv   318 kB | a\r";
  const ResultFile file = must(parse_results("log", one_pc + two_pcs + two_pcs + four_pcs));
  ASSERT_EQ(file.runs.size(), 3U);
  EXPECT_EQ(file.runs[1].tokens.size(), 2U);
  EXPECT_TRUE(says(judge_runs(file.runs).at(0).headline, "95%"));
  const auto mixed =
      must(parse_results("log", llama_1b + four_pcs + "Dim: 4096\nnLayers: 32\n" + one_pc)).runs;
  EXPECT_EQ(one_node_run(mixed.at(0), mixed), nullptr);
}

BenchRun generating(Spread speed, uint64_t repeats = 3) {
  BenchRun run = one_node();
  run.generation = speed;
  run.repeats = repeats;
  return run;
}

std::string outcome_of(const std::vector<BenchRun>& runs, const BenchRun& before) {
  std::string text;
  for (const Finding& finding : compare_with_baseline(runs, {before})) {
    text += (finding.severity == Severity::error ? "error " : "warning ") + code_name(finding.code);
  }
  return text;
}

TEST(Baseline, OnlyWhatIsBeyondTheNoiseOfBothRunsIsARegression) {
  const BenchRun before = generating({120, 100, 130});
  EXPECT_EQ(outcome_of({generating({500, 400, 600})}, before), "");
  EXPECT_EQ(outcome_of({generating({50, 40, 91})}, before), "");
  EXPECT_EQ(outcome_of({generating({88, 87, 89})}, before), "error speed-regression");
  EXPECT_EQ(outcome_of({generating({76, 76, 76}, 1)}, before), "");
  EXPECT_EQ(outcome_of({generating({74, 74, 74}, 1)}, before), "error speed-regression");

  EXPECT_EQ(outcome_of({generating({115, 110, 120})}, generating({319, 106, 329})),
            "error speed-regression");

  BenchRun with_prompt = before;
  with_prompt.prompt = {10, 10, 10};
  BenchRun slower = before;
  slower.prompt = {5, 5, 5};
  EXPECT_EQ(regressions(slower, with_prompt).at(0).evidence["part"].text(), "prompt");
}

TEST(Baseline, SaysWhatItCouldNotCompareAndWhenTheLogitsDiffer) {
  std::vector<BenchRun> others(4, one_node());
  others[0].config.threads = 2;
  others[1].config.link = "1ms";
  others[2].model.weight_bytes += 1;
  others[3].engine = "distributed-llama";
  for (const BenchRun& other : others) {
    EXPECT_EQ(outcome_of({other}, one_node()), "error bad-result");
    EXPECT_EQ(outcome_of({other, one_node()}, one_node()), "warning bad-result");
  }
  BenchRun hashed = one_node();
  hashed.logits_hash = "1";
  BenchRun changed = one_node();
  changed.logits_hash = "2";
  EXPECT_EQ(outcome_of({changed}, hashed), "warning conformance-failed");
  EXPECT_EQ(outcome_of({hashed}, one_node()), "");
}

// As release 0.1.0 wrote it: with a hash, and with no version of it.
BenchRun as_released(const BenchRun& run) {
  Json::Object fields = to_json(run).members();
  EXPECT_EQ(std::erase_if(fields, [](auto& field) { return field.first == "logits_hash_version"; }),
            1U);
  const Json document = Json::Object{{"model", to_json(run.model)}, {"runs", Json::Array{fields}}};
  return must(parse_results("released", to_json_text(document))).runs.at(0);
}

TEST(Baseline, OfTheFirstReleaseComparesSpeedsButNotHashes) {
  for (const std::string devices : {"", "vulkan:0"}) {
    BenchRun now = generating({120, 100, 130});
    now.config.devices = devices;
    now.logits_hash = "1";
    const BenchRun released = as_released(now);
    now.logits_hash = "2";
    EXPECT_EQ(outcome_of({now}, released), "") << devices;
    EXPECT_EQ(outcome_of({as_released(now)}, released),
              devices.empty() ? "warning conformance-failed" : "");
    now.generation = {50, 49, 51};
    EXPECT_EQ(outcome_of({now}, released), "error speed-regression") << devices;
  }
}

TEST(Projection, NoClusterBeatsItsPartsAndAFasterLinkAlwaysHelps) {
  const Model model = synthetic_model(*find_named_shape("llama-3.1-8b"), 0);
  const Share whole = Share::whole(model.config);
  BenchRun alone = one_node();
  alone.prompt = Spread::of({100});
  alone.bytes_per_token = ModelProfile(model).bytes_read(whole);
  alone.products_per_token = ModelProfile(model).products(whole);
  const Json projection = project(model, alone);
  ASSERT_EQ(projection["rows"].items().size(), 3U * 4 * 2);
  std::map<std::pair<double, bool>, double> on_slower_link;
  for (const Json& row : projection["rows"].items()) {
    const double nodes = row["nodes"].number().value_or(0);
    const bool by_rows = row["split"].text() == "rows";
    const double speed = row["generate_tokens_per_s"].number().value_or(0);
    const double prompt = row["prompt_tokens_per_s"].number().value_or(0);
    EXPECT_GT(speed, std::exchange(on_slower_link[{nodes, by_rows}], speed)) << nodes;
    EXPECT_LT(speed, alone.generation.median * (by_rows ? nodes : 1)) << nodes;
    EXPECT_TRUE(prompt > 0 && prompt < alone.prompt.median * nodes) << nodes << " " << prompt;
  }

  // The first shape is that model in Q4_0, which reads a seventh of its bytes. The second has
  // fifteen times its weights, but uses fewer for a token.
  const auto shapes = projection["shapes"].items();
  ASSERT_EQ(shapes.size(), 2U);
  const auto on_one_node = [&](size_t shape) {
    return shapes[shape]["one_node"]["generate_tokens_per_s"].number().value_or(0);
  };
  EXPECT_NEAR(on_one_node(0) / alone.generation.median, 7, 0.5);
  EXPECT_GT(on_one_node(1), on_one_node(0));
  EXPECT_EQ(shapes[1]["rows"].items().size(), projection["rows"].items().size());
}

}  // namespace
}  // namespace plumb
