#include "server/scheduler.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "platform/pause.h"
#include "platform/process.h"

namespace plumb::server {
namespace {

constexpr double idle_seconds = 0.1;  // How often to poll signals and workers.
constexpr double longest_retry_seconds = 2;

Finding unavailable_for(const Finding& cause) {
  if (cause.code == Code::interrupted) {
    return failure(Code::server_unavailable, "the server is shutting down");
  }
  return failure(Code::server_unavailable, "the model is unavailable: " + cause.message,
                 {{"cause", to_json(cause)}});
}

// Retrying the load cannot fix these: the model's file changed or is unreadable.
bool is_of_model_file(const Finding& fault) {
  return fault.code == Code::file_changed || fault.code == Code::truncated_file ||
         fault.code == Code::read_failed;
}

}  // namespace

RequestHandle::RequestHandle(ApiRequest asked)
    : request(std::move(asked)), issued(monotonic_seconds()) {}

Result<std::vector<ReplyChunk>> RequestHandle::take(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                    [&] { return !pieces_.empty() || !fault_.ok(); });
  if (pieces_.empty()) TRY(fault_);
  return std::exchange(pieces_, {});
}

void RequestHandle::put(ReplyChunk piece) {
  const std::lock_guard lock(mutex_);
  pieces_.push_back(std::move(piece));
  // Waking a client that does not stream would only take a core from the model.
  if (request.streams || !pieces_.back().finish_reason.empty()) changed_.notify_one();
}

void RequestHandle::fail(const Status& fault) {
  const std::lock_guard lock(mutex_);
  if (fault_.ok()) fault_ = fault;
  cancelled_ = true;
  changed_.notify_one();
}

Scheduler::Scheduler(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      availability_(failure(Code::server_unavailable, "the model is loading")) {}

Status Scheduler::availability() const {
  const std::lock_guard lock(mutex_);
  return availability_;
}

Json::Object Scheduler::queue_stats() const {
  const std::lock_guard lock(mutex_);
  return {{"running", running_}, {"waiting", waiting_.size()}};
}

Result<std::shared_ptr<RequestHandle>> Scheduler::submit(ApiRequest request) {
  auto ticket = std::make_shared<RequestHandle>(std::move(request));
  const std::lock_guard lock(mutex_);
  TRY(availability_);
  for (size_t i = 0; i < ticket->request.choices(); ++i) waiting_.push_back({ticket, i});
  arrived_.notify_one();
  return ticket;
}

void Scheduler::set_availability(const Status& status) {
  const std::lock_guard lock(mutex_);
  availability_ = status;
  if (status.ok()) return;
  for (const Waiting& each : waiting_) each.ticket->fail(status);
  for (const Active& each : active_) each.of.ticket->fail(status);
  waiting_.clear();
  active_.clear();
  running_ = 0;
}

void Scheduler::admit_waiting(Batcher& batcher) {
  std::unique_lock lock(mutex_);
  running_ = active_.size();
  if (active_.empty()) {
    arrived_.wait_for(lock, std::chrono::duration<double>(idle_seconds),
                      [&] { return !waiting_.empty(); });
  }
  std::erase_if(waiting_, [](const Waiting& each) { return each.ticket->is_cancelled(); });
  // For fairness, the request that holds the fewest slots goes first.
  const auto slots_of = [&](const Waiting& each) {
    return std::ranges::count(active_, each.ticket.get(),
                              [](const Active& admitted) { return admitted.of.ticket.get(); });
  };
  while (!waiting_.empty() && batcher.has_room()) {
    const auto chosen = std::ranges::min_element(waiting_, {}, slots_of);
    const Waiting next = std::move(*chosen);
    waiting_.erase(chosen);
    const ApiRequest& request = next.ticket->request;
    active_.push_back({next, Sequence(request.job_of(next.choice)),
                       ChoiceWriter(request, next.choice, tokenizer_),
                       1000 * (monotonic_seconds() - next.ticket->issued)});
    batcher.add(active_.back().seq);
  }
  running_ = active_.size();
}

// Passes new tokens to the client. Returns whether the choice has ended.
bool Scheduler::hand_over(Active& active) {
  Sequence& seq = active.seq;
  RequestHandle& ticket = *active.of.ticket;
  if (seq.fresh.empty() && !seq.is_over()) return ticket.is_cancelled();
  ReplyChunk piece = active.writer.add(std::exchange(seq.fresh, {}), seq.stop);
  piece.prompt_logprobs = std::exchange(seq.prompt_logprobs, {});
  active.emitted += piece.tokens.size();
  const bool finished = !piece.finish_reason.empty();
  if (finished) {
    piece.costs = {seq.reused_tokens, active.emitted,        active.queue_ms,
                   seq.prompt_timing, seq.generation_timing, seq.draft};
  }
  ticket.put(std::move(piece));
  if (!finished && !seq.fault.ok()) ticket.fail(seq.fault);
  return finished || ticket.is_cancelled();
}

// Until the engines fail, or a signal comes.
Status Scheduler::work(Engines& engines) try {
  // Limit the prompt tokens of a step, since new requests and cancellations wait for its end.
  const Placement& placement = engines.target->placement();
  const uint64_t stages = placement.split == Split::layers ? placement.shares.size() : 1;
  Batcher batcher(*engines.target, engines.drafting(), placement.batch * stages);
  while (true) {
    TRY(check_interrupt());
    TRY(engines.target->health());
    admit_waiting(batcher);
    if (active_.empty()) continue;
    TRY(batcher.step());
    active_.remove_if([&](Active& each) {
      const bool ended = hand_over(each);
      if (ended) batcher.remove(each.seq);
      return ended;
    });
  }
} catch (const std::bad_alloc&) {
  return failure(Code::insufficient_memory, "the system ran out of memory");
}

Status Scheduler::run(Engines engines, const Load& reload, const Notify& notify,
                      const std::function<Status()>& ready) {
  set_availability({});
  Status fault = ready();
  while (fault.ok()) {
    Finding cause = work(engines).finding();
    if (!check_interrupt().ok()) break;
    set_availability(unavailable_for(cause));
    engines = {};
    cause.severity = Severity::warning;
    cause.fix = "requests get 503 while the server retries loading the model";
    notify(cause);
    for (double seconds = 0.25; !engines.target && fault.ok();
         seconds = std::min(2 * seconds, longest_retry_seconds)) {
      Result<Engines> loaded = reload();
      set_availability(loaded.ok() ? Status() : unavailable_for(loaded.finding()));
      if (loaded.ok()) {
        engines = loaded.take();
      } else if (is_of_model_file(loaded.finding())) {
        fault = loaded.status();
      } else {
        fault = pause_for(seconds);
      }
    }
  }
  set_availability(unavailable_for(failure(Code::interrupted, "")));
  return fault.ok() ? check_interrupt() : fault;
}

}  // namespace plumb::server
