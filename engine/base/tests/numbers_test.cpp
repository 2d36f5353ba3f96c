// Arithmetic that has to give the same answer on every host: elementary functions and sampling.

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <vector>

#include "base/portable_math.h"
#include "base/random.h"
#include "generate/sampling.h"

namespace plumb {
namespace {

TEST(PortableMath, AgreesWithLibm) {
  constexpr double error = 1e-15;
  for (uint64_t i = 0; i < 20'000; ++i) {
    const double unit = 2 * random_fraction(1, i) - 1;
    const double x = 700 * unit;
    ASSERT_NEAR(portable::exp(x) / std::exp(x), 1, error) << x;
    for (const double y : {std::exp(x), 1 + unit / 2}) {
      ASSERT_NEAR(portable::log(y), std::log(y), error * std::abs(std::log(y))) << y;
    }
    // exp magnifies the logarithm's error by its argument, which is under 14 here.
    ASSERT_NEAR(portable::pow(1e6, unit) / std::pow(1e6, unit), 1, 15 * error) << unit;
    const double angle = std::ldexp(unit, static_cast<int>(i % 45));
    ASSERT_NEAR(portable::sin_cos(angle).sin, std::sin(angle), error) << angle;
    ASSERT_NEAR(portable::sin_cos(angle).cos, std::cos(angle), error) << angle;
  }
}

TEST(PortableMath, IsExactAtTheEnds) {
  EXPECT_EQ(portable::exp(0), 1);
  EXPECT_EQ(portable::exp(-HUGE_VAL), 0);
  EXPECT_EQ(portable::exp(-745), DBL_TRUE_MIN);
  EXPECT_EQ(portable::exp(709.9), HUGE_VAL);
  EXPECT_EQ(portable::exp(1e300), HUGE_VAL);
  EXPECT_TRUE(std::isnan(portable::exp(NAN)));
  EXPECT_EQ(portable::log(1), 0);
  EXPECT_EQ(portable::pow(10000, 0), 1);
}

// `shares` need not sum to 1. A token with no share must never be drawn.
void expect_shares(const std::vector<float>& logits, const Sampling& sampling,
                   const std::vector<double>& shares) {
  constexpr int draws = 10'000;
  std::vector<int> counts(logits.size());
  for (int position = 0; position < draws; ++position) {
    ++counts.at(sample(logits, sampling, position));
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
  constexpr TokenId size = 37;  // Two rounds of the vector lanes, and a tail.
  std::vector<float> logits(size, -9);
  for (TokenId best = size; best-- > 0;) {
    logits[best] = -1;
    EXPECT_EQ(sample(logits, {}, 0), best);
    EXPECT_EQ(sample(logits, {.temperature = 5, .top_k = 1}, best), best);
    EXPECT_EQ(sample(logits, {.temperature = 5, .top_p = 0}, best), best);
  }
}

TEST(Sampling, IsAPureFunctionOfSeedAndPosition) {
  const std::vector<float> flat(1024);
  int repeats = 0;
  for (uint64_t position = 100; position-- > 0;) {
    const TokenId token = sample(flat, {.temperature = 1, .seed = 7}, position);
    EXPECT_EQ(token, static_cast<TokenId>(1024 * random_fraction(7, position)));
    repeats += token == sample(flat, {.temperature = 1, .seed = 8}, position);
    repeats += token == sample(flat, {.temperature = 1, .seed = 7}, position + 1);
    repeats += token == sample(flat, {.temperature = 1, .seed = 6}, position + 1);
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

}  // namespace
}  // namespace plumb
