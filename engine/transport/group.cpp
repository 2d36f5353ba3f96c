#include "transport/group.h"

namespace plumb {

// Straight to every other shard: one hop, since home networks have high latency. Empty parts are
// sent too, so that no shard can fall behind while its messages pile up.
Status Group::all_gather(std::span<std::byte> bytes, std::span<const Range> parts) {
  for (size_t step = 1; step < size(); ++step) {
    TRY(send((rank() + step) % size(), part_of(bytes, parts[rank()])));
  }
  for (size_t step = 1; step < size(); ++step) {
    const size_t from = (rank() + size() - step) % size();
    TRY(receive(from, part_of(bytes, parts[from])));
  }
  return {};
}

}  // namespace plumb
