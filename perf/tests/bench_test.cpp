// plumb bench, as a user runs it. Nothing here depends on how fast anything is.
#include <fmt/core.h>

#include <cmath>
#include <set>

#include "base/json_text.h"
#include "conformance/scenarios/nodes/mpi_fixture.h"

namespace plumb {
namespace {

const std::string brief = "bench small.gguf --prompt-tokens 4 --steps 2 --repeats 1 ";

double number(const Json& value) { return value.number().value_or(NAN); }

void expect_times_add_up(const Json& run) {
  constexpr double rounding_ms = 1e-6;
  ASSERT_EQ(run["tokens"].items().size(), 2U);
  for (const Json& token : run["tokens"].items()) {
    EXPECT_LE(number(token["total_ms"]), number(token["wall_ms"]) + rounding_ms);
    EXPECT_EQ(token["nodes"].items().size(), run["nodes"].count());
    for (const Json& node : token["nodes"].items()) {
      EXPECT_NEAR(number(node["eval_ms"]) + number(node["sync_ms"]) + number(token["other_ms"]),
                  number(token["total_ms"]), rounding_ms);
    }
  }
}

// By rows, frames travel while a node computes, so a node that is held up turns sync into eval.
// The command and the query about the logits may each travel beside an all-gather.
// By layers nothing overlaps but the end of a send.
void expect_delayed(const Json& run, double delay_ms) {
  const bool by_rows = run["split"].text() == "rows";
  EXPECT_EQ(run["exchanges_per_token"].count(), by_rows ? 4U * 2 + 4 : 2U);
  for (const Json& token : run["tokens"].items()) {
    EXPECT_GE(number(token["sync_ms"]) + (by_rows ? number(token["eval_ms"]) : 0),
              (number(run["exchanges_per_token"]) - (by_rows ? 2 : 1)) * delay_ms);
  }
}

const std::string link_sweep =
    brief +
    "--nodes 1,2 --threads 1 --split rows,layers --replicate none --link none --link 10ms,1gbit";

void expect_emulation(const Json& document, std::string_view network) {
  const Json::Array& runs = document["runs"].items();
  ASSERT_EQ(runs.size(), 5U);
  std::multiset<std::string> links;
  for (const Json& run : runs) {
    SCOPED_TRACE(text_of(run));
    links.insert(text_of(run["link"]));
    expect_times_add_up(run);
    EXPECT_EQ(text_of(run["logits_hash"]), text_of(runs[0]["logits_hash"]));
    EXPECT_EQ(run["emulated"].boolean(), !run["link"].is_null());
    if (run["link"].is_null()) continue;
    EXPECT_EQ(run["placement"]["network"].text(), network);
    expect_delayed(run, 10);
  }
  EXPECT_EQ(links.count("10ms,1gbit"), 2U);
  EXPECT_TRUE(contains(text_of(document["verdict"]), "emulated 10ms,1gbit"));
}

using BenchOverMpi = MpiTest;

TEST_F(BenchOverMpi, AnEmulatedLinkIsLabelledDelaysEveryExchangeAndChangesNoBit) {
  launch.launcher = mpirun(2);
  expect_emulation(on_nodes(link_sweep, "").success(), "mpi");
}

using Bench = NodesTest;

TEST_F(Bench, AnEmulatedLinkIsLabelledDelaysEveryExchangeAndChangesNoBit) {
  expect_emulation(on_nodes(link_sweep, "").success(), "zeromq");
  on_nodes(brief, "--link 1ms").failure("bad-usage", 2);
  on_nodes(brief, "--nodes 2 --link 1ms,fast").failure("bad-usage", 2);
}

TEST_F(Bench, ASweepGivesOneRunForEachConfigurationWithTheSameBits) {
  const Json document =
      on_nodes(brief, "--nodes 1,2 --split rows,layers --threads 1,2 --depth 0,3 --rounds 2")
          .success();
  std::multiset<std::string> seen;
  std::set<std::string> hashes;
  std::set<std::string> hashes_by_depth;
  for (const Json& run : document["runs"].items()) {
    seen.insert(fmt::format("{} {} {} {}", text_of(run["nodes"]), text_of(run["split"]),
                            text_of(run["threads"]), text_of(run["depth"])));
    hashes.insert(text_of(run["logits_hash"]));
    hashes_by_depth.insert(text_of(run["depth"]) + text_of(run["logits_hash"]));
    EXPECT_EQ(run["repeats"].count(), 2U);
    EXPECT_EQ(run["loopback"].boolean(), run["nodes"].count() == 2U);
    EXPECT_EQ(run["oversubscribed"].boolean(),
              number(run["nodes"]) * number(run["threads"]) > number(document["cores"]));
    expect_times_add_up(run);
  }
  std::multiset<std::string> expected;
  for (const std::string nodes : {"1 rows", "2 rows", "2 layers"}) {
    for (const char* rest : {" 1 0", " 1 3", " 2 0", " 2 3"}) expected.insert(nodes + rest);
  }
  EXPECT_EQ(seen, expected);
  EXPECT_EQ(hashes.size(), 2U);
  EXPECT_EQ(hashes_by_depth.size(), 2U);
}

TEST_F(Bench, MoreThreadsThanCoresAreFlagged) {
  const Json roomy = on_nodes(brief, "--threads 1").success();
  EXPECT_FALSE(contains(text_of(roomy["findings"]), "too-many-threads"));
  const Json crowded =
      on_nodes(brief, fmt::format("--threads 1,{}", number(roomy["cores"]) + 1)).success();
  const Json finding = finding_with(crowded, "too-many-threads");
  EXPECT_EQ(finding["severity"].text(), "warning");
  EXPECT_EQ(finding["evidence"]["runs"].items().size(), 1U);
}

// A baseline's own measurement could be any factor off, so its speeds are replaced, not scaled.
std::string baseline_at(const Json& document, double speed) {
  Json::Object run = document["runs"].items().at(0).members();
  for (auto& [name, value] : run) {
    if (name == "prompt_tokens_per_s" || name == "generate_tokens_per_s") value = speed;
    if (name == "prompt_range" || name == "generate_range") value = Json::Array{speed, speed};
  }
  return to_json_text(Json::Object{{"runs", Json::Array{Json(run)}}});
}

TEST_F(Bench, FailsOnlyAgainstAFasterBaselineOrOneWithNothingToCompare) {
  const std::string command = brief + "--threads 1";
  const Json first = on_nodes(command, "").success();
  folder.write("fast.json", baseline_at(first, 1e12));
  const std::string slow = folder.write("slow.json", baseline_at(first, 1e-6));

  EXPECT_EQ(text_of(on_nodes(command, "--baseline slow.json").success()["findings"]), "[]");
  const Ending regressed = on_nodes(command, "--baseline fast.json");
  EXPECT_EQ(regressed.failure("speed-regression")["evidence"]["baseline_tokens_per_s"].number(),
            1e12);
  EXPECT_EQ(regressed.json()["runs"].items().at(0)["repeats"].count(), 3U) << "two more chances";
  on_nodes(command, "--baseline slow.json --depth 1").failure("bad-result");
  on_nodes(command, "--baseline slow.json --out slow.json").failure("bad-usage", 2);
  plumb_json("report slow.json --out slow.json --format md").failure("bad-usage", 2);
  EXPECT_EQ(file_bytes(slow), baseline_at(first, 1e-6));
}

}  // namespace
}  // namespace plumb
