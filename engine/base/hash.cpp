#include "base/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace plumb {

uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string format_hash(uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace plumb
