// The part of the Batcher that asks a Drafter for guesses, and settles them.
#include <algorithm>
#include <cmath>

#include "generate/batcher.h"

namespace plumb {

// After the token at `start`, which must not be the sequence's last.
uint64_t Batcher::most_guesses(const Sequence& seq, uint64_t start) const {
  const uint64_t generated = start + 1 - seq.job.prompt.size();
  return std::min<uint64_t>(
      {draft_.most_tokens, seq.job.steps - generated - 1, engine_.placement().context - start - 1});
}

// Appends them to the sequences' tokens.
Status Batcher::make_guesses(std::span<Part> parts) {
  const uint64_t for_free = draft_.drafter->guesses_for_free() ? 1 : 0;
  std::vector<DraftRequest> requests;
  uint64_t longest = 0;
  for (Part& part : parts) {
    const Slot& slot = slots_[part.slot];
    part.outcome.asked =
        controller_.guesses(slot.record, parts.size(), most_guesses(*slot.taken_by, part.start));
    longest = std::max(longest, part.outcome.asked);
    // Those that are in flight are guessed again, since a drafter goes on from checked tokens.
    if (const uint64_t count = part.start - slot.done + part.outcome.asked + for_free; count != 0)
      requests.push_back({slot.taken_by, part.slot, count, slot.snapshots});
  }
  if (requests.empty()) return {};
  const double began = draft_.seconds();
  const uint64_t read = TRY(draft_.drafter->catch_up(requests));
  const double caught_up = draft_.seconds();
  TRY(draft_.drafter->guess(std::move(requests)));
  const double ended = draft_.seconds();
  controller_.measure_catching_up(read, caught_up - began);
  if (is_warm_ && longest != 0) controller_.measure_drafting(longest, ended - caught_up);
  for (const Part& part : parts) slots_[part.slot].taken_by->draft.ms += 1000 * (ended - began);
  return {};
}

// Moves the sequence's tokens from the part's start into it, and leaves the sequence its own.
void Batcher::take_guesses(Part& part) {
  const Slot& slot = slots_[part.slot];
  Sequence& each = *slot.taken_by;
  part.ids.assign(each.tokens.begin() + part.start, each.tokens.end());
  each.tokens.resize(slot.done + 1);
  if (part.ids.size() > 1 + part.outcome.asked) {
    part.free_guess = part.ids.back();
    part.ids.pop_back();
  }
  part.want(part.start, part.start + part.ids.size());
  part.outcome.verified = part.ids.size() - 1;
  each.draft.drafted += part.outcome.verified + (part.start == slot.done ? 0 : 1);
}

// Guesses that follow those in flight, in time that the stages would spend idle. If an earlier one
// misses they are dropped, which a recurrent state could undo only from an ever older snapshot.
Status Batcher::plan_guesses_ahead(uint32_t index, Pass& pass) {
  constexpr double least_odds = 0.3;
  const Slot& slot = slots_[index];
  Sequence& each = *slot.taken_by;
  if (draft_.drafter == nullptr || !draft_.drafter->guesses_for_free() ||
      engine_.has_recurrent_state())
    return {};
  const uint64_t unchecked = slot.sent - slot.done;
  const Placement& placement = engine_.placement();
  if (in_flight_.size() >= costs_.depth(divide_up(unchecked, in_flight_.size())) ||
      std::pow(slot.record.acceptance(), static_cast<double>(unchecked)) < least_odds ||
      each.generated() + unchecked >= each.job.steps || slot.sent >= placement.context)
    return {};

  Part part{.slot = index, .start = slot.sent};
  TRY(make_guesses({&part, 1}));
  const auto is_guessed_again = [&](const Part& sent) {
    return sent.is_dropped ||
           std::ranges::equal(sent.ids,
                              std::span(each.tokens).subspan(sent.start, sent.ids.size()));
  };
  // A sliding layer is sure to keep its window only for a batch of positions.
  const bool goes_on = part.outcome.asked != 0 && each.tokens.size() > part.start &&
                       unchecked + part.outcome.asked < placement.settings().batch &&
                       std::ranges::all_of(
                           in_flight_,
                           [&](const Pass& earlier) {
                             return std::ranges::all_of(earlier.parts, is_guessed_again);
                           });
  if (goes_on) take_guesses(pass.parts.emplace_back(std::move(part)));
  each.tokens.resize(slot.done + 1);
  return {};
}

Status Batcher::settle_guesses(Part& part, uint64_t sequences) {
  Slot& slot = slots_[part.slot];
  Sequence& each = *slot.taken_by;
  GuessOutcome& outcome = part.outcome;
  const auto drawn = std::span(each.tokens).subspan(part.start);
  outcome.accepted = std::ranges::mismatch(part.ids, drawn).in1 - part.ids.begin() - 1;
  outcome.has_missed = outcome.accepted < outcome.verified;
  if (!outcome.has_missed && part.free_guess) {
    outcome.has_missed = part.free_guess != each.tokens.back();
    outcome.free_hits = outcome.has_missed ? 0 : 1;
  }
  each.draft.accepted += outcome.accepted;
  controller_.account(slot.record, sequences, outcome);
  const double began = draft_.seconds();
  TRY(draft_.drafter->verified(part.slot, each));
  each.draft.ms += 1000 * (draft_.seconds() - began);
  return {};
}

// What was sent ahead stands only if it starts with the token that has now been drawn.
void Batcher::settle_guesses_ahead(uint32_t index) {
  const Slot& slot = slots_[index];
  Sequence& each = *slot.taken_by;
  const auto goes_on = [&](const Part& part) {
    return !part.is_dropped && part.slot == index && part.start == slot.done &&
           part.ids.front() == each.tokens.back();
  };
  if (std::ranges::any_of(
          in_flight_, [&](const Pass& pass) { return std::ranges::any_of(pass.parts, goes_on); })) {
    ++each.draft.accepted;
  } else {
    drop_parts_of(index);
  }
}

}  // namespace plumb
