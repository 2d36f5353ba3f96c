#include "generate/sampling.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <vector>

#include "base/portable_math.h"
#include "base/random.h"
#include "base/sizes.h"

namespace plumb {
namespace {

// Weights are summed within fixed blocks of ids, then block by block, so that a shard that holds
// whole blocks of the vocabulary can do its part alone.
constexpr size_t block_size = 32;

// In separate lanes, so that the comparisons need not wait for each other.
float largest(std::span<const float> logits) {
  std::array<float, 16> lanes{};
  lanes.fill(logits[0]);
  size_t at = 0;
  for (; at + lanes.size() <= logits.size(); at += lanes.size()) {
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = std::max(lanes[i], logits[at + i]);
  }
  for (; at < logits.size(); ++at) lanes[0] = std::max(lanes[0], logits[at]);
  return *std::ranges::max_element(lanes);
}

std::vector<double> block_sums(std::span<const double> weights) {
  std::vector<double> sums(divide_up(weights.size(), block_size));
  for (size_t id = 0; id < weights.size(); ++id) sums[id / block_size] += weights[id];
  return sums;
}

double total_of(std::span<const double> sums) {
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

// Inverse CDF: returns the item in which `target` falls, and leaves the offset within it in
// `target`. Rounding cannot carry the choice past the last item with a nonzero weight.
size_t locate(std::span<const double> weights, double& target) {
  size_t last = weights.size() - 1;
  while (last > 0 && weights[last] == 0) --last;
  size_t index = 0;
  for (; index < last && target >= weights[index]; ++index) target -= weights[index];
  return index;
}

struct Better {
  std::span<const float> logits;

  bool operator()(TokenId a, TokenId b) const {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  }
};

// Zeroes the weights of the tokens that top_k and top_p leave out.
void keep_best(std::span<const float> logits, const Sampling& sampling, std::span<double> weights) {
  std::vector<TokenId> ranking;
  for (TokenId id = 0; id < weights.size(); ++id) {
    if (weights[id] > 0) ranking.push_back(id);
  }
  const Better better{logits};
  const auto cut_to = [&](size_t count) {
    for (const TokenId id : std::span(ranking).subspan(count)) weights[id] = 0;
    ranking.resize(count);
  };
  if (sampling.top_k != 0 && sampling.top_k < ranking.size()) {
    std::ranges::nth_element(ranking, ranking.begin() + sampling.top_k, better);
    cut_to(sampling.top_k);
  }
  if (sampling.top_p >= 1) return;

  const double enough = sampling.top_p * total_of(block_sums(weights));
  double mass = 0;
  size_t kept = 0;
  for (size_t sorted = 0; kept < ranking.size() && (kept == 0 || mass < enough); ++kept) {
    if (kept == sorted) {  // Few tokens are needed as a rule, so sort only as far as we get.
      sorted = std::min(ranking.size(), 8 * sorted + 64);
      std::partial_sort(ranking.begin() + kept, ranking.begin() + sorted, ranking.end(), better);
    }
    mass += weights[ranking[kept]];
  }
  cut_to(kept);
}

}  // namespace

double log_sum_exp(std::span<const float> logits) {
  const double best = std::ranges::max(logits);
  double weights = 0;
  for (const double logit : logits) weights += portable::exp(logit - best);
  return best + portable::log(weights);
}

std::vector<float> penalized(std::span<const float> logits, const LogitPenalties& penalties,
                             std::span<const TokenId> generated) {
  std::vector<float> changed(logits.begin(), logits.end());
  for (const auto& [id, bias] : penalties.bias) changed[id] += bias;
  std::map<TokenId, double> counts;
  for (const TokenId id : generated) ++counts[id];
  for (const auto& [id, count] : counts) {
    changed[id] -=
        static_cast<float>(count * penalties.frequency_penalty + penalties.presence_penalty);
  }
  return changed;
}

Logprobs logprobs_of(std::span<const float> logits, TokenId token, size_t alternatives) {
  const double total = log_sum_exp(logits);
  Logprobs logprobs{logits[token] - total};
  std::vector<TokenId> ranking(alternatives == 0 ? 0 : logits.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  const auto end = ranking.begin() + std::min(alternatives, ranking.size());
  std::partial_sort(ranking.begin(), end, ranking.end(), Better{logits});
  for (auto id = ranking.begin(); id != end; ++id)
    logprobs.best.push_back({*id, logits[*id] - total});
  return logprobs;
}

TokenId sample(std::span<const float> logits, const Sampling& sampling, uint64_t position) {
  const float best = largest(logits);
  if (sampling.temperature == 0) {
    return static_cast<TokenId>(std::ranges::find(logits, best) - logits.begin());
  }
  // Below this a token's weight is under 2^-53 of the best one's, and no draw could tell.
  constexpr double negligible = -37;
  std::vector<double> weights(logits.size());
  for (size_t id = 0; id < logits.size(); ++id) {
    const double exponent = (double{logits[id]} - best) / sampling.temperature;
    if (exponent > negligible) weights[id] = portable::exp(exponent);
  }
  if (sampling.top_k != 0 || sampling.top_p < 1) keep_best(logits, sampling, weights);

  const std::vector<double> sums = block_sums(weights);
  double target = random_fraction(sampling.seed, position) * total_of(sums);
  const size_t first = locate(sums, target) * block_size;
  const auto block =
      std::span(weights).subspan(first, std::min(block_size, weights.size() - first));
  return static_cast<TokenId>(first + locate(block, target));
}

}  // namespace plumb
