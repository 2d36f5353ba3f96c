#pragma once

#include <deque>
#include <set>

#include "cluster/messages.h"
#include "fuzz/virtual_files.h"
#include "transport/frame.h"
#include "transport/transport.h"

namespace plumb::fuzz {

// Plays all the other nodes to one node. Each file is what arrives next, and is named WHAT@NODE:
//
//   a number  a frame of that Kind, with a sound header; `+` sets `more`, `~` is another session
//   hello     the same for a hello, less the build's name, so that it suits any build
//   weights   zeros for each chunk that the worker asks for, whatever model it was assigned
//   close     the end of the connection
//   else      the bytes as they are
//
// After the last, every connection closes, so nothing waits. Two things are not passed on as they
// are: orders for more than two threads, which would be slow, and a worker's claim to a cache, for
// which a root would write its plan to the disk. After a hello that asks for an emulated link,
// frames are stamped as due at once.
class ScriptedTransport final : public Transport {
 public:
  // With `then_a_sound_root`, one greets the worker once the script's connections have closed.
  ScriptedTransport(std::span<const VirtualFile> script, bool then_a_sound_root);

  std::string_view name() const override { return "script"; }
  Result<Connection> dial(const std::string& address) override;
  void send(const Connection& to, std::string bytes) override;
  void close(const Connection& connection, bool /*lost*/) override { open_.erase(connection); }
  std::optional<Arrival> receive(double seconds) override;
  double max_poll_interval() const override { return 3600; }  // Keeps it all on one thread.
  bool finished() const override { return script_.empty() && open_.empty() && !sound_root_due_; }

  // Checks the invariants of a finding, unless its text may have come from the script.
  void check(const Finding& finding) const;

  bool ran_a_pass() const { return ran_a_pass_; }
  bool welcomed_the_sound_root() const { return welcomed_; }

 private:
  std::optional<Arrival> next_arrival();
  Arrival play(const VirtualFile& line);
  std::string tamed(Kind kind, std::string payload);
  std::string zeros_for(const Ask& ask);

  std::span<const VirtualFile> script_;
  std::set<Connection> open_;
  uint32_t session_ = 1;
  std::deque<Ask> asks_;
  std::optional<Assignment> assignment_;
  uint64_t rank_ = 0;
  std::vector<uint64_t> chunk_bytes_;  // Of that assignment, once it has been accepted.
  bool sound_root_due_;
  bool relayed_a_finding_ = false;
  bool ran_a_pass_ = false;
  bool welcomed_ = false;
  bool linked_ = false;
  bool pausing_ = false;
  int idle_waits_ = 0;
};

}  // namespace plumb::fuzz
