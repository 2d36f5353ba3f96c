#include "generate/batcher.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

namespace plumb {
namespace {

// The prefill chunk while other sequences generate: large enough for fast kernels, and small enough
// not to stall them.
constexpr uint64_t prefill_chunk_while_decoding = 96;

uint64_t common_prefix(std::span<const TokenId> a, std::span<const TokenId> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

Status check_job(const Generation& job, const Engine& engine) {
  if (job.prompt.empty()) return failure(Code::bad_usage, "the prompt has no tokens to start from");
  TRY(check_token_ids(job.prompt, engine.vocabulary()));
  for (const auto& biased : job.penalties.bias) {
    TRY(check_token_ids({&biased.first, 1}, engine.vocabulary()));
  }
  return check_context(job.prompt.size(), engine.placement().context);
}

void want(std::vector<uint64_t>& wanted, uint64_t first, uint64_t end) {
  wanted.resize(end - std::min(first, end));
  std::iota(wanted.begin(), wanted.end(), first);
}

// Where later prompts may branch off this one. `matching` is where it leaves the cached ones.
std::vector<WantedSnapshot> likely_branches(const Generation& job, uint64_t matching) {
  using enum SnapshotKind;
  if (!job.reuses_cache) return {};
  const uint64_t size = job.prompt.size();
  // If the same prompt comes again, its last token has to run.
  std::vector<WantedSnapshot> all = {
      {matching, branch}, {size - 1, prompt_end}, {size, prompt_end}};
  for (uint64_t end = page_positions; end < size; end += page_positions) all.push_back({end, page});
  for (const uint64_t end : job.message_ends) all.push_back({end, message});
  if (!job.message_ends.empty())
    all.insert(all.end(),
               {{job.message_ends.front(), branch}, {job.message_ends.back(), next_turn}});
  return all;
}

PipelineCosts pipeline_of(const Engine& engine) {
  const std::optional<Prediction>& planned = engine.placement().prediction;
  if (!planned || planned->link_bytes_per_second <= 0) return {engine.stages(), {}};
  const auto bytes = static_cast<double>(engine.stages() * engine.d_model() * sizeof(float));
  const double per_token = bytes / planned->link_bytes_per_second;
  return {engine.stages(), {std::max(0.0, planned->sync_seconds - per_token), per_token}};
}

}  // namespace

Batcher::Batcher(Engine& engine, Drafting draft, uint64_t prompt_piece)
    : engine_(engine),
      draft_(std::move(draft)),
      costs_(pipeline_of(engine)),
      prompt_piece_(prompt_piece),
      slots_(engine.placement().sequences) {
  for (uint32_t i = 0; i < slots_.size(); ++i) engine.drop_queued(i);  // Of an earlier batcher.
  if (draft_.drafter != nullptr) draft_.drafter->attach(engine);
}

bool Batcher::has_room() const { return std::ranges::count(slots_, nullptr, &Slot::taken_by) != 0; }

uint64_t Batcher::matching_tokens(const Generation& job, uint32_t slot) const {
  if (!job.reuses_cache || job.scores_prompt) return 0;
  // Equal ids do not mean equal images.
  return std::min(job.client ? slots_[slot].cached.match(job)
                             : common_prefix(job.prompt, engine_.tokens_of(slot)),
                  first_difference(job.media, engine_.media_of(slot)));
}

uint64_t Batcher::reusable_tokens(const Generation& job, uint32_t slot) const {
  // The last token has to run in any case, for its logits.
  const uint64_t most = std::min<uint64_t>(matching_tokens(job, slot), job.prompt.size() - 1);
  // Past `done`, the engine may still hold guesses.
  const bool stops_at_done = job.client || draft_.drafter != nullptr;
  return engine_.resumable(slot, stops_at_done ? std::min(most, slots_[slot].done) : most);
}

// The slot with the most to reuse, even if it is busy, since pages and snapshots can be shared.
uint32_t Batcher::source_for(const Generation& job, uint32_t own) const {
  uint32_t best = own;
  uint64_t most = reusable_tokens(job, own);
  for (uint32_t i = 0; i < slots_.size(); ++i) {
    const uint64_t reusable = reusable_tokens(job, i);
    if (reusable <= most) continue;
    best = i;
    most = reusable;
  }
  return best;
}

// Prefers a slot whose cached tokens the prompt continues, then an empty one, then the least
// recently used, so that a common prefix, which can be shared, does not evict a conversation.
// Clients can observe which slot was taken, so the choice may depend on tokens only through
// matching_tokens().
uint32_t Batcher::slot_for(const Generation& job) const {
  uint32_t best = 0;
  std::optional<std::tuple<uint64_t, bool, uint64_t>> best_merit;
  for (uint32_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].taken_by != nullptr) continue;
    const CachedPrompt& cached = slots_[i].cached;
    const uint64_t held = job.client ? cached.end_of_last_message() : engine_.tokens_of(i).size();
    const uint64_t shared = matching_tokens(job, i);
    const bool continues = shared >= std::min<uint64_t>(job.prompt.size(), held);
    const std::tuple merit(continues ? shared : 0, cached.is_empty(), turns_ - slots_[i].turn);
    if (best_merit && merit <= *best_merit) continue;
    best = i;
    best_merit = merit;
  }
  return best;
}

void Batcher::add(Sequence& seq) {
  const Generation& job = seq.job;
  seq.fault = check_job(job, engine_);
  if (job.steps == 0 && !job.scores_prompt) seq.stop = StopReason::steps;
  if (seq.is_over()) return;
  const uint32_t index = slot_for(job);
  Slot& slot = slots_[index];
  const uint32_t source = source_for(job, index);
  const uint64_t matching = matching_tokens(job, source);
  uint64_t longest_match = 0;
  for (uint32_t i = 0; i < slots_.size(); ++i)
    longest_match = std::max(longest_match, matching_tokens(job, i));
  slot.snapshots = likely_branches(job, longest_match);
  slot.done = seq.reused_tokens = engine_.resume(index, source, reusable_tokens(job, source));
  slot.sent = slot.done;
  if (draft_.drafter != nullptr) draft_.drafter->start({seq, index, source, slot.done, matching});
  if (source != index) slot.cached = slots_[source].cached;
  slot.cached.replace(job, matching);
  seq.fault = engine_.set_media(index, job.media);
  if (seq.is_over()) return;
  slot.taken_by = &seq;
  slot.turn = ++turns_;
  slot.record = {};
}

void Batcher::drop_parts_of(uint32_t index) {
  engine_.drop_queued(index);
  for (Pass& pass : in_flight_) {
    for (Part& part : pass.parts) part.is_dropped |= part.slot == index;
  }
  in_flight_.remove_if(
      [](const Pass& pass) { return std::ranges::all_of(pass.parts, &Part::is_dropped); });
  slots_[index].sent = slots_[index].done;
}

void Batcher::release(uint32_t index) {
  drop_parts_of(index);
  Slot& slot = slots_[index];
  slot.cached.add_reply(*slot.taken_by);
  slot.taken_by = nullptr;
}

void Batcher::remove(const Sequence& seq) {
  for (uint32_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].taken_by == &seq) release(i);
  }
}

// In order of arrival.
std::vector<uint32_t> Batcher::busy_slots() const {
  std::vector<uint32_t> taken;
  for (uint32_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].taken_by != nullptr) taken.push_back(i);
  }
  std::ranges::sort(taken, {}, [&](uint32_t i) { return slots_[i].turn; });
  return taken;
}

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
  want(part.wanted, part.start, part.start + part.ids.size());
  part.outcome.verified = part.ids.size() - 1;
  each.draft.drafted += part.outcome.verified + (part.start == slot.done ? 0 : 1);
}

// Each generating slot runs its last token, followed by any guesses.
Status Batcher::plan_tokens(std::span<const uint32_t> generating, Pass& pass) {
  pass.parts.reserve(generating.size());
  for (const uint32_t i : generating) {
    const uint64_t done = slots_[i].done;
    pass.parts.push_back(
        {.slot = i, .start = done, .outcome = {.rerun = done - engine_.resumable(i, done)}});
  }
  if (draft_.drafter != nullptr) TRY(make_guesses(pass.parts));
  for (Part& part : pass.parts) take_guesses(part);
  return {};
}

// Shortest prompt first, so that a long one cannot block short ones. Waiting raises priority.
void Batcher::plan_prompts(std::vector<uint32_t> prompting, uint64_t room, Pass& pass) const {
  std::ranges::sort(prompting, {}, [&](uint32_t i) {
    const uint64_t waited = (turns_ - slots_[i].turn) * prefill_chunk_while_decoding;
    const uint64_t left = slots_[i].taken_by->job.prompt.size() - slots_[i].sent;
    return std::pair(left - std::min(left, waited), slots_[i].turn);
  });
  for (size_t i = 0; i < prompting.size() && room != 0; ++i) {
    const Slot& slot = slots_[prompting[i]];
    const Generation& job = slot.taken_by->job;
    uint64_t end = slot.sent + std::min<uint64_t>(room, job.prompt.size() - slot.sent);
    if (const Range together = uncuttable_at(job.media, end); !together.empty())
      end = std::min<uint64_t>(together.end, job.prompt.size());
    Part& part = pass.parts.emplace_back(Part{prompting[i], slot.sent, true});
    part.ids.assign(job.prompt.begin() + slot.sent, job.prompt.begin() + end);
    want(part.wanted, job.scores_prompt ? slot.sent : job.prompt.size() - 1, end);
    room -= std::min(room, end - slot.sent);
  }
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

// The next pass to send. It is empty if enough are in flight, or nothing can go yet.
Result<Batcher::Pass> Batcher::plan_pass() {
  const std::vector<uint32_t> busy = busy_slots();
  uint64_t generating = 0;
  std::vector<uint32_t> ready;
  std::vector<uint32_t> prompting;
  for (const uint32_t i : busy) {
    const Slot& slot = slots_[i];
    if (slot.taken_by->generated() != 0) {
      ++generating;
      if (slot.sent == slot.done) ready.push_back(i);
    } else if (slot.sent < slot.taken_by->job.prompt.size()) {
      prompting.push_back(i);
    }
  }
  Pass pass;
  if (generating == 0) {  // The engine cuts such a pass into batches that overlap.
    if (in_flight_.empty()) plan_prompts(std::move(prompting), prompt_piece_, pass);
    return pass;
  }
  if (busy.size() == 1 && ready.empty()) {
    TRY(plan_guesses_ahead(busy.front(), pass));
    return pass;
  }
  const uint64_t groups = costs_.groups(generating, tokens_each_);
  const uint64_t passes = std::max<uint64_t>(groups, prompting.empty() ? 1 : costs_.stages());
  if (in_flight_.size() >= passes) return pass;
  if (const uint64_t size = divide_up(generating, groups); ready.size() > size) {
    std::ranges::sort(ready, {},
                      [&](uint32_t i) { return std::pair(slots_[i].last_pass, slots_[i].turn); });
    ready.resize(size);
  }
  TRY(plan_tokens(ready, pass));
  // The passes in flight share the chunk, down to the size that kernels need.
  const uint64_t chunk = prefill_chunk_while_decoding / std::min<uint64_t>(passes, 2);
  plan_prompts(std::move(prompting), std::min(prompt_piece_, chunk), pass);
  return pass;
}

void Batcher::enqueue(Pass pass) {
  pass.began = draft_.seconds();
  ++passes_;
  std::vector<Feed> feeds;
  feeds.reserve(pass.parts.size());
  for (const Part& part : in_flight_.emplace_back(std::move(pass)).parts) {
    Slot& slot = slots_[part.slot];
    Feed& feed = feeds.emplace_back(Feed{part.slot, part.start, part.ids, part.wanted});
    if (part.is_prompt) {
      feed.snapshots = slot.snapshots;
    } else if (part.ids.size() > 1 && part.start == slot.done) {
      feed.guesses_from = part.start + 1;
    }
    slot.sent = part.start + part.ids.size();
    slot.last_pass = passes_;
  }
  engine_.enqueue(std::move(feeds));
}

Status Batcher::take_logits(const Part& part, Logits& logits) const {
  Sequence& each = *slots_[part.slot].taken_by;
  const Generation& job = each.job;
  const uint64_t position = logits.position();
  const bool in_prompt = position + 1 < job.prompt.size();
  // Logits after a rejected draft token are discarded.
  const bool is_next =
      position + 1 == each.tokens.size() && part.ids[position - part.start] == each.tokens.back();
  if (!in_prompt && !is_next) return {};
  if (in_prompt) {
    each.prompt_logprobs.push_back(
        TRY(logprobs_of(logits, job.prompt[position + 1], job.alternatives.value_or(0))));
    return {};
  }
  NewToken token = TRY(each.draw(logits, job.alternatives));  // With no steps, only for its check.
  if (job.steps != 0) {
    each.tokens.push_back(token.id);
    each.fresh.push_back(std::move(token));
    if (TRY(each.has_ended())) each.stop = StopReason::stop_token;
  }
  if (!each.stop && each.generated() == job.steps) each.stop = StopReason::steps;
  if (!each.stop && each.tokens.size() > engine_.placement().context) {
    each.stop = StopReason::context_full;
  }
  return {};
}

void Batcher::measure(const Pass& pass, std::vector<double> seconds_by_node) {
  if (std::ranges::any_of(pass.parts, &Part::is_prompt)) {
    is_warm_ |= !pass.parts.front().is_prompt;
    return;
  }
  uint64_t tokens = 0;
  for (const Part& part : pass.parts) tokens += part.outcome.rerun + part.ids.size();
  tokens_each_ = static_cast<double>(tokens) / static_cast<double>(pass.parts.size());
  if (!std::exchange(is_warm_, true)) return;
  const double seconds = draft_.seconds() - pass.began;
  if (draft_.drafter != nullptr) controller_.measure_pass(tokens, seconds);
  for (double& of_node : seconds_by_node) of_node = std::min(of_node, seconds);
  costs_.measure(tokens, seconds_by_node);
}

Status Batcher::settle_guesses(Part& part, uint64_t sequences) {
  Slot& slot = slots_[part.slot];
  Sequence& each = *slot.taken_by;
  GuessOutcome& outcome = part.outcome;
  outcome.accepted = common_prefix(part.ids, std::span(each.tokens).subspan(part.start)) - 1;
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

Status Batcher::finish_oldest() {
  std::vector<double> seconds_by_node = TRY(engine_.finish_oldest([&](size_t feed, Logits& logits) {
    const Part& part = in_flight_.front().parts[feed];
    Sequence& each = *slots_[part.slot].taken_by;
    if (each.is_over()) return Status();
    const Status taken = take_logits(part, logits);
    if (!logits.has_failed()) each.fault = taken;
    return Status();
  }));
  Pass pass = std::move(in_flight_.front());
  in_flight_.pop_front();
  measure(pass, std::move(seconds_by_node));

  // The time went by for every sequence that is under way, whichever pass it is in.
  for (const Slot& slot : slots_) {
    if (slot.taken_by == nullptr) continue;
    Sequence& each = *slot.taken_by;
    if (slot.done >= each.job.prompt.size()) {
      each.generation_timing.add(engine_.last_timing());
    } else if (slot.sent != slot.done) {
      each.prompt_timing.add(engine_.last_timing());
    }
  }
  const uint64_t generating = std::ranges::count(pass.parts, false, &Part::is_prompt);
  for (Part& part : pass.parts) {
    if (part.is_dropped) continue;
    Slot& slot = slots_[part.slot];
    if (part.is_prompt) {
      slot.done += part.ids.size();
      continue;
    }
    if (draft_.drafter != nullptr) TRY(settle_guesses(part, generating));
    slot.done = slot.taken_by->tokens.size() - 1;
    settle_guesses_ahead(part.slot);
  }
  return {};
}

Status Batcher::run_step() {
  if (costs_.stages() != engine_.stages()) costs_ = pipeline_of(engine_);  // As after a recovery.
  while (true) {
    Pass pass = TRY(plan_pass());
    if (pass.parts.empty()) break;
    enqueue(std::move(pass));
  }
  return in_flight_.empty() ? Status() : finish_oldest();
}

Status Batcher::step() {
  Status status = run_step();
  for (uint32_t i = 0; i < slots_.size(); ++i) {
    Sequence* each = slots_[i].taken_by;
    if (each == nullptr) continue;
    if (!status.ok()) each->fault = status;
    if (each->is_over()) release(i);
  }
  return status;
}

}  // namespace plumb
