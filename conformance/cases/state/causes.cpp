#include "conformance/cases/state/causes.h"

#include <algorithm>

namespace plumb {
namespace {

struct StalenessText {
  const char* name;
  const char* words;
  const char* fix = "update the engine, or turn off its prompt cache";
};

constexpr StalenessText staleness_texts[] = {
    {"stale-recurrent-state", "a stale recurrent state: a new prompt starts with that of the last"},
    {"stale-recurrent-state",
     "a stale recurrent state: it reuses a prefix without going back to the state after it"},
    {"stale-convolution-state",
     "a stale convolution state: it takes the recurrent matrices back, but not the convolutions' "
     "last inputs"},
    {"stale-recurrent-matrix",
     "stale recurrent matrices: it takes the convolutions' last inputs back, but not the matrices"},
    {"snapshot-off-by-one", "a snapshot of the recurrent state that was taken one token too late"},
    {"snapshot-off-by-one", "a snapshot of the recurrent state that was taken one token too early"},
    {"overwritten-parent-state",
     "a saved recurrent state that an earlier continuation has shared and overwritten"},
    {"dropped-window",
     "a sliding cache that is reused though it has dropped the positions that the window needs",
     "update the engine, or have it keep all positions, as llama-server does with --swa-full"},
    {"shifted-cache", "cached tokens from after an edit, which were computed with the old text",
     "turn that off; in llama-server it is --cache-reuse"},
    {"stale-state", "something that it has kept of earlier prompts, in no usual way"},
};
static_assert(std::size(staleness_texts) == static_cast<size_t>(Staleness::unexplained) + 1);

// Where the engine went on from.
uint64_t resumed_at(const StateTrial& trial) {
  return std::min({trial.cached.value_or(trial.shared), trial.shared, trial.length - 1});
}

// What the engine's recurrent layers would have held, or nothing if this trial cannot show it.
std::optional<LeftoverState> leftover_in(const StateTrial& trial, Staleness staleness) {
  const uint64_t at = resumed_at(trial);
  const std::span prefix = std::span(trial.prompt.ids).first(at);
  const auto latest = std::find_if(trial.earlier.rbegin(), trial.earlier.rend(), [&](auto& ids) {
    return ids.size() >= at && std::ranges::equal(prefix, std::span(ids).first(at));
  });
  if (at < 2 || latest == trial.earlier.rend()) return std::nullopt;
  if (staleness != Staleness::snapshot_too_early && latest->size() == at) return std::nullopt;
  LeftoverState leftover{*latest, at};
  if (staleness == Staleness::snapshot_too_early) leftover.earlier.resize(at - 1);
  if (staleness == Staleness::snapshot_too_late) leftover.earlier.resize(at + 1);
  if (staleness == Staleness::convolutions) leftover.parts = LeftoverState::Parts::convolutions;
  if (staleness == Staleness::matrices) leftover.parts = LeftoverState::Parts::matrices;
  return leftover;
}

// The mean distance of the engine's numbers from the reference's, with that staleness or with none.
Result<double> error_with(Reference& reference, std::span<const StateTrial> trials,
                          std::optional<Staleness> staleness) {
  double sum = 0;
  for (const StateTrial& trial : trials) {
    const uint64_t last[] = {trial.warm.position};
    const Variation stale{.leftover = staleness ? leftover_in(trial, *staleness) : std::nullopt};
    const LogProbabilities rows =
        TRY(stale.leftover ? reference.varied(trial.prompt.ids, last, stale)
                           : reference.exact(trial.prompt.ids, last));
    sum += error_between(trial.warm, narrowed(rows, {trial.warm}).front());
  }
  return sum / static_cast<double>(trials.size());
}

struct Explanation {
  Staleness staleness;
  double error;
};

// The one that removes most of the error, if that is two thirds or more.
Result<std::optional<Explanation>> best_replay(Harness& harness, const StateTrials& all) {
  const auto recurs = [](const LayerConfig& layer) { return is_recurrent(layer.mixer); };
  const auto lacks_ids = [](const StateTrial& trial) { return trial.prompt.ids.empty(); };
  if (!harness.ours.model.ok() || std::ranges::none_of(harness.ours.model->config.layers, recurs) ||
      std::ranges::any_of(all, lacks_ids))
    return std::nullopt;
  Reference& reference = *TRY(harness.reference());
  const auto trials =
      std::span(all).first(std::min<size_t>(all.size(), harness.is_quick() ? 1 : 3));
  double limit = TRY(error_with(reference, trials, std::nullopt)) / 3;
  std::optional<Explanation> best;
  for (const Staleness staleness :
       {Staleness::not_taken_back, Staleness::convolutions, Staleness::matrices,
        Staleness::snapshot_too_late, Staleness::snapshot_too_early}) {
    const double error = TRY(error_with(reference, trials, staleness));
    if (error >= limit) continue;
    best = {staleness, error};
    limit = 0.9 * error;  // Two may be the same, as where a model has no matrices.
  }
  return best;
}

// Neither, if the engine gives too few numbers.
enum class Control : uint8_t { holds, fails, unknown };

Result<Control> control(StateRunner& runner, const History& history) {
  const std::optional<StateVerdict> verdict = TRY(runner.verdict_on(history));
  if (!verdict) return Control::unknown;
  return verdict->is_beyond_rounding ? Control::fails : Control::holds;
}

bool resumes_at_a_prompts_end(const StateTrial& trial) {
  return std::ranges::any_of(trial.earlier,
                             [&](const auto& ids) { return ids.size() == resumed_at(trial); });
}

Result<Explanation> explanation_of(StateRunner& runner, const History& history,
                                   const StateVerdict& verdict) {
  const StateTrials& trials = verdict.trials;
  const auto mostly = [&](auto holds) {
    return 2 * std::ranges::count_if(trials, holds) > std::ssize(trials);
  };
  const double noise = verdict.comparison.noise;  // All that a cold run leaves.
  if (mostly([](auto& each) { return !each.prompt.ids.empty() && each.cached > each.shared + 8; }))
    return Explanation{Staleness::shifted, noise};
  const auto replayed = best_replay(runner.harness, trials);
  if (!replayed.ok() && replayed.finding().code != Code::insufficient_memory)
    return replayed.status();
  if (std::optional<Explanation> best = replayed.ok() ? *replayed : std::nullopt) {
    // The same numbers, but from an engine that goes back rightly where it has saved nothing.
    if (best->staleness == Staleness::not_taken_back && mostly(resumes_at_a_prompts_end) &&
        TRY(control(runner, edited_end)) == Control::holds)
      best->staleness = Staleness::overwritten_by_a_branch;
    return *best;
  }
  // After the replays, since a state that is not taken back to a shared BOS looks the same.
  if (history.kind == after_unrelated_prompts.kind ||
      TRY(control(runner, after_unrelated_prompts)) == Control::fails) {
    const bool recurs = runner.harness.ours.state.recurs;
    return Explanation{recurs ? Staleness::not_cleared : Staleness::unexplained, noise};
  }
  const bool may_be_the_window =
      runner.sizes.window != 0 && mostly([](auto& each) { return each.goes_back; });
  if (may_be_the_window && TRY(control(runner, edited_within_the_window)) == Control::holds &&
      TRY(control(runner, histories_of("state-continued", true).front())) == Control::holds)
    return Explanation{Staleness::dropped_window, noise};
  return Explanation{Staleness::unexplained, noise};
}

}  // namespace

Culprit culprit_of(Staleness staleness, double remaining_error) {
  const StalenessText& text = staleness_texts[static_cast<size_t>(staleness)];
  return {{text.name, text.fix, [words = text.words](double) { return std::string(words); }},
          static_cast<double>(staleness),
          remaining_error};
}

Result<Culprit> cause_of_staleness(StateRunner& runner, const History& history,
                                   const StateVerdict& verdict) {
  const Explanation found = TRY(explanation_of(runner, history, verdict));
  return culprit_of(found.staleness, found.error);
}

}  // namespace plumb
