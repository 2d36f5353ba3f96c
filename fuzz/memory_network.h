#pragma once

#include <functional>

#include "transport/transport.h"

namespace plumb::fuzz {

// A frame on its way, and what is to become of it.
struct Passage {
  enum class Fate : uint8_t { arrives, vanishes, cuts_the_link };

  std::string from;
  std::string to;
  std::string frame;
  double delay = 0;  // In seconds. Later frames of its connection stay behind it.
  Fate fate = Fate::arrives;
};

// Transports between the threads of one process. A node's name is its address.
class MemoryNetwork {
 public:
  // Sees one frame at a time, and must not call the network.
  using Hook = std::function<void(Passage& passage)>;

  MemoryNetwork();

  // It may outlive the network. When it ends, so do its connections.
  std::unique_ptr<Transport> join(const std::string& name);

  // Once this returns, the earlier hook is no longer called.
  void set_hook(Hook hook);

  // As if its process had died: its connections close, and its transport is finished.
  void unplug(const std::string& name);

  struct Wires;

 private:
  std::shared_ptr<Wires> wires_;
};

}  // namespace plumb::fuzz
