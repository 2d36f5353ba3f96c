#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "platform/fine_timer.h"
#include "transport/frame.h"
#include "transport/group.h"
#include "transport/link_model.h"
#include "transport/transport.h"
#include "transport/wire.h"

namespace plumb {

struct MeshSetup {
  uint32_t session = 0;
  size_t rank = 0;                 // The root is 0.
  std::vector<std::string> names;  // By rank, for findings.
  double timeout = default_timeout;
  std::optional<LinkModel> link = {};  // To emulate.
};

struct Message {
  Kind kind = Kind::beat;
  std::string payload;
};

// One node's connections to the others for one job: whole messages, in order, and who is alive.
// While its owner computes, a background thread sends heartbeats and receives frames, so a slow
// node is never taken for a dead one. Every wait ends when the node that it waits for is lost, or
// one that the job cannot do without: for the root any worker, and for a worker the root.
class Mesh {
 public:
  static constexpr uint64_t longest_message = 32 << 20;

  // The mesh has `transport` to itself while it lives.
  static Result<std::unique_ptr<Mesh>> open(Transport& transport, MeshSetup setup);
  ~Mesh();

  size_t rank() const { return setup_.rank; }
  size_t size() const { return setup_.names.size(); }
  const std::string& name(size_t peer) const { return setup_.names[peer]; }

  Status dial(size_t peer, const std::string& address);
  void attach(size_t peer, const Connection& connection);
  Status await_answer(size_t peer);  // Waits for any frame from it.
  void dismiss(size_t peer);

  Status send(size_t to, Kind kind, std::string_view payload);
  Result<Message> receive(size_t from);
  // `idle_work` is called between polls.
  Status receive_data(size_t from, std::span<std::byte> out,
                      const std::function<void()>& idle_work = {});
  Result<size_t> await_any();  // A peer whose message has begun to arrive.

  // For nodes with several shards, whose threads may call these at once. Data is in order only
  // within its lane. A wait also ends when `go_on` fails. Both return the bytes on the wire.
  Result<uint64_t> send_in_lane(size_t to, uint16_t lane, std::span<const std::byte> bytes);
  Result<uint64_t> receive_in_lane(size_t from, uint16_t lane, std::span<std::byte> out,
                                   const std::function<Status()>& go_on);

  template <class T>
  Result<T> decode(size_t from, const Message& message, Kind kind) const {
    std::optional<T> value = message.kind == kind ? from_wire<T>(message.payload) : std::nullopt;
    if (!value) return bad_message(from, "a message is malformed or out of turn");
    return std::move(*value);
  }
  template <class T>
  Result<T> receive_as(size_t from, Kind kind) {
    const Message message = TRY(receive(from));
    return decode<T>(from, message, kind);
  }

  std::unique_ptr<Collective> collective(std::span<const size_t> members);
  // Calls `step`, which may use a collective, until it returns true.
  Status drive(const std::function<bool()>& step);

  // A peer is lost if its unread or unsent bytes exceed this, plus twice longest_message.
  void allow_backlog(uint64_t bytes);

  Status health();
  bool root_left_in_order();
  Traffic traffic();  // Of the messages sent and taken, with their frames' headers.
  Finding bad_message(size_t from, std::string_view problem) const;

 private:
  struct Peer {
    Connection connection;
    bool heard = false;
    bool said_bye = false;
    uint64_t frames_sent = 0;  // These two omit the Mesh's own frames, such as heartbeats.
    uint64_t frames_heard = 0;
    double silence = 0;
    double last_sent = 0;
    std::deque<std::string> frames;
    uint64_t backlog = 0;
    Status loss;
  };

  Mesh(Transport& transport, MeshSetup setup);

  // All that follow need the lock.
  void keep_alive();
  bool pump(double seconds);
  void accept(Arrival arrival);
  void accept_from(size_t from, const Frame& frame, std::string& bytes);
  void answer_stranger(const Connection& from, const Frame& frame);
  void tick();
  void post(size_t to, Kind kind, std::string_view payload, bool more = false);
  void bind(size_t peer, const Connection& connection);
  void release(size_t peer);
  void drop_for_bad_message(size_t peer, std::string_view problem);
  void lose(size_t peer, Finding why);
  void lose(size_t peer, std::string_view reason, std::string advice = {});
  void notice_pause();
  void watchdog(double seconds);
  Status wait(const std::function<bool()>& ready, std::optional<size_t> from,
              bool needs_polling = false);
  Result<std::string> next_frame(size_t from, const std::function<void()>& idle_work = {});
  Result<std::string> next_frame_in_lane(size_t from, std::string_view lane,
                                         const std::function<Status()>& go_on);
  void step_aside(double waited_seconds);

  [[maybe_unused]] FineTimer timer_;
  std::unique_ptr<Transport> emulation_;
  Transport& transport_;
  const MeshSetup setup_;
  std::vector<Peer> peers_;
  std::map<Connection, size_t> ranks_;
  uint64_t most_backlog_ = 2 * longest_message;
  Traffic traffic_;
  Status failure_;
  Status out_of_memory_ = failure(Code::insufficient_memory, "the system ran out of memory");
  double last_tick_;
  double lost_turns_ = 0;  // A decaying count of yields that lost the core; see wait().
  double crowded_until_ = 0;
  std::chrono::system_clock::time_point last_awake_ = std::chrono::system_clock::now();
  double pause_ = 0;  // This process's last suspension that peers may have timed out on.
  double pause_ended_ = 0;
  double owner_idle_ = 0;
  size_t next_served_ = 0;

  std::atomic<bool> failed_ = false;
  std::atomic<bool> owner_seen_ = false;
  std::mutex mutex_;
  std::mutex keeper_mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread heartbeat_thread_;
};

}  // namespace plumb
