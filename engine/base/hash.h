#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace plumb {

// XXH3, for telling whether two results have the same bits. Chain calls through `seed`.
uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

std::string format_hash(uint64_t hash);

}  // namespace plumb
