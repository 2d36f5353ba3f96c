#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "transport/mesh.h"

namespace plumb::micro {

// Shards in one process that all-gather the same bytes again and again. The caller is the first;
// the others are threads that keep step with it.
class Gathering {
 public:
  enum class Medium : uint8_t { in_process, zeromq };  // ZeroMQ is TCP on loopback.

  static Result<std::unique_ptr<Gathering>> start(Medium medium, size_t shards, uint64_t bytes);
  ~Gathering();

  Status gather();
  Status check() const;  // That every shard's part has arrived.

 private:
  struct Shard {
    std::unique_ptr<Transport> transport;
    std::unique_ptr<Mesh> mesh;
    std::unique_ptr<Group> group;
    std::vector<std::byte> bytes;

    void leave();  // Nobody goes on waiting for it.
  };

  Status link_over_zeromq();
  void follow(Shard& shard) const;

  std::vector<Shard> shards_;
  std::vector<Range> parts_;
  std::vector<std::thread> followers_;
};

}  // namespace plumb::micro
