// The part of the Batcher that gives sequences their slots, and finds what they can reuse.
#include <algorithm>
#include <tuple>

#include "generate/batcher.h"

namespace plumb {
namespace {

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

}  // namespace plumb
