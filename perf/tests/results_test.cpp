// Reading results, and writing them as text.
#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "perf/report/report.h"
#include "perf/results/run_json.h"
#include "perf/tests/runs.h"

namespace plumb {
namespace {

std::vector<BenchRun> runs_in(const std::string& bytes) {
  return must(parse_results("results", bytes)).runs;
}

BenchRun only_run_in(const std::string& bytes) {
  const std::vector<BenchRun> runs = runs_in(bytes);
  EXPECT_EQ(runs.size(), 1U) << bytes;
  return runs.at(0);
}

// Eval, sync and other in ms; sent and received in KiB.
using Figures = std::vector<double>;

Figures figures_of(const TimedToken& token) {
  const NodeTiming& root = token.timing.nodes.at(0);
  return {root.eval_ms, root.sync_ms(), token.timing.other_ms,
          static_cast<double>(root.sent_bytes) / 1024,
          static_cast<double>(root.received_bytes) / 1024};
}

const std::string pred_line = "Pred   25 ms Sync12345 ms | Sent   228 kB Recv123456 kB | ";
const std::string g_line = "G  100 ms I   70 ms T   28 ms S    590 kB R    642 kB ";
const std::string p_line = "P   80 ms S      0 kB R      0 kB ";

TEST(DllamaLog, TheCurrentForm) {
  const BenchRun run = only_run_in(
      "💡 Dim: 2048\n💡 HeadDim: 64\n💡 nLayers: 16\n⭕ Socket[0]: connecting\n⭕ Socket[0]: "
      "connected\n🔷️ Eval  150 ms Sync  350 ms | Sent  2280 kB Recv  2000 kB | (10 tokens)\n🔶 " +
      pred_line + "Hello\n🔶 " + pred_line + "~\n");
  EXPECT_EQ(run.engine, "distributed-llama");
  EXPECT_EQ(run.config.nodes, 2U);
  EXPECT_EQ(run.exchanges, 34U);
  EXPECT_DOUBLE_EQ(run.prompt.median, 20);
  EXPECT_DOUBLE_EQ(run.generation.median, 1000.0 / 12370);
  ASSERT_EQ(run.tokens.size(), 2U);
  EXPECT_EQ(figures_of(run.tokens[1]), (Figures{25, 12345, 0, 228, 123456}));
}

TEST(DllamaLog, TheFormOfFebruary2025HasNoSyncToShow) {
  const BenchRun alone = only_run_in("🔷️ E  200 ms S 0 kB R 0 kB (4 tokens)\n🔶 " + p_line);
  EXPECT_EQ(alone.config.nodes, 1U);
  EXPECT_DOUBLE_EQ(alone.prompt.median, 20);
  EXPECT_DOUBLE_EQ(alone.generation.median, 12.5);
  const BenchRun split = only_run_in("🔶 P   50 ms S    288 kB R    522 kB a");
  EXPECT_TRUE(split.is_split() && split.tokens.empty());
  EXPECT_DOUBLE_EQ(split.generation.median, 20);
}

TEST(DllamaLog, TheFormOf2024) {
  const BenchRun run = only_run_in("💡 nSlices: 4\n🔶 " + g_line + "a\nAvg tokens / second: 10.00");
  EXPECT_EQ(run.config.nodes, 4U);
  EXPECT_EQ(figures_of(run.tokens.at(0)), (Figures{70, 28, 2, 590, 642}));
}

TEST(DllamaLog, TheWeightsAreNoPartOfTheFirstTokensTraffic) {
  const BenchRun run = only_run_in("🔶 G 100 ms I 70 ms T 28 ms S 2877687 kB R 642 kB\n" + g_line);
  EXPECT_EQ(run.mean_token().nodes[0].sent_bytes, 590U * 1024);
}

TEST(DllamaLog, SurvivesConsolesAndLogCollectors) {
  const std::string lines = "?? " + pred_line + "a\r\n?? " + pred_line + "b\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : lines) utf16 += {c, '\0'};
  for (const std::string& log :
       {lines, utf16, "\xEF\xBB\xBF" + pred_line + "\n≡ƒö╢ " + pred_line,
        "\xF0\x9F " + pred_line + "\n2025-10-01T10:00:00Z root-1  | 🔶 " + pred_line}) {
    const BenchRun run = only_run_in(log);
    ASSERT_EQ(run.tokens.size(), 2U) << log;
    EXPECT_EQ(figures_of(run.tokens[1]), (Figures{25, 12345, 0, 228, 123456}));
  }
}

TEST(DllamaLog, ATokensTextIsNeverTakenForTimes) {
  for (const std::string& line : {pred_line, g_line, p_line}) {
    const Figures expected = figures_of(only_run_in(line).tokens.at(0));
    for (const char* text :
         {"Pred 1 ms Sync 1 ms | Sent 1 kB Recv 1 kB |", "G 1 ms I 1 ms T 1 ms S 1 kB R 1 kB",
          "E 1 ms S 1 kB R 1 kB (9 tokens)", "nLayers: 3", "Prediction", "{\"schema\":", "\n\n"}) {
      std::string log = line + text;
      log += "\n" + line;
      const BenchRun run = only_run_in(log);
      EXPECT_EQ(run.tokens.size(), 2U) << log;
      EXPECT_EQ(figures_of(run.tokens.at(0)), expected) << log;
    }
  }
}

TEST(DllamaLog, ExperimentsPastedTogetherStayApartAndTotalsComeFirst) {
  const std::vector<BenchRun> runs =
      runs_in(pred_line + "\r\nEvaluation\r\n   tokens/s: 7.50 (133.33 ms/tok)\r\nPrediction\r\n" +
              "   tokens/s: 1.85 (540.54 ms/tok)\r\n" + pred_line + "\r\n" + p_line);
  ASSERT_EQ(runs.size(), 3U);
  EXPECT_EQ(runs[0].prompt.median, 7.5);
  EXPECT_EQ(runs[0].generation.median, 1.85);
  EXPECT_EQ(runs[2].config.nodes, 1U);
}

TEST(Results, TheFieldsThatEveryEngineGivesAreEnough) {
  const std::string document =
      R"({"schema":1,"runs":[{"nodes":2,"split":"rows","prompt_tokens_per_s":30,)"
      R"("generate_tokens_per_s":4,"tokens":[{"eval_ms":50,"sync_ms":200,"sent_bytes":1024,)"
      R"("received_bytes":2048}]}]})";
  for (const std::string& bytes : {document, "warning: with 2>&1\n" + document + "\ndone\n"}) {
    const ResultFile file = must(parse_results("results", bytes));
    const BenchRun& run = file.runs.at(0);
    EXPECT_EQ(run.prompt.median, 30);
    EXPECT_EQ(run.generation.median, 4);
    EXPECT_FALSE(run.knows_waiting || run.oversubscribed());
    EXPECT_EQ(figures_of(run.tokens.at(0)), (Figures{50, 200, 0, 1, 2}));
    EXPECT_EQ(cause_name(judge_results({&file, 1}).at(0).cause), "exchange-time");
    EXPECT_NE(write_report({&file, 1}, ReportFormat::html).find("<svg"), std::string::npos);
  }
}

std::string document_of(const BenchRun& run) {
  return to_json_text(
      Json::Object{{"model", to_json(run.model)}, {"runs", Json::Array{to_json(run)}}});
}

TEST(Results, ARunReadsBackAsItWasWritten) {
  BenchRun run = run_with("rows", {{40, 2, 8, 100, 200}, {42, 0, 8, 200, 100}});
  run.config = {2, "rows", 3, "", "1ms,1gbit", 5, 6, 1};
  run.loopback = true;
  run.prompt = {20, 10, 30};
  run.tokens[0].wall_ms = 51;
  run.logits_hash = "0123456789abcdef";
  run.peak_memory_bytes = uint64_t{5} << 32;
  run.bytes_per_token = 700;
  run.products_per_token = 800;
  run.integer_products = false;
  run.limits = {1e9, 2e9, 3e9};
  run.predicted = {41, 7, 25};
  run.peers = {{"other", {2, 1, 3}, {5, 4, 6}, {8, 7, 9}, {11, 10, 12}, 13}};
  const BenchRun read = only_run_in(document_of(run));
  EXPECT_EQ(document_of(read), document_of(run));
  EXPECT_TRUE(read.config == run.config);
}

TEST(Results, WhatHoldsNoneIsRefused) {
  for (const char* bytes :
       {"", " \r\n", "GGUF\3", "[1]", "{}", R"({"runs": [)", R"({"runs": []})", R"({"runs": [1]})",
        R"({"runs": [{"generate_tokens_per_s": -1, "prompt_tokens_per_s": "fast"}]})",
        "Pred 25 ms Sync", "Pred nan ms Sync -1 ms | Sent 1 kB Recv 1 kB |",
        "Pred 0 ms Sync 0 ms | Sent 0 kB Recv 0 kB |"}) {
    SCOPED_TRACE(bytes);
    must_fail(parse_results("results", bytes), Code::bad_result);
  }
}

TEST(Results, ALaterSchemaIsNotGuessedAt) {
  const auto later = parse_results("results", R"({"schema": 2, "findings": []})");
  EXPECT_EQ(must_fail(later, Code::unsupported_version).evidence["schema"].count(), 2U);
}

void expect_model_shown_as(ReportFormat format, const std::string& name, const std::string& shown) {
  BenchRun run = run_with("rows", {{10}});
  run.model.name = name;
  const ResultFile file = must(parse_results("results", document_of(run)));
  const std::string text = write_report({&file, 1}, format);
  EXPECT_NE(text.find(shown), std::string::npos) << shown << " is not in\n" << text;
}

TEST(Reports, NoFieldOfACsvIsAFormula) {
  const std::pair<const char*, const char*> cases[] = {
      {"=1+1", ",'=1+1,"},         {"+1", ",'+1,"},      {"-1", ",'-1,"},
      {"@SUM(A1)", ",'@SUM(A1),"}, {" =1", ", '=1,"},    {"a;=1", R"(,"a;'=1",)"},
      {"a,\"b", R"(,"a,""b",)"},   {"a-b=c", ",a-b=c,"}, {"a\n=1", R"(,a\n=1,)"}};
  for (const ReportFormat format : {ReportFormat::csv, ReportFormat::token_csv}) {
    for (const auto& [name, shown] : cases) expect_model_shown_as(format, name, shown);
  }
}

TEST(Reports, NoTextBecomesMarkdown) {
  const std::pair<const char*, const char*> cases[] = {
      {"<b>&", "&lt;b&gt;&amp;"},
      {"![a](http://b)", R"(\!\[a\](http\://b))"},
      {"a|b *c* `d` _e_ q4_0", R"(a\|b \*c\* \`d\` \_e\_ q4_0)"},
      {"@all #1 www.b", R"(\@all \#1 www\.b)"},
      {"a\n# b", R"(a\\n\# b)"}};
  for (const auto& [name, shown] : cases)
    expect_model_shown_as(ReportFormat::markdown, name, shown);
}

}  // namespace
}  // namespace plumb
