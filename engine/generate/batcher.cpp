#include "generate/batcher.h"

#include <algorithm>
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

}  // namespace

Batcher::Batcher(Engine& engine, Drafting draft, uint64_t prompt_piece)
    : engine_(engine),
      draft_(std::move(draft)),
      prompt_piece_(prompt_piece),
      slots_(engine.placement().sequences) {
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
  if (draft_.drafter != nullptr) draft_.drafter->start({seq, index, source, slot.done, matching});
  if (source != index) slot.cached = slots_[source].cached;
  slot.cached.replace(job, matching);
  seq.fault = engine_.set_media(index, job.media);
  if (seq.is_over()) return;
  slot.taken_by = &seq;
  slot.turn = ++turns_;
  slot.record = {};
}

void Batcher::release(Slot& slot) {
  slot.cached.add_reply(*slot.taken_by);
  slot.taken_by = nullptr;
}

void Batcher::remove(const Sequence& seq) {
  for (Slot& slot : slots_) {
    if (slot.taken_by == &seq) release(slot);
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

// Appends them to the sequences' tokens.
Status Batcher::make_guesses(std::span<const uint32_t> generating) {
  const uint64_t for_free = draft_.drafter->guesses_for_free() ? 1 : 0;
  std::vector<DraftRequest> requests;
  uint64_t longest = 0;
  for (const uint32_t i : generating) {
    Slot& slot = slots_[i];
    Sequence& each = *slot.taken_by;
    const auto most = std::min<uint64_t>({draft_.most_tokens, each.job.steps - each.generated() - 1,
                                          engine_.placement().context - each.tokens.size()});
    slot.outcome.asked = controller_.guesses(slot.record, generating.size(), most);
    longest = std::max(longest, slot.outcome.asked);
    if (const uint64_t count = slot.outcome.asked + for_free; count != 0)
      requests.push_back({&each, i, count, slot.snapshots});
  }
  if (requests.empty()) return {};
  const double began = draft_.seconds();
  const uint64_t read = TRY(draft_.drafter->catch_up(requests));
  const double caught_up = draft_.seconds();
  TRY(draft_.drafter->guess(std::move(requests)));
  const double ended = draft_.seconds();
  controller_.measure_catching_up(read, caught_up - began);
  if (is_warm_ && longest != 0) controller_.measure_drafting(longest, ended - caught_up);
  for (const uint32_t i : generating) slots_[i].taken_by->draft.ms += 1000 * (ended - began);
  return {};
}

// Each generating slot runs its last token, followed by any guesses.
Status Batcher::plan_tokens(std::span<const uint32_t> generating) {
  for (const uint32_t i : generating)
    slots_[i].outcome = {.rerun = slots_[i].done - engine_.resumable(i, slots_[i].done)};
  if (draft_.drafter != nullptr) TRY(make_guesses(generating));
  for (const uint32_t i : generating) {
    Slot& slot = slots_[i];
    Sequence& each = *slot.taken_by;
    slot.ids.assign(each.tokens.begin() + slot.done, each.tokens.end());
    each.tokens.resize(slot.done + 1);
    slot.free_guess.reset();
    if (slot.ids.size() > 1 + slot.outcome.asked) {
      slot.free_guess = slot.ids.back();
      slot.ids.pop_back();
    }
    want(slot.wanted, slot.done, slot.done + slot.ids.size());
    slot.outcome.verified = slot.ids.size() - 1;
    each.draft.drafted += slot.outcome.verified;
  }
  return {};
}

Status Batcher::settle_guesses(uint32_t index, uint64_t sequences) {
  Slot& slot = slots_[index];
  Sequence& each = *slot.taken_by;
  GuessOutcome& outcome = slot.outcome;
  outcome.accepted = common_prefix(slot.ids, std::span(each.tokens).subspan(slot.done)) - 1;
  outcome.has_missed = outcome.accepted < outcome.verified;
  if (!outcome.has_missed && slot.free_guess) {
    outcome.has_missed = slot.free_guess != each.tokens.back();
    outcome.free_hits = outcome.has_missed ? 0 : 1;
  }
  each.draft.accepted += outcome.accepted;
  controller_.account(slot.record, sequences, outcome);
  const double began = draft_.seconds();
  TRY(draft_.drafter->verified(index, each));
  each.draft.ms += 1000 * (draft_.seconds() - began);
  return {};
}

uint64_t Batcher::plan_prompt(Slot& slot, uint64_t most) const {
  const Generation& job = slot.taken_by->job;
  const auto rest = job.prompt.subspan(slot.done);
  if (const Range together =
          uncuttable_at(job.media, slot.done + std::min<uint64_t>(most, rest.size()));
      !together.empty())
    most = together.end - slot.done;
  slot.ids.assign(rest.begin(), rest.begin() + std::min<uint64_t>(most, rest.size()));
  const uint64_t first = job.scores_prompt ? slot.done : job.prompt.size() - 1;
  want(slot.wanted, first, slot.done + slot.ids.size());
  return slot.ids.size();
}

Status Batcher::take_logits(Slot& slot, Logits& logits) const {
  Sequence& each = *slot.taken_by;
  const Generation& job = each.job;
  const uint64_t position = logits.position();
  const bool in_prompt = position + 1 < job.prompt.size();
  // Logits after a rejected draft token are discarded.
  const bool is_next =
      position + 1 == each.tokens.size() && slot.ids[position - slot.done] == each.tokens.back();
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

Status Batcher::run_step() {
  std::vector<uint32_t> generating;
  std::vector<uint32_t> prompting;
  for (const uint32_t i : busy_slots()) {
    (slots_[i].taken_by->generated() != 0 ? generating : prompting).push_back(i);
  }
  TRY(plan_tokens(generating));
  std::vector<uint32_t> running = generating;
  uint64_t room =
      generating.empty() ? prompt_piece_ : std::min(prompt_piece_, prefill_chunk_while_decoding);
  // Shortest prompt first, so that a long one cannot block short ones. Waiting raises priority.
  std::ranges::sort(prompting, {}, [&](uint32_t i) {
    const uint64_t waited = (turns_ - slots_[i].turn) * prefill_chunk_while_decoding;
    const uint64_t left = slots_[i].taken_by->job.prompt.size() - slots_[i].done;
    return std::pair(left - std::min(left, waited), slots_[i].turn);
  });
  for (size_t i = 0; i < prompting.size() && room != 0; ++i) {
    room -= std::min(room, plan_prompt(slots_[prompting[i]], room));
    running.push_back(prompting[i]);
  }

  std::vector<Feed> feeds;
  feeds.reserve(running.size());
  for (const uint32_t i : running) {
    const Slot& slot = slots_[i];
    Feed& feed = feeds.emplace_back(Feed{i, slot.done, slot.ids, slot.wanted});
    if (slot.taken_by->generated() == 0) {
      feed.snapshots = slot.snapshots;
    } else if (slot.ids.size() > 1) {
      feed.guesses_from = slot.done + 1;
    }
  }
  const double began = draft_.seconds();
  TRY(engine_.evaluate_together(feeds, [&](size_t feed, Logits& logits) {
    Slot& slot = slots_[running[feed]];
    if (slot.taken_by->is_over()) return Status();
    const Status taken = take_logits(slot, logits);
    if (!logits.has_failed()) slot.taken_by->fault = taken;
    return Status();
  }));
  uint64_t tokens_run = 0;
  for (const uint32_t i : generating) tokens_run += slots_[i].outcome.rerun + slots_[i].ids.size();
  if (draft_.drafter != nullptr && tokens_run != 0 && std::exchange(is_warm_, true) &&
      prompting.empty())
    controller_.measure_pass(tokens_run, draft_.seconds() - began);

  for (const uint32_t i : std::span(running).subspan(generating.size())) {
    slots_[i].done += slots_[i].ids.size();
    slots_[i].taken_by->prompt_timing.add(engine_.last_timing());
  }
  for (const uint32_t i : generating) {
    Slot& slot = slots_[i];
    Sequence& each = *slot.taken_by;
    each.generation_timing.add(engine_.last_timing());
    if (draft_.drafter != nullptr) TRY(settle_guesses(i, generating.size()));
    slot.done = each.tokens.size() - 1;
  }
  return {};
}

Status Batcher::step() {
  Status status = run_step();
  for (Slot& slot : slots_) {
    if (slot.taken_by == nullptr) continue;
    if (!status.ok()) slot.taken_by->fault = status;
    if (slot.taken_by->is_over()) release(slot);
  }
  return status;
}

}  // namespace plumb
