// Sequences that share passes get the bits that each would get alone.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "generate/tests/engines.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

using RowHashes = std::vector<uint64_t>;  // By position.

RowHashes rows_alone(const Model& model, CacheType cache, std::span<const TokenId> ids) {
  RowHashes rows;
  must(engine_of(model, {.context = 128, .cache_type = cache})
           ->evaluate_all(ids, 0, [&](uint64_t, std::span<const float> logits) {
             rows.push_back(hash_bytes(std::as_bytes(logits), 0));
             return Status();
           }));
  return rows;
}

// In uneven pieces, in an order that changes, and now and then stepping back.
void expect_rows_together(Engine& engine, const std::vector<Tokens>& texts,
                          const std::vector<RowHashes>& alone) {
  std::vector<uint64_t> positions(128);
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<uint64_t> done(texts.size());
  for (uint64_t round = 0;; ++round) {
    std::vector<Feed> feeds;
    size_t owed = 0;
    for (size_t i = 0; i < texts.size(); ++i) {
      const auto sequence = static_cast<uint32_t>((i + round) % texts.size());
      if (done[sequence] == texts[sequence].size()) continue;
      const uint64_t bits = random_bits(round, sequence);
      const uint64_t start = done[sequence] - std::min(done[sequence], bits % 3);
      done[sequence] =
          std::min<uint64_t>(done[sequence] + 1 + bits / 3 % 17, texts[sequence].size());
      const uint64_t count = done[sequence] - start;
      const uint64_t unwanted = bits / 64 % 4 == 0 ? count : bits / 256 % 2;
      feeds.push_back({sequence, start, std::span(texts[sequence]).subspan(start, count),
                       std::span(positions).subspan(start + unwanted, count - unwanted)});
      owed += count - unwanted;
    }
    if (feeds.empty()) return;
    size_t right = 0;
    must(engine.evaluate_together(feeds, [&](size_t feed, Logits& logits) {
      right += hash_bytes(std::as_bytes(must(logits.read())), 0) ==
               alone[feeds[feed].sequence].at(logits.position());
      return Status();
    }));
    ASSERT_EQ(right, owed) << "round " << round;
  }
}

class Together : public ::testing::TestWithParam<const char*> {};

TEST_P(Together, EachSequenceGetsItsOwnBits) {
  const Model model = embedded_model(GetParam());
  const uint64_t vocabulary = model.config.vocabulary;
  const std::vector<Tokens> texts = {
      seeded_tokens(100, vocabulary, 1), seeded_tokens(1, vocabulary, 2),
      seeded_tokens(70, vocabulary, 3), seeded_tokens(33, vocabulary, 1)};
  const PlacementRequest placings[] = {{.threads = 2},
                                       {.batch = 1},
                                       {.batch = 5},
                                       {.batch = 7, .shares = {1, 2, 1}, .split = Split::rows},
                                       {.batch = 7, .shares = {1, 1}, .split = Split::layers}};
  for (const CacheType cache : {CacheType::f32, CacheType::f16, CacheType::q8_0}) {
    std::vector<RowHashes> alone;
    alone.reserve(texts.size());
    for (const Tokens& text : texts) alone.push_back(rows_alone(model, cache, text));
    for (PlacementRequest request : placings) {
      SCOPED_TRACE(fmt::format("{}, batch {}, {} shards", cache_type_name(cache),
                               request.batch.value_or(0), request.shares.size()));
      request.context = 128;
      request.cache_type = cache;
      request.sequences = texts.size();
      expect_rows_together(*engine_of(model, request), texts, alone);
    }
  }
}

// One of each kind of state: windows, shared and latent caches, and the three recurrent blocks.
INSTANTIATE_TEST_SUITE_P(, Together,
                         ::testing::Values("llama3-q4_0.gguf", "gemma3-bf16", "mistral-bf16",
                                           "mixtral-q8_0.gguf", "qwen3moe-q4_0.gguf",
                                           "qwen35moe-q8_0.gguf", "qwen3next-bf16",
                                           "gemma4-e-f16.gguf", "gpt-oss-q8_0.gguf",
                                           "deepseek2-v3-q8_0.gguf", "lfm2-bf16",
                                           "nemotron_h-q8_0.gguf"));

TEST(TogetherRefusal, OfOneFeedLeavesAllSequencesAsTheyWere) {
  const auto engine = engine_of(embedded_model("llama-f32.gguf"), {.context = 8, .sequences = 2});
  const FeedSink ignore = [](size_t, Logits&) { return Status(); };
  const Tokens three = {1, 2, 3};
  const Tokens nine(9, 1);
  const Tokens unknown = {100000};
  must(engine->evaluate_together(std::vector<Feed>{{0, 0, three}}, ignore));
  const std::pair<Feed, Code> refused[] = {{{1, 0, nine}, Code::context_overflow},
                                           {{1, 0, unknown}, Code::token_out_of_range},
                                           {{1, 1, three}, Code::internal_error}};
  for (const auto& [feed, code] : refused) {
    must_fail(engine->evaluate_together(std::vector<Feed>{{0, 1, three}, feed}, ignore), code);
    EXPECT_TRUE(std::ranges::equal(engine->tokens_of(0), three));
    EXPECT_TRUE(engine->tokens_of(1).empty());
  }
}

}  // namespace
}  // namespace plumb
