// What an engine keeps of earlier prompts must not change a later one's numbers. Each history is
// played once, and only one that looks wrong is played with enough texts for a verdict.
#include <fmt/core.h>

#include <algorithm>

#include "base/hash.h"
#include "conformance/cases/judges.h"
#include "conformance/cases/state/causes.h"

namespace plumb {
namespace {

constexpr uint64_t most_added_to_a_prefix = 64;

// A window that the model's context cannot fill never drops a position.
uint64_t window_that_slides(const Harness& harness) {
  const uint64_t window = harness.ours.state.window;
  const uint64_t context = harness.served.facts.context;
  return context != 0 && window >= context ? 0 : window;
}

uint64_t room_for_histories(const Harness& harness, const Capabilities& capabilities) {
  const uint64_t trained = harness.served.facts.context;
  const uint64_t context =
      std::min(harness.context(capabilities).value_or(4096), trained == 0 ? UINT64_MAX : trained);
  const uint64_t room = context - std::min<uint64_t>(context, capabilities.only_chats ? 96 : 8);
  const bool counts_words =
      !harness.ours.tokenizer && !(capabilities.takes_ids && harness.ours.model.ok());
  return counts_words ? room / 2 : room;
}

Result<HistorySizes> sizes_for(const Harness& harness, const CaseSpec& spec,
                               const Capabilities& capabilities) {
  const uint64_t room = room_for_histories(harness, capabilities);
  const auto with_window = [&](uint64_t window) -> Result<HistorySizes> {
    const uint64_t widest = harness.is_quick() ? 1024 : 4096;
    if (window > room) {
      return cannot_judge(
          fmt::format("the context is too short for prompts past the window of {}", window));
    }
    if (window > widest && !harness.options.full)
      return cannot_judge(fmt::format("prompts past the window of {} need --full", window));
    // A short context gets a shorter prefix, as long as that is past the window.
    const uint64_t wanted = std::min(spec.tokens, room - std::min<uint64_t>(room, 80));
    const HistorySizes sizes{std::max(wanted, window + 32), window, spec.steps, room};
    const uint64_t needed =
        sizes.prefix +
        (spec.kind == "state-taken-far-back" ? sizes.distant() : most_added_to_a_prefix);
    if (needed <= room) return sizes;
    return cannot_judge(
        fmt::format("the context is too short for prompts of {} tokens{}", needed,
                    window != 0 ? fmt::format(", past the window of {}", window) : ""));
  };
  Result<HistorySizes> sizes = with_window(window_that_slides(harness));
  return sizes.ok() || !harness.ours.state.recurs ? sizes : with_window(0);
}

// What the histories that hold have shown.
struct StateTally {
  void add(const StateTrial& trial) {
    ++prompts;
    identical += trial.warm == trial.cold ? 1 : 0;
    worst_error = std::max(worst_error, error_between(trial.warm, trial.cold));
    is_told |= trial.cached.has_value();
    // Only an earlier run can have left more than this one has sent.
    const bool was_known = !trial.prompt.ids.empty() && trial.cached > trial.shared + 8;
    known += was_known ? 1 : 0;
    if (was_known || !has_reused(trial.cached)) return;
    ++reusing;
    reused_tokens += trial.cached.value_or(0);
  }

  uint64_t prompts = 0;
  uint64_t identical = 0;
  uint64_t reusing = 0;
  uint64_t reused_tokens = 0;
  uint64_t known = 0;
  uint64_t untried = 0;  // These two count histories.
  uint64_t tried_again = 0;
  double worst_error = 0;
  bool is_told = false;
};

Judgement judgement_of(const StateTally& tally, const StateRunner& runner, bool expects_reuse) {
  const std::string prompts =
      fmt::format("{} prompt{}", tally.prompts, tally.prompts == 1 ? "" : "s");
  Judgement judgement = pass_if(
      true, tally.identical == tally.prompts
                ? fmt::format("the same numbers as in {}, for {}", runner.cold_words(), prompts)
                : fmt::format("within rounding of {}, for {}: error {:.2g} at most",
                              runner.cold_words(), prompts, tally.worst_error));
  judgement.facts = {{"prompts", tally.prompts},
                     {"worst_error", tally.worst_error},
                     {"prefix_tokens", runner.sizes.prefix}};
  std::string& detail = judgement.detail;
  if (tally.is_told) {
    judgement.facts.insert(judgement.facts.end(), {{"prompts_with_reuse", tally.reusing},
                                                   {"reused_tokens", tally.reused_tokens}});
  }
  if (expects_reuse && !tally.is_told) {
    detail += "; the engine does not say whether it reused anything";
  } else if (expects_reuse && tally.reusing == 0) {
    judgement.verdict = Verdict::skip;
    detail = "the engine reused nothing, so its reuse is untested; " + detail;
  } else if (expects_reuse) {
    detail += fmt::format("; it reused {} tokens in {}", tally.reused_tokens, tally.reusing);
  }
  if (tally.tried_again != 0)
    detail += fmt::format("; {} stood out, but not with other texts", tally.tried_again);
  if (tally.known != 0)
    detail += fmt::format("; it had more of {} in its cache than this run put there", tally.known);
  if (tally.untried != 0)
    detail += fmt::format("; it gave no numbers for {} more, so try another --seed", tally.untried);
  if (runner.sizes.window != window_that_slides(runner.harness))
    detail += "; the prompts are shorter than the window";
  return judgement;
}

Result<Judgement> failure_of(StateRunner& runner, const History& history,
                             const StateVerdict& verdict) {
  if (runner.uses_reference()) {
    const std::optional<StateVerdict> alone = TRY(runner.verdict_on(first_prompt));
    if (!alone || alone->is_beyond_rounding) {
      return cannot_judge(
          "there is no cold run: the engine cannot be told to skip its cache, and differs from the "
          "reference even for new prompts; see logits/*, or give --launch");
    }
  }
  const StateTrial& trial = verdict.trials.front();
  Judgement judgement =
      pass_if(false, fmt::format("wrong numbers for {}, against {}: {}", history.words,
                                 runner.cold_words(), verdict.comparison.summary()));
  judgement.facts = verdict.comparison.facts();
  judgement.facts.emplace_back("history", history.words);
  if (trial.cached) {
    judgement.detail += fmt::format("; it reused {} of {} tokens", *trial.cached, trial.length);
    judgement.facts.emplace_back("reused_tokens", *trial.cached);
  }
  const Culprit cause = TRY(cause_of_staleness(runner, history, verdict));
  judgement.detail += "; cause: " + cause.words();
  judgement.facts.emplace_back("cause", cause.mistake.name);
  judgement.findings.push_back(cause.finding(verdict.comparison));
  return judgement;
}

// Nothing if the history holds.
Result<std::optional<Judgement>> fault_in(StateRunner& runner, const History& history,
                                          const StateTrials& trials, StateTally& tally) {
  const bool same_bits = runner.harness.first_abilities().same_bits && !runner.uses_reference();
  std::optional<double> error;
  for (const StateTrial& trial : trials) {
    if (!trial.cold.finite && !runner.uses_reference())
      return std::optional(pass_if(false, "NaN or infinity even in a cold run"));
    if (trial.warm != trial.cold)
      error = std::max(error.value_or(0), error_between(trial.warm, trial.cold));
  }
  if (!error) return std::nullopt;
  if (*error > TRY(runner.harmless_error(trials.front().cold))) {
    const std::optional<StateVerdict> verdict = TRY(runner.verdict_on(history));
    if (verdict && verdict->is_beyond_rounding)
      return std::optional(TRY(failure_of(runner, history, *verdict)));
    tally.tried_again += 1;
    if (!verdict && !same_bits) {
      return cannot_judge(fmt::format(
          "the numbers for {} are off by {:.2g}, but the engine gives too few to tell why",
          history.words, *error));
    }
  }
  if (!same_bits) return std::nullopt;
  return std::optional(pass_if(
      false,
      fmt::format("the engine promises the same bits, but for {} they differ by {:.2g} from {}",
                  history.words, *error, runner.cold_words())));
}

Result<Judgement> judge_histories(Harness& harness, const CaseSpec& spec) {
  if (!harness.ours.state.recurs && window_that_slides(harness) == 0 && !harness.options.full)
    return cannot_judge("the files show no sliding or recurrent layer; --full runs it anyway");
  const Capabilities capabilities = TRY(harness.engine())->capabilities;
  if (capabilities.scored_ids)
    return cannot_judge("the engine scores each text in a run of its own");
  if (!capabilities.has_top_logprobs) return cannot_judge("the engine gives no log-probabilities");
  if (spec.kind == "state-branched-at-once" && !capabilities.concurrent)
    return cannot_judge("the engine takes one request at a time");

  const uint64_t seed = hash_bytes(std::as_bytes(std::span(spec.kind)), harness.options.seed);
  StateRunner runner(harness, TRY(sizes_for(harness, spec, capabilities)), seed, spec.positions);
  const std::vector<History> histories = histories_of(spec.kind, harness.is_quick());
  const std::vector<StateTrials> all = TRY(runner.run(histories, harness.options.full ? 3 : 1));
  StateTally tally;
  for (size_t i = 0; i < histories.size(); ++i) {
    if (auto fault = TRY(fault_in(runner, histories[i], all[i], tally))) return std::move(*fault);
    tally.untried += all[i].empty() ? 1 : 0;
    for (const StateTrial& trial : all[i]) tally.add(trial);
  }
  if (tally.prompts == 0)
    return cannot_judge("the engine gave no numbers for these prompts; try another --seed");
  return judgement_of(tally, runner, spec.kind != after_unrelated_prompts.kind);
}

}  // namespace

Result<Judgement> judge_state(Harness& harness, const CaseSpec& spec) {
  Result<Judgement> judgement = judge_histories(harness, spec);
  const bool has_died = !judgement.ok() && judgement.finding().code == Code::engine_died;
  if (!has_died || !harness.options.setup.is_launched() || !harness.engine().ok()) return judgement;
  // One history has brought it down, so the other cases get it started again.
  harness.stop_engine();
  const Finding& death = judgement.finding();
  return Judgement{.detail = fmt::format("{}: {}", code_name(death.code), death.message),
                   .findings = {death}};
}

}  // namespace plumb
