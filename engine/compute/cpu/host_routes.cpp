#include "compute/cpu/host_routes.h"

#include <algorithm>
#include <cmath>

#include "compute/cpu/definitions.h"

namespace plumb::cpu {

HostRoutes::HostRoutes(HostBuffer scores, size_t most_tokens, const Experts& experts)
    : scores_(std::move(scores)), experts_(experts) {
  choices_.reserve(most_tokens * experts.used);
  loads_.reserve(experts.count);
}

void HostRoutes::choose(size_t tokens, ThreadPool& pool) {
  choices_.resize(tokens * experts_.used);
  pool.run(tokens, [&](size_t token, size_t) { choose_for(static_cast<uint32_t>(token)); });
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

// The softmax over all experts, and of that the best, with ties to the lower id.
void HostRoutes::choose_for(uint32_t token) {
  const std::span<float> scores(scores_.row(token), experts_.count);
  const std::span chosen = std::span(choices_).subspan(token * experts_.used, experts_.used);
  const float total = definition::softmax_numerators(scores, 1).total;
  // The scores of a damaged router must still name different experts, and the weights stay NaN.
  if (std::isnan(total)) std::ranges::fill(scores, 1.F);
  float kept = 0;
  for (Choice& choice : chosen) {
    const auto best = std::ranges::max_element(scores);
    choice = {static_cast<uint32_t>(best - scores.begin()), token, *best / total};
    kept += choice.weight;
    *best = -1;
  }
  if (!experts_.renormalize) return;
  for (Choice& choice : chosen) choice.weight /= kept;
}

}  // namespace plumb::cpu
