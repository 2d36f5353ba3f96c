// The half of the Mesh that takes in frames, and decides who is lost.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "platform/process.h"
#include "transport/mesh.h"

namespace plumb {

bool Mesh::pump(double seconds) {
  std::optional<Arrival> arrival = transport_.receive(seconds);
  notice_pause();
  if (arrival) accept(std::move(*arrival));
  tick();
  return arrival.has_value();
}

void Mesh::accept(Arrival arrival) {
  const std::optional<Frame> frame = Frame::parse(arrival.frame);
  const auto known = ranks_.find(arrival.from);
  if (frame && (known == ranks_.end() || frame->session != setup_.session)) {
    answer_stranger(arrival.from, *frame);
    return;
  }
  if (known == ranks_.end() || !peers_[known->second].loss.ok()) return;
  const size_t from = known->second;
  if (arrival.closure) {
    lose(from, *arrival.closure, std::move(arrival.advice));
  } else if (frame) {
    accept_from(from, *frame, arrival.frame);
  } else if (peers_[from].heard) {
    drop_for_bad_message(from, "a frame is damaged");
  } else {
    lose(from, "what answers there is no Plumbline worker");
  }
}

void Mesh::accept_from(size_t from, const Frame& frame, std::string& bytes) {
  Peer& peer = peers_[from];
  peer.heard = true;
  peer.silence = 0;
  if (frame.kind >= Kind::link) ++peer.frames_heard;
  if (frame.kind == Kind::beat) {
    // Without this count, two live nodes would wait for ever for a frame that went missing.
    const uint64_t sent = from_wire<uint64_t>(frame.payload).value_or(peer.frames_heard);
    if (sent != peer.frames_heard)
      drop_for_bad_message(from, "a frame went missing, or came twice");
  } else if (frame.kind == Kind::bye) {
    peer.said_bye = true;
    lose(from, "it was stopped, or gave up on this node");
  } else if (frame.kind == Kind::failed) {
    std::optional<Finding> theirs = finding_from_wire(frame.payload);
    if (theirs && theirs->evidence["worker"].is_null()) {
      theirs->message = fmt::format("worker {}: {}", name(from), theirs->message);
      theirs->add_evidence("worker", name(from));
    }
    lose(from, theirs.value_or(bad_message(from, "a finding is malformed")));
  } else if (peer.backlog + bytes.size() > most_backlog_) {
    drop_for_bad_message(from, "it sends more than it was asked for");
  } else {
    peer.backlog += bytes.size();
    peer.frames.push_back(std::move(bytes));
  }
}

void Mesh::answer_stranger(const Connection& from, const Frame& frame) {
  if (rank() == 0) return;
  if (frame.kind == Kind::hello) {
    // Only a send shows that the root's connection has closed.
    if (!peers_[0].connection.empty() && peers_[0].loss.ok()) post(0, Kind::beat, {});
    const std::string soon_free = to_wire(!failure_.ok());
    transport_.send(from, Frame{frame.session, Kind::busy, false, soon_free}.bytes());
  }
  if (frame.kind != Kind::join || frame.session != setup_.session) return;
  const uint64_t peer = from_wire<uint64_t>(frame.payload).value_or(0);
  if (peer == 0 || peer >= size() || peer == rank() || !peers_[peer].connection.empty()) return;
  bind(peer, from);
  peers_[peer].heard = true;
  post(peer, Kind::beat, {});
}

void Mesh::tick() {
  constexpr double shortest_tick = 0.02;
  const double now = monotonic_seconds();
  if (now - last_tick_ < shortest_tick) return;
  // Time that this process spent suspended must not count as its peers' silence.
  const double listened = std::min(now - last_tick_, std::min(1.0, setup_.timeout / 2));
  last_tick_ = now;
  for (size_t i = 0; i < size(); ++i) {
    Peer& peer = peers_[i];
    if (peer.connection.empty() || !peer.loss.ok()) continue;
    if (now - peer.last_sent > std::min(0.2, setup_.timeout / 8)) {
      post(i, Kind::beat, to_wire(peer.frames_sent));
    }
    peer.silence += listened;
    if (peer.silence <= setup_.timeout) continue;
    Closure why =
        transport_.explain_silence(peer.connection)
            .value_or(Closure{fmt::format("nothing came from it for {:g} s", setup_.timeout)});
    lose(i, why.reason, std::move(why.advice));
  }
}

// Detects that this process was suspended. It uses the wall clock, which also runs while a laptop
// sleeps.
void Mesh::notice_pause() {
  const auto now = std::chrono::system_clock::now();
  const double gap = std::chrono::duration<double>(now - std::exchange(last_awake_, now)).count();
  if (gap < std::max(0.8 * setup_.timeout, 3 * transport_.max_poll_interval())) return;
  pause_ = gap;
  pause_ended_ = monotonic_seconds();
}

// A watchdog. Heartbeats go on even if a worker's main thread hangs, as on a dead disk, so the
// worker reports itself after a limit far longer than any layer takes.
void Mesh::watchdog(double seconds) {
  const double stall_limit = std::max(60.0, 75 * setup_.timeout);
  owner_idle_ = owner_seen_.exchange(false) ? 0 : owner_idle_ + seconds;
  if (rank() == 0 || owner_idle_ < stall_limit || !failure_.ok()) return;
  const Finding stuck = failure(
      Code::worker_lost, fmt::format("it has made no progress for {:g} s", stall_limit), {},
      "look for a stuck disk there; if it is only very slow, lower --batch or raise --timeout");
  post(0, Kind::failed, finding_to_wire(stuck));
  lose(0, stuck);
}

void Mesh::lose(size_t peer, std::string_view reason, std::string advice) {
  const bool heard = peers_[peer].heard;
  const std::string who = peer == 0 ? "the root" : "worker " + name(peer);
  const std::string observer = rank() == 0 || peer == 0 ? "" : " from " + name(rank());
  lose(peer, failure(heard ? Code::worker_lost : Code::worker_unreachable,
                     fmt::format("{} {}{}: {}", who, heard ? "was lost" : "cannot be reached",
                                 observer, reason),
                     {{"worker", name(peer)}, {"seen_by", name(rank())}, {"reason", reason}},
                     std::move(advice)));
}

void Mesh::lose(size_t peer, Finding why) {
  const bool just_woke = pause_ != 0 && monotonic_seconds() - pause_ended_ < setup_.timeout / 2;
  if (rank() == 0 && just_woke && why.code == Code::worker_lost) {
    why = failure(
        Code::worker_lost,
        fmt::format("the root was paused for {:.1f} s, and its workers gave up on it", pause_),
        {{"worker", name(peer)}, {"seen_by", name(0)}, {"root_paused_seconds", pause_}},
        "run it again; --recover or a longer --timeout survives a pause");
  }
  peers_[peer].loss = std::move(why);
  if ((rank() != 0 && peer != 0) || !failure_.ok()) return;
  failure_ = peers_[peer].loss;
  failed_ = true;
}

// Blames the worker on a link to the root, since only a worker can be tested or left out.
Finding Mesh::bad_message(size_t from, std::string_view problem) const {
  return failure(Code::bad_message,
                 fmt::format("from {} to {}: {}", name(from), name(rank()), problem),
                 {{"worker", name(from == 0 ? rank() : from)}, {"seen_by", name(rank())}});
}

// The root is told, or it would learn only that this worker has left.
void Mesh::drop_for_bad_message(size_t peer, std::string_view problem) {
  Finding why = bad_message(peer, problem);
  if (peer == 0) post(0, Kind::failed, finding_to_wire(why));
  lose(peer, std::move(why));
}

}  // namespace plumb
