#include "transport/mesh.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "platform/process.h"
#include "transport/emulated_link.h"

namespace plumb {
namespace {

// Only frames that have been parsed are queued.
bool has_more(const std::string& frame) { return frame[3] == 1; }
std::string_view payload_of(const std::string& frame) {
  return std::string_view(frame).substr(Frame::header_bytes);
}

}  // namespace

Mesh::Mesh(Transport& transport, MeshSetup setup)
    : emulation_(setup.link ? emulate_link(transport, *setup.link, setup.rank, monotonic_seconds)
                            : nullptr),
      transport_(emulation_ ? *emulation_ : transport),
      setup_(std::move(setup)),
      peers_(setup_.names.size()),
      last_tick_(monotonic_seconds()) {}

Result<std::unique_ptr<Mesh>> Mesh::open(Transport& transport, MeshSetup setup) {
  std::unique_ptr<Mesh> mesh(new Mesh(transport, std::move(setup)));
  try {
    mesh->heartbeat_thread_ = std::thread([&mesh = *mesh] { mesh.keep_alive(); });
  } catch (const std::system_error& error) {
    return failure(Code::insufficient_memory, "the system refused to start a thread",
                   {{"reason", error.what()}}, "lower --threads");
  }
  return mesh;
}

Mesh::~Mesh() {
  {
    const std::lock_guard lock(keeper_mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  if (heartbeat_thread_.joinable()) heartbeat_thread_.join();
  try {
    for (size_t peer = 0; peer < size(); ++peer) release(peer);
  } catch (const std::bad_alloc&) {
    return;  // The others will notice the silence.
  }
}

void Mesh::keep_alive() {
  const std::chrono::duration<double> nap(transport_.max_poll_interval());
  std::unique_lock napping(keeper_mutex_);
  while (!stop_.wait_for(napping, nap, [this] { return stopping_; })) {
    // An owner that holds the lock is sending or waiting, and sees to all this itself.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    try {
      for (int frames = 0; lock && frames < 1000 && pump(0);) ++frames;
      if (lock) watchdog(nap.count());
    } catch (const std::bad_alloc&) {
      failure_ = out_of_memory_;
      failed_ = true;
    }
  }
}

Status Mesh::dial(size_t peer, const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (!peers_[peer].connection.empty()) return bad_message(0, "two nodes are to be linked twice");
  bind(peer, TRY(transport_.dial(address)));
  if (rank() != 0) post(peer, Kind::join, to_wire(uint64_t{rank()}));
  return {};
}

void Mesh::attach(size_t peer, const Connection& connection) {
  const std::lock_guard lock(mutex_);
  bind(peer, connection);
  peers_[peer].heard = true;
}

Status Mesh::await_answer(size_t peer) {
  const std::lock_guard lock(mutex_);
  return wait([&] { return peers_[peer].heard; }, peer);
}

void Mesh::dismiss(size_t peer) {
  const std::lock_guard lock(mutex_);
  release(peer);
}

void Mesh::bind(size_t peer, const Connection& connection) {
  peers_[peer].connection = connection;
  ranks_[connection] = peer;
  transport_.keep(connection, most_backlog_);
}

void Mesh::release(size_t peer) {
  Peer& state = peers_[peer];
  if (state.connection.empty()) return;
  if (rank() == 0 || peer == 0) post(peer, Kind::bye, {});
  transport_.close(state.connection, !state.loss.ok() && !(peer == 0 && state.said_bye));
  ranks_.erase(state.connection);
  state = {};
}

void Mesh::post(size_t to, Kind kind, std::string_view payload, bool more) {
  transport_.send(peers_[to].connection, Frame{setup_.session, kind, more, payload}.bytes());
  peers_[to].last_sent = last_tick_;
  if (kind >= Kind::link) ++peers_[to].frames_sent;
}

Status Mesh::send(size_t to, Kind kind, std::string_view payload) {
  const std::lock_guard lock(mutex_);
  TRY(peers_[to].loss);
  if (peers_[to].connection.empty()) return bad_message(0, "two nodes have not been linked");
  do {
    const std::string_view piece = payload.substr(0, Frame::most_payload);
    payload.remove_prefix(piece.size());
    post(to, kind, piece, !payload.empty());
    traffic_.sent_bytes += Frame::header_bytes + piece.size();
  } while (!payload.empty());
  return {};
}

Result<std::string> Mesh::next_frame(size_t from, const std::function<void()>& idle_work) {
  Peer& peer = peers_[from];
  if (peer.connection.empty()) return bad_message(0, "two nodes have not been linked");
  bool has_polled = false;  // The transport's own thread should send before any other work.
  const auto has_come = [&] {
    if (peer.frames.empty() && idle_work && std::exchange(has_polled, true)) idle_work();
    return !peer.frames.empty();
  };
  TRY(wait(has_come, from));
  std::string frame = std::move(peer.frames.front());
  peer.frames.pop_front();
  peer.backlog -= frame.size();
  traffic_.received_bytes += frame.size();
  return frame;
}

Result<Message> Mesh::receive(size_t from) {
  const std::lock_guard lock(mutex_);
  std::string frame = TRY(next_frame(from));
  Message message{Frame::kind_of(frame), std::string(payload_of(frame))};
  while (has_more(frame)) {
    frame = TRY(next_frame(from));
    if (Frame::kind_of(frame) != message.kind ||
        message.payload.size() + payload_of(frame).size() > longest_message) {
      return bad_message(from, "a message is too long, or runs into another");
    }
    message.payload += payload_of(frame);
  }
  return message;
}

Status Mesh::receive_data(size_t from, std::span<std::byte> out,
                          const std::function<void()>& idle_work) {
  const std::lock_guard lock(mutex_);
  do {
    const std::string frame = TRY(next_frame(from, idle_work));
    const std::span<const std::byte> piece = std::as_bytes(std::span(payload_of(frame)));
    if (Frame::kind_of(frame) != Kind::data ||
        piece.size() != std::min(out.size(), Frame::most_payload) ||
        has_more(frame) != (piece.size() < out.size())) {
      return bad_message(from, "a message has an unexpected kind or size");
    }
    std::ranges::copy(piece, out.begin());
    out = out.subspan(piece.size());
  } while (!out.empty());
  return {};
}

// Each frame starts with its lane.
Result<uint64_t> Mesh::send_in_lane(size_t to, uint16_t lane, std::span<const std::byte> bytes) {
  const std::lock_guard lock(mutex_);
  TRY(peers_[to].loss);
  if (peers_[to].connection.empty()) return bad_message(0, "two nodes have not been linked");
  uint64_t sent = 0;
  do {
    const size_t count = std::min(bytes.size(), Frame::most_payload - sizeof(lane));
    const std::string payload =
        to_wire(lane).append(reinterpret_cast<const char*>(bytes.data()), count);
    bytes = bytes.subspan(count);
    post(to, Kind::data, payload, !bytes.empty());
    sent += Frame::header_bytes + payload.size();
  } while (!bytes.empty());
  traffic_.sent_bytes += sent;
  return sent;
}

Result<uint64_t> Mesh::receive_in_lane(size_t from, uint16_t lane, std::span<std::byte> out,
                                       const std::function<Status()>& go_on) {
  const std::lock_guard lock(mutex_);
  uint64_t received = 0;
  do {
    const std::string frame = TRY(next_frame_in_lane(from, to_wire(lane), go_on));
    const size_t count = std::min(out.size(), Frame::most_payload - sizeof(lane));
    if (Frame::kind_of(frame) != Kind::data || payload_of(frame).size() != sizeof(lane) + count ||
        has_more(frame) != (count < out.size())) {
      return bad_message(from, "a message has an unexpected kind or size");
    }
    std::ranges::copy(std::as_bytes(std::span(frame)).last(count), out.begin());
    out = out.subspan(count);
    received += frame.size();
  } while (!out.empty());
  traffic_.received_bytes += received;
  return received;
}

// Passes over the data of other lanes, and over nothing else.
Result<std::string> Mesh::next_frame_in_lane(size_t from, std::string_view lane,
                                             const std::function<Status()>& go_on) {
  Peer& peer = peers_[from];
  if (peer.connection.empty()) return bad_message(0, "two nodes have not been linked");
  const auto is_next = [&](const std::string& frame) {
    return Frame::kind_of(frame) != Kind::data || payload_of(frame).size() < lane.size() ||
           payload_of(frame).starts_with(lane);
  };
  for (const double start = monotonic_seconds(); failure_.ok();) {
    owner_seen_ = true;
    if (const auto next = std::ranges::find_if(peer.frames, is_next); next != peer.frames.end()) {
      std::string frame = std::move(*next);
      peer.frames.erase(next);
      peer.backlog -= frame.size();
      return frame;
    }
    TRY(peer.loss);
    TRY(check_interrupt());
    TRY(go_on());
    if (!pump(0)) step_aside(monotonic_seconds() - start);
  }
  return failure_;
}

// Naps without the lock, since another shard may have to send what this one's answer depends on.
// The longer the wait has been, the less a nap costs.
void Mesh::step_aside(double waited_seconds) {
  mutex_.unlock();
  if (waited_seconds < 2e-3) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited_seconds / 64, 2e-3)));
  }
  mutex_.lock();
}

// Round-robin, so that an eager peer cannot starve the others.
Result<size_t> Mesh::await_any() {
  const std::lock_guard lock(mutex_);
  const auto found_one = [&] {
    for (size_t tried = 0; tried < size(); ++tried) {
      next_served_ = (next_served_ + 1) % size();
      if (!peers_[next_served_].frames.empty()) return true;
    }
    return false;
  };
  TRY(wait(found_one, std::nullopt));
  return next_served_;
}

std::unique_ptr<Collective> Mesh::collective(std::span<const size_t> members) {
  const std::lock_guard lock(mutex_);
  std::vector<Connection> connections;
  connections.reserve(members.size());
  for (const size_t member : members) connections.push_back(peers_[member].connection);
  return transport_.collective(connections);
}

Status Mesh::drive(const std::function<bool()>& step) {
  const std::lock_guard lock(mutex_);
  return wait(step, std::nullopt, true);
}

// Answers usually come within microseconds, so spin and yield first. But on a contended core a
// yield loses a whole time slice, and blocking is quicker. Switch only after several lost slices,
// since a virtual machine can take a millisecond to wake an idle core.
Status Mesh::wait(const std::function<bool()>& ready, std::optional<size_t> from,
                  bool needs_polling) {
  constexpr double polling_seconds = 2e-3;
  constexpr double lost_turn_seconds = 5e-4;
  constexpr double crowded_seconds = 0.1;
  constexpr double lost_turns_of_a_crowd = 3;
  constexpr double nap_seconds = 0.02;
  const double start = monotonic_seconds();
  owner_seen_ = true;
  if (start >= crowded_until_) lost_turns_ *= 0.8;
  while (failure_.ok()) {
    if (ready()) return {};
    if (from) TRY(peers_[*from].loss);
    TRY(check_interrupt());
    const double now = monotonic_seconds();
    if (now - start >= polling_seconds || now < crowded_until_) {
      pump(needs_polling ? std::min((now - start) / 16 + 1e-5, nap_seconds) : nap_seconds);
    } else if (!pump(0)) {
      std::this_thread::yield();
      if (monotonic_seconds() - now > lost_turn_seconds && ++lost_turns_ >= lost_turns_of_a_crowd) {
        crowded_until_ = now + crowded_seconds;
      }
    }
  }
  return failure_;
}

void Mesh::allow_backlog(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  most_backlog_ = 2 * longest_message + bytes;
  for (const auto& [connection, peer] : ranks_) transport_.keep(connection, most_backlog_);
}

Status Mesh::health() {
  owner_seen_ = true;
  if (!failed_) return {};
  const std::lock_guard lock(mutex_);
  return failure_;
}

bool Mesh::root_left_in_order() {
  const std::lock_guard lock(mutex_);
  return peers_[0].said_bye;
}

Traffic Mesh::traffic() {
  const std::lock_guard lock(mutex_);
  return traffic_;
}

}  // namespace plumb
