#include "compute/cpu/host_routes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compute/cpu/definitions.h"

namespace plumb::cpu {
namespace {

// With sigmoids the sum of its two best, and else its best.
float group_score(std::span<const float> keys, Scoring scoring) {
  float best = -INFINITY;
  float second = -INFINITY;
  for (const float key : keys) {
    second = std::max(second, std::min(best, key));
    best = std::max(best, key);
  }
  return scoring == Scoring::sigmoid && keys.size() > 1 ? best + second : best;
}

// Ties go to the lower group.
void rule_out_worst_groups(std::span<float> keys, const Routing& routing) {
  const size_t size = keys.size() / routing.groups;
  std::array<float, limits::expert_groups> scores{};
  for (size_t group = 0; group < routing.groups; ++group)
    scores[group] = group_score(keys.subspan(group * size, size), routing.scoring);
  for (size_t group = 0; group < routing.groups; ++group) {
    size_t rank = 0;
    for (size_t other = 0; other < routing.groups; ++other)
      rank += scores[other] > scores[group] || (scores[other] == scores[group] && other < group)
                  ? 1
                  : 0;
    if (rank >= routing.used_groups) std::ranges::fill(keys.subspan(group * size, size), -INFINITY);
  }
}

}  // namespace

HostRoutes::HostRoutes(HostBuffer scores, size_t most_tokens, const Experts& experts)
    : scores_(std::move(scores)), experts_(experts) {
  choices_.reserve(most_tokens * experts.used);
  loads_.reserve(experts.count);
}

void HostRoutes::choose(const Router& router, size_t tokens, ThreadPool& pool) {
  choices_.resize(tokens * experts_.used);
  pool.run(tokens, [&](size_t token, size_t) { choose_for(router, static_cast<uint32_t>(token)); });
  std::ranges::sort(choices_, {},
                    [](const Choice& choice) { return std::pair(choice.expert, choice.token); });
  loads_.clear();
  for (size_t i = 0; i < choices_.size(); ++i) {
    if (i == 0 || choices_[i].expert != choices_[i - 1].expert) {
      loads_.push_back({choices_[i].expert, {i, i}});
    }
    ++loads_.back().choices.end;
  }
}

// Ties go to the lower id.
void HostRoutes::choose_for(const Router& router, uint32_t token) {
  const Routing& routing = router.routing;
  const std::span<float> scores(scores_.row(token), experts_.count);
  const std::span<float> keys(scores_.row(token) + experts_.count, experts_.count);
  float total = 1;
  if (routing.scoring == Scoring::softmax) {
    total = definition::softmax_numerators(scores, routing.logit_scale).total;
  } else if (routing.scoring == Scoring::sigmoid) {
    for (float& score : scores) score = definition::floored(definition::sigmoid_gate(score, 1));
  } else {
    for (float& score : scores) score = definition::floored(std::sqrt(definition::softplus(score)));
  }
  const float* bias = router.choice_bias != nullptr ? host(*router.choice_bias).row(0) : nullptr;
  for (size_t i = 0; i < keys.size(); ++i)
    keys[i] = bias != nullptr ? scores[i] / total + definition::floored(bias[i]) : scores[i];
  for (size_t i = 0; router.assigned != nullptr && i < keys.size(); ++i) {
    keys[i] = host(*router.assigned).row(token)[i];
    scores[i] *= keys[i];
  }
  // The scores of a damaged router must still name different experts, and the weights stay NaN.
  if (std::isnan(total) ||
      !std::ranges::all_of(keys, [](float key) { return std::isfinite(key); })) {
    total = NAN;
    std::ranges::fill(keys, 1.F);
  }
  if (routing.used_groups < routing.groups) rule_out_worst_groups(keys, routing);

  const std::span chosen = std::span(choices_).subspan(token * experts_.used, experts_.used);
  float kept = 0;
  for (Choice& choice : chosen) {
    const auto best = static_cast<uint32_t>(std::ranges::max_element(keys) - keys.begin());
    choice = {best, token, scores[best] / total};
    if (routing.weighs_choice_bias && bias != nullptr)
      choice.weight += definition::floored(bias[best]);
    kept += choice.weight;
    keys[best] = -INFINITY;
  }
  for (Choice& choice : chosen) {
    if (experts_.renormalize) choice.weight /= kept + routing.epsilon;
    choice.weight *= routing.weight_scale;
    if (router.expert_scales != nullptr)
      choice.weight *= host(*router.expert_scales).row(0)[choice.expert];
  }
}

}  // namespace plumb::cpu
