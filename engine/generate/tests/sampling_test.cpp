#include "generate/sampling.h"

#include <cfloat>
#include <cmath>

#include "base/random.h"
#include "conformance/test_support/expect.h"
#include "generate/tests/host_logits.h"

namespace plumb {
namespace {

struct OnlyTokens final : TokenFilter {
  explicit OnlyTokens(uint32_t bits) : word(bits) {}
  Result<bool> allows(TokenId id) override { return (word >> id & 1) != 0; }
  Result<std::span<const uint32_t>> mask() override { return std::span<const uint32_t>(&word, 1); }

  uint32_t word;
};

TokenId drawn(const std::vector<float>& row, const Sampling& sampling, uint64_t position,
              TokenFilter* filter = nullptr) {
  HostLogits logits(row);
  return must(sample(logits, sampling, position, {}, {}, filter)).id;
}

Logprobs scored(const std::vector<float>& row, TokenId token, uint64_t alternatives) {
  HostLogits logits(row);
  return must(logprobs_of(logits, token, alternatives));
}

// `shares` need not sum to 1. A token with no share must never be drawn.
void expect_shares(const std::vector<float>& logits, const Sampling& sampling,
                   const std::vector<double>& shares, TokenFilter* filter = nullptr) {
  constexpr int draws = 10'000;
  std::vector<int> counts(logits.size());
  for (int position = 0; position < draws; ++position) {
    ++counts.at(drawn(logits, sampling, position, filter));
  }
  double total = 0;
  for (const double share : shares) total += share;
  for (size_t id = 0; id < logits.size(); ++id) {
    const double p = shares.at(id) / total;
    const double deviation = std::sqrt(draws * p * (1 - p));  // Of a binomial count.
    EXPECT_NEAR(counts[id], draws * p, 4.5 * deviation) << "token " << id;
  }
}

TEST(Sampling, GreedyTakesTheLowerIdOfATie) {
  constexpr TokenId size = logit_block_size + 37;
  std::vector<float> logits(size, -9);
  for (TokenId best = size; best-- > 0;) {
    logits[best] = -1;
    EXPECT_EQ(drawn(logits, {}, 0), best);
    EXPECT_EQ(drawn(logits, {.temperature = 5, .top_k = 1}, best), best);
    EXPECT_EQ(drawn(logits, {.temperature = 5, .top_p = 0}, best), best);
  }
}

TEST(Sampling, IsAPureFunctionOfSeedAndPosition) {
  const std::vector<float> flat(1024);
  int repeats = 0;
  for (uint64_t position = 100; position-- > 0;) {
    const TokenId token = drawn(flat, {.temperature = 1, .seed = 7}, position);
    EXPECT_EQ(token / logit_block_size, static_cast<size_t>(4 * random_fraction(7, position)));
    repeats += token == drawn(flat, {.temperature = 1, .seed = 8}, position);
    repeats += token == drawn(flat, {.temperature = 1, .seed = 7}, position + 1);
    repeats += token == drawn(flat, {.temperature = 1, .seed = 6}, position + 1);
  }
  EXPECT_LT(repeats, 5);  // 0.3 by chance.
}

TEST(Sampling, FrequenciesMatchSoftmax) {
  std::vector<float> logits(70);
  for (size_t id = 0; id < logits.size(); ++id) logits[id] = 1000 + random_fraction(2, id) * 2;
  for (const double temperature : {0.7, 2.0}) {
    std::vector<double> shares;
    shares.reserve(std::size(logits));
    for (const float logit : logits) shares.push_back(std::exp((logit - 1000.0) / temperature));
    expect_shares(logits, {.temperature = temperature}, shares);
  }
}

TEST(Sampling, TopKAndTopPKeepTheBest) {
  std::vector<float> logits;
  for (const float share : {1, 2, 4, 2, 1}) logits.push_back(std::log(share));
  struct Cut {
    uint64_t top_k;
    double top_p;
    std::vector<double> shares;
  };
  const Cut cuts[] = {
      {2, 1, {0, 2, 4, 0, 0}},    {4, 1, {1, 2, 4, 2, 0}},    {99, 1, {1, 2, 4, 2, 1}},
      {0, 0.39, {0, 0, 4, 0, 0}}, {0, 0.41, {0, 2, 4, 0, 0}}, {0, 0.7, {0, 2, 4, 2, 0}},
      {3, 0.7, {0, 2, 4, 0, 0}},  // Of the 8 that top_k keeps, 6 are enough.
  };
  for (const auto& [top_k, top_p, shares] : cuts) {
    SCOPED_TRACE(testing::Message() << top_k << ", " << top_p);
    expect_shares(logits, {1, top_k, top_p}, shares);
  }
}

TEST(Sampling, TopPMayKeepManyTokens) {
  std::vector<double> shares(100, 1);
  shares.resize(200);
  expect_shares(std::vector<float>(200), {.temperature = 1, .top_p = 0.5}, shares);
}

TEST(Sampling, SurvivesExtremeTemperaturesAndLogits) {
  const std::vector<float> logits = {-FLT_MAX, FLT_MAX, 0, FLT_MAX};
  expect_shares(logits, {.temperature = DBL_TRUE_MIN}, {0, 1, 0, 1});
  expect_shares(logits, {.temperature = 1}, {0, 1, 0, 1});
  expect_shares(logits, {.temperature = DBL_MAX}, {1, 1, 1, 1});
}

TEST(Sampling, FrequenciesMatchSoftmaxAcrossBlocksAndLanes) {
  std::vector<float> logits(2 * logit_block_size + 20, -500);
  std::vector<double> shares(logits.size());
  for (const size_t id : {0, 1, 16, 17, 240, 255, 256, 271, 400, 512, 515, 531}) {
    logits[id] = static_cast<float>(3 * random_fraction(3, id));
    shares[id] = std::exp(logits[id] / 1.3);
  }
  expect_shares(logits, {.temperature = 1.3}, shares);
}

TEST(Sampling, ATinyTemperatureTellsNeighbouringFloatsApart) {
  std::vector<float> logits(logit_block_size + 9, 1e-9F);
  logits[40] = logits[260] = std::nextafter(1e-9F, 1.F);
  for (uint64_t position = 0; position < 50; ++position) {
    for (const double top_p : {1.0, 0.9}) {
      const TokenId id = drawn(logits, {.temperature = 1e-300, .top_p = top_p}, position);
      EXPECT_TRUE(id == 40 || id == 260) << id;
    }
  }
}

// As in a real vocabulary, the likely tokens cluster at the start. There are many ties.
std::vector<float> clustered_logits() {
  std::vector<float> row(70 * logit_block_size + 11);
  for (size_t id = 0; id < row.size(); ++id) {
    const double noise = -std::log(1 - random_fraction(4, id));
    row[id] = static_cast<float>(std::round(8 * noise * (id < 500 ? 2.5 : 1)) / 8);
  }
  return row;
}

std::vector<double> numbers_of(const NewToken& token) {
  std::vector<double> numbers = {1.0 * token.id, token.logprobs.logprob};
  for (const auto& [id, logprob] : token.logprobs.best)
    numbers.insert(numbers.end(), {1.0 * id, logprob});
  return numbers;
}

TEST(Sampling, TheCandidatesAndTheWholeRowGiveTheSameToken) {
  const std::vector<float> row = clustered_logits();
  const LogitChange changes[] = {{3, -100}, {9000, 14}, {17925, 13.5F}};
  const std::pair<Sampling, bool> cases[] = {
      {{0}, false},           {{0.8}, false},       {{1, 1}, false},          {{2, 40}, false},
      {{2, 40, 0.8}, false},  {{1, 0, 0.9}, false}, {{3, 60}, false},         {{2, 0, 0.9}, true},
      {{3, 1000, 0.5}, true}, {{3, 2000}, true},    {{1, 0, 1 - 1e-16}, true}};
  for (const auto& [sampling, needs_row] : cases) {
    SCOPED_TRACE(testing::Message() << sampling.top_k << ", " << sampling.top_p);
    for (uint64_t position = 0; position < 4; ++position) {
      const auto changed = std::span(changes).first(position % 2 == 0 ? 0 : 3);
      HostLogits usual(row);
      HostLogits whole(row);
      whole.overflows = true;
      EXPECT_EQ(numbers_of(must(sample(usual, sampling, position, changed, 5))),
                numbers_of(must(sample(whole, sampling, position, changed, 5))));
      EXPECT_EQ(usual.requests, 1);
      EXPECT_EQ(usual.reads != 0, needs_row);
      EXPECT_NE(whole.reads, 0);
    }
  }
}

TEST(Sampling, ChangesMoveTheDrawButNotTheLogprobs) {
  const std::vector<float> row = clustered_logits();
  const LogitChange changes[] = {{9000, 100}};
  for (const Sampling& sampling : {Sampling{0}, {1}, {1, 40}, {1, 0, 0.9}, {1, 5000}}) {
    HostLogits logits(row);
    EXPECT_EQ(numbers_of(must(sample(logits, sampling, 0, changes, 3))),
              numbers_of({9000, scored(row, 9000, 3)}));
  }
}

TEST(Sampling, NonFiniteLogitsAreCounted) {
  std::vector<float> row = clustered_logits();
  row[5] = NAN;
  row.back() = -INFINITY;
  HostLogits logits(row);
  for (const Sampling& sampling : {Sampling{0}, {1}, {1, 40}}) {
    const Finding fault = must_fail(sample(logits, sampling, 0), Code::non_finite_activation);
    EXPECT_EQ(fault.evidence["non_finite_logits"].count(), 2U);
  }
  must_fail(logprobs_of(logits, 0, 2), Code::non_finite_activation);
}

TEST(LogprobRows, AreThoseOfALogSoftmaxInDoubles) {
  for (const double spread : {0.01, 10.0, 300.0}) {
    std::vector<float> logits(5003);
    for (size_t i = 0; i < logits.size(); ++i) {
      logits[i] = static_cast<float>(spread * random_fraction(1, i));
    }
    logits[77] = logits[4000] = static_cast<float>(spread);
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - spread);
    const double total = spread + std::log(sum);
    const Logprobs logprobs = scored(logits, 9, 20);
    EXPECT_NEAR(logprobs.logprob, logits[9] - total, 1e-6);
    ASSERT_EQ(logprobs.best.size(), 20U);
    EXPECT_EQ(logprobs.best[0].id, 77U);
    EXPECT_EQ(logprobs.best[1].id, 4000U);
    std::vector<float> sorted = logits;
    std::ranges::sort(sorted, std::greater());
    for (size_t i = 0; i < 20; ++i) EXPECT_NEAR(logprobs.best[i].logprob, sorted[i] - total, 1e-6);
  }
  EXPECT_EQ(scored(std::vector{1.F, 2.F}, 0, 20).best.size(), 2U);
  EXPECT_TRUE(scored(std::vector{1.F, 2.F}, 0, 0).best.empty());
}

TEST(LogitPenalties, CountsPresenceOnceAndFrequencyEachTime) {
  const LogitPenalties penalties{0.5, 0.25, {{3, 7.F}, {1, -1.F}, {4, 2.F}}};
  std::vector<std::pair<TokenId, float>> found;
  const std::vector<float> row(4);
  HostLogits logits(row);
  for (const auto& [id, amount] :
       must(logit_changes(penalties, std::vector<TokenId>{2, 0, 1, 0, 0}, 4, logits)))
    found.emplace_back(id, amount);
  EXPECT_EQ(found, (decltype(found){{0, -1.25F}, {1, -1.75F}, {3, 7.F}}));
  EXPECT_EQ(logits.reads, 0);
}

TEST(LogitPenalties, ARepeatPenaltyScalesEachRecentTokenOnce) {
  const std::vector<float> row = {4, -3, 6, 8};
  HostLogits logits(row);
  std::vector<std::pair<TokenId, float>> found;
  for (const auto& [id, amount] :
       must(logit_changes({.repeat_penalty = 2, .repeat_last_n = 4},
                          std::vector<TokenId>{2, 1, 0, 0, 0}, 1, logits)))
    found.emplace_back(id, amount);
  EXPECT_EQ(found, (decltype(found){{0, -2.F}, {1, -3.F}}));
}

TEST(Sampling, MinPKeepsThoseNearTheBest) {
  const std::vector<float> logits = {std::log(8.F), std::log(1.F), std::log(4.F), std::log(3.F)};
  expect_shares(logits, {.temperature = 1, .min_p = 0.3}, {8, 0, 4, 3});
  expect_shares(logits, {.temperature = 0.5, .min_p = 0.2}, {64, 0, 16, 0});
  expect_shares(logits, {.temperature = 1, .top_p = 0.7, .min_p = 0.3}, {8, 0, 4, 0});
}

TEST(Sampling, MinPDrawsTheSameFromCandidatesAndFromTheRow) {
  std::vector<float> row(20 * logit_block_size);
  for (size_t id = 0; id < row.size(); ++id) row[id] = 40 * random_fraction(1, id);
  for (const double min_p : {0.01, 0.9}) {
    for (uint64_t position = 0; position < 20; ++position) {
      const Sampling sampling{.temperature = 1, .top_k = position % 2 * 30, .min_p = min_p};
      HostLogits without_candidates(row);
      without_candidates.overflows = true;
      EXPECT_EQ(drawn(row, sampling, position),
                must(sample(without_candidates, sampling, position)).id);
    }
  }
}

TEST(Sampling, AFilterComesBeforeTheCuts) {
  const std::vector<float> logits = {std::log(30.F), std::log(1.F), std::log(4.F), std::log(3.F)};
  OnlyTokens filter(0b1110);
  expect_shares(logits, {}, {0, 0, 1, 0}, &filter);
  expect_shares(logits, {.temperature = 1}, {0, 1, 4, 3}, &filter);
  expect_shares(logits, {.temperature = 1, .top_k = 2}, {0, 0, 4, 3}, &filter);
  expect_shares(logits, {.temperature = 1, .top_p = 0.6}, {0, 0, 4, 3}, &filter);
  expect_shares(logits, {.temperature = 1, .min_p = 0.5}, {0, 0, 4, 3}, &filter);
}

TEST(Sampling, AFilterLeavesLogprobsAloneAndMayAllowNothing) {
  const std::vector<float> row = {3, 1, 2};
  HostLogits logits(row);
  OnlyTokens best(0b101);
  EXPECT_EQ(must(sample(logits, {}, 0, {}, {}, &best)).id, 0U);
  EXPECT_EQ(logits.reads, 0);
  OnlyTokens worst(0b010);
  const NewToken token = must(sample(logits, {.temperature = 1, .top_k = 2}, 0, {}, 1, &worst));
  EXPECT_EQ(token.logprobs.logprob, scored(row, 1, 1).logprob);
  EXPECT_EQ(token.logprobs.best.at(0).id, 0U);
  OnlyTokens beyond_the_row(0b1000);
  must_fail(sample(logits, {}, 0, {}, {}, &beyond_the_row), Code::bad_request);
}

}  // namespace
}  // namespace plumb
