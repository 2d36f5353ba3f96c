// The goldens of the families with sparse attention end within a page, and have one sequence.
#include <gtest/gtest.h>

#include <array>

#include "base/random.h"
#include "conformance/same_bits.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

constexpr uint64_t sparse_length = 290;

// Two sequences that are the same before `branch`.
std::array<std::vector<TokenId>, 2> branching_ids(uint64_t branch) {
  std::array<std::vector<TokenId>, 2> both;
  for (uint64_t i = 0; i < sparse_length; ++i) {
    both[0].push_back(static_cast<TokenId>(random_bits(0, i) % 67));
    both[1].push_back(static_cast<TokenId>(random_bits(i < branch ? 0 : 1, i) % 67));
  }
  return both;
}

class SparseAttention : public ::testing::TestWithParam<const char*> {
 protected:
  // Hashes the logits of each feed's last token.
  static std::vector<uint64_t> run(Engine& engine, std::vector<Feed> feeds) {
    std::vector<uint64_t> lasts(feeds.size());
    for (size_t i = 0; i < feeds.size(); ++i) {
      lasts[i] = feeds[i].start + feeds[i].ids.size() - 1;
      feeds[i].wanted = {&lasts[i], 1};
    }
    std::vector<uint64_t> hashes(feeds.size());
    must(engine.evaluate_together(feeds, [&](size_t feed, Logits& logits) {
      hashes[feed] = hash_bytes(std::as_bytes(must(logits.read())));
      return Status();
    }));
    return hashes;
  }

  std::unique_ptr<Engine> start(PlacementRequest request) const {
    request.threads = 1;
    request.context = sparse_length;
    return must(Subject{model}.start(request, sparse_length));
  }

  Model model = embedded_model(GetParam());
};

// The branch is within a block, a page and a window, and the two go on together into the next page.
TEST_P(SparseAttention, ABranchGivesTheBitsOfASequenceByItself) {
  constexpr uint64_t branch = 233;
  const auto ids = branching_ids(branch);
  const WantedSnapshot snapshot[] = {{branch}};
  std::vector<uint64_t> alone;
  alone.reserve(ids.size());
  for (const std::vector<TokenId>& each : ids)
    alone.push_back(run(*start({}), {{0, 0, each}}).front());
  ASSERT_NE(alone[0], alone[1]);

  for (const Split split : {Split::rows, Split::layers}) {
    const auto engine = start({.batch = 50, .shares = {1, 1}, .split = split, .sequences = 2});
    run(*engine, {{0, 0, std::span(ids[0]).first(branch + 9), {}, snapshot}});
    ASSERT_EQ(engine->resume(1, 0, branch), branch);
    EXPECT_EQ(run(*engine, {{0, branch + 9, std::span(ids[0]).subspan(branch + 9)},
                            {1, branch, std::span(ids[1]).subspan(branch)}}),
              alone);
  }
}

TEST_P(SparseAttention, AWorkerRefusesPartsThatDoNotFitTogether) {
  const auto stays_sound = [&](const auto& change) {
    ModelConfig config = model.config;
    for (LayerConfig& layer : config.layers) change(layer);
    return is_sound(config);
  };
  EXPECT_TRUE(stays_sound([](LayerConfig&) {}));
  EXPECT_FALSE(
      stays_sound([](LayerConfig& layer) { layer.streams.count = StreamsConfig::most + 1; }));
  EXPECT_FALSE(stays_sound([](LayerConfig& layer) { layer.streams = {.count = 2}; }));
  EXPECT_FALSE(stays_sound([](LayerConfig& layer) { layer.post_norms = true; }));
  EXPECT_FALSE(
      stays_sound([](LayerConfig& layer) { layer.block<MoeConfig>()->hashed_tokens = 5; }));
  EXPECT_FALSE(stays_sound([](LayerConfig& layer) {
    if (layer.ngrams) layer.ngrams->offsets.back() = layer.ngrams->table_rows;
    if (auto* attention = layer.block<CompressedAttentionConfig>()) ++attention->block;
  }));
  EXPECT_FALSE(stays_sound([](LayerConfig& layer) {
    if (layer.indexer() != nullptr) const_cast<IndexerConfig*>(layer.indexer())->keys.size = 2;
  }));
}

INSTANTIATE_TEST_SUITE_P(Families, SparseAttention,
                         ::testing::Values("qwen4exp-q8_0.gguf", "deepseek4-bf16"));

TEST(HashedExperts, ATableThatNamesNoExpertIsAFinding) {
  Model model = embedded_model("deepseek4-bf16");
  tamper(model, {0, Role::expert_ids}, [](auto& ids) { ids[7] = 5; });
  const Finding finding = must_fail(Subject{model}.start({}, 1), Code::bad_metadata);
  EXPECT_EQ(finding.evidence["tensor"].text(), "layers.0.ffn.gate.tid2eid");
  EXPECT_EQ(finding.evidence["token"].count(), 3U);
}

}  // namespace
}  // namespace plumb
