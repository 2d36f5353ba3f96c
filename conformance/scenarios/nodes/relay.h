#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "transport/frame.h"

namespace plumb {

// A ZMTP frame on its way through a relay.
struct RelayedFrame {
  size_t connection = 0;  // In the order in which they were made, so the root's is the first.
  bool to_worker = false;
  std::optional<Kind> kind;  // None in ZeroMQ's handshake, or under a key.
  uint8_t flags = 0;         // ZMTP's.
  std::string body;
};

enum class Fate : uint8_t {
  pass,
  cut,         // Its connection is closed at both ends.
  black_hole,  // From now on nothing passes on any connection, not even a close.
};

// Runs on the relay's thread, and may change the frame.
using RelayRule = std::function<Fate(RelayedFrame&)>;

// Gives the root's `nth` frame of `kind`, counted from 1, to `rule`. All others pass.
RelayRule at_nth(size_t nth, Kind kind, RelayRule rule);

// Of each direction of each connection.
struct LinkQuality {
  double delay = 0;
  double bytes_per_second = 1e18;
  uint64_t bytes_between_stalls = UINT64_MAX;
  double stall_seconds = 0;
};

struct Passage {
  bool to_worker = false;
  std::optional<Kind> kind;
  uint64_t bytes = 0;  // Of the body.
};

// Stands in front of a worker, on a loopback port of its own. Workers dial each other by the
// addresses that the root was given, earlier ones the later, so all links of the last pass here.
class Relay {
 public:
  explicit Relay(const std::string& worker, RelayRule rule = {}, LinkQuality quality = {});
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  const std::string& address() const { return address_; }

  std::vector<Passage> passages() const;  // So far.
  uint64_t frames_of(Kind kind) const;
  uint64_t payload_bytes_of(Kind kind) const;

 private:
  struct Lane;

  void serve();
  void wait_for_work() const;
  void admit();
  void take_in(Lane& lane);
  void judge(Lane& lane, RelayedFrame frame);

  std::string worker_;
  RelayRule rule_;
  LinkQuality quality_;
  int listener_;
  std::string address_;
  std::list<Lane> lanes_;
  size_t connections_ = 0;
  bool black_hole_ = false;

  mutable std::mutex mutex_;
  std::vector<Passage> passages_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// Connects to a loopback port, and hangs up. False if its backlog stays full for half a second.
bool can_connect(const std::string& address);

// A plain TCP connection to a loopback port, which sends `bytes` and then stays open.
class StrayConnection {
 public:
  StrayConnection(const std::string& address, std::string_view bytes);
  StrayConnection(const StrayConnection&) = delete;
  StrayConnection& operator=(const StrayConnection&) = delete;
  ~StrayConnection();

  // Waits for the other end to read. False if it hangs up, or reads nothing for a long time.
  bool send(std::string_view bytes) const;

 private:
  int socket_;
};

}  // namespace plumb
