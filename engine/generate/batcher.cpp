#include "generate/batcher.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace plumb {
namespace {

// The prefill chunk while other sequences generate: large enough for fast kernels, and small enough
// not to stall them.
constexpr uint64_t prefill_chunk_while_decoding = 96;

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

void Batcher::Part::want(uint64_t first, uint64_t end) {
  wanted.resize(end - std::min(first, end));
  std::iota(wanted.begin(), wanted.end(), first);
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
    part.want(job.scores_prompt ? slot.sent : job.prompt.size() - 1, end);
    room -= std::min(room, end - slot.sent);
  }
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
