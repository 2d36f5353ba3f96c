#include "conformance/cases/state/trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace plumb {

double error_between(const Seen& seen, const Seen& expected) {
  return distances({seen}, {expected}).front().error;
}

bool has_reused(std::optional<uint64_t> cached_tokens) { return cached_tokens > 8; }

std::string_view StateRunner::cold_words() const {
  constexpr std::string_view words[] = {"a run without its cache", "a run with an emptied cache",
                                        "a run after a restart", "the reference"};
  return words[static_cast<size_t>(cold_)];
}

Result<StateTrials> StateRunner::play(const History& history, uint64_t texts) {
  Adapter& engine = *TRY(harness.engine());
  StateTrials trials;
  bool needs_plain_replies = false;
  // A seeded model often writes a partial character, for which some engines give no numbers.
  for (uint64_t tries = 0; trials.size() < texts && tries < 3 * texts + 7; ++tries) {
    Dialogue dialogue(harness, engine, random_bits(seed_, dialogues_++), needs_plain_replies);
    history.play(dialogue, sizes);
    needs_plain_replies |= dialogue.was_refused();
    Result<std::optional<StateTrial>> played = dialogue.trial();
    if (!played.ok() && played.finding().severity == Severity::error) {
      Finding finding = played.finding();
      finding.message = fmt::format("at {}, {}", history.words, finding.message);
      return finding;
    }
    if (auto trial = TRY(std::move(played))) trials.push_back(std::move(*trial));
  }
  return trials;
}

// Once is enough for many cold runs, since no two trials start alike.
Status StateRunner::forget() {
  Adapter& engine = *TRY(harness.engine());
  if (engine.capabilities.controls_cache || uses_reference()) return {};
  if (TRY(engine.empty_cache())) {
    cold_ = Cold::emptied;
  } else if (harness.options.setup.is_launched()) {
    harness.stop_engine();
    cold_ = Cold::restarted;
  } else {
    cold_ = Cold::reference;
  }
  return {};
}

Result<std::optional<Seen>> StateRunner::cold_numbers(const StateTrial& trial) {
  if (!uses_reference()) {
    const Reply reply = TRY(TRY(harness.engine())->complete({trial.prompt, 1, true, true}));
    if (has_reused(reply.cached_tokens) && reply.cached_tokens > trial.length * 3 / 4)
      return cannot_judge("there is no cold run: the engine uses its cache even when told not to");
    return harness.seen_in(reply, trial.warm.position);
  }
  if (!harness.ours.model.ok() || trial.prompt.ids.empty()) {
    return cannot_judge(
        "there is no cold run: the engine cannot be told to skip its cache, and there is no "
        "reference; give --launch");
  }
  if (harness.is_quick() && trial.length > 320)
    return cannot_judge("the reference would have to read long prompts; give --launch or --full");
  const uint64_t last[] = {trial.warm.position};
  const LogProbabilities rows = TRY(TRY(harness.reference())->exact(trial.prompt.ids, last));
  return std::optional(narrowed(rows, {trial.warm}).front());
}

Result<std::vector<StateTrials>> StateRunner::run(std::span<const History> histories,
                                                  uint64_t texts) {
  // The cold runs come last, or else they would leave their prompts in the cache.
  std::vector<StateTrials> all;
  all.reserve(histories.size());
  for (const History& history : histories) all.push_back(TRY(play(history, texts)));
  TRY(forget());
  for (StateTrials& trials : all) {
    for (StateTrial& trial : std::exchange(trials, {})) {
      std::optional<Seen> cold = TRY(cold_numbers(trial));
      if (!cold) continue;
      trial.cold = std::move(*cold);
      trials.push_back(std::move(trial));
    }
  }
  return all;
}

Result<Noise> StateRunner::noise_at_end_of(std::vector<TokenId> ids, Seen like) {
  constexpr uint64_t positions = 8;
  if (ids.size() < positions || like.tokens.empty())
    return Noise::nominal(harness.arithmetic(), positions);
  Observation observation;
  observation.reserve(positions);
  for (like.position = ids.size() - positions; like.position < ids.size(); ++like.position)
    observation.push_back(like);
  return harness.noise({std::move(ids)}, observation);
}

Result<double> StateRunner::harmless_error(const Seen& like) {
  if (harmless_error_) return *harmless_error_;
  Probe probe = TRY(harness.probe({.tokens = 24, .positions = 8}, harness.first_abilities()));
  const Noise noise = TRY(noise_at_end_of(std::move(probe.ids), like));
  return harmless_error_.emplace(noise.allowance * noise.usual());
}

Result<Noise> StateRunner::noise_of(const StateTrials& trials) {
  Noise noise;
  if (harness.is_quick()) {
    // One text stands for all, so the noisier of the others have to be let off as if routers
    // tipped.
    noise = TRY(noise_at_end_of(trials.front().prompt.ids, trials.front().cold));
    noise.by_position.assign(trials.size(), {noise.usual(), noise.usual() * noise.usual()});
    noise.may_flip = true;
  } else {
    std::vector<Distance> by_text;
    by_text.reserve(trials.size());
    for (const StateTrial& trial : trials) {
      noise = TRY(harness.noise({trial.prompt.ids}, {trial.cold}));
      by_text.push_back(noise.by_position.front());
    }
    noise.by_position = std::move(by_text);
  }
  if (!uses_reference()) noise.allowance *= std::sqrt(2.0);  // Both sides have been rounded.
  return noise;
}

Result<std::optional<StateVerdict>> StateRunner::verdict_on(const History& history) {
  std::vector<StateTrials> all = TRY(run({&history, 1}, texts_));
  StateTrials& trials = all.front();
  if (trials.empty() || 2 * trials.size() < texts_) return std::nullopt;
  Observation warm;
  Observation cold;
  warm.reserve(trials.size());
  cold.reserve(trials.size());
  for (const StateTrial& trial : trials) {
    warm.push_back(trial.warm);
    cold.push_back(trial.cold);
  }
  const Noise noise = TRY(noise_of(trials));
  const Comparison comparison(warm, cold, noise);
  // Rounding tips a router in one text or another, where a wrong state shows in nearly all.
  const auto off = static_cast<size_t>(std::ranges::count_if(trials, [&](const StateTrial& trial) {
    return error_between(trial.warm, trial.cold) > comparison.error_limit;
  }));
  const bool is_wrong =
      !comparison.within_limits &&
      (!noise.may_flip || comparison.non_finite != 0 || 4 * off >= 3 * trials.size());
  return std::optional(StateVerdict{std::move(trials), comparison, is_wrong});
}

}  // namespace plumb
