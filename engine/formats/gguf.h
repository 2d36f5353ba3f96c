#pragma once

#include <cstdint>
#include <string_view>

// What the GGUF reader and writer both have to know.
namespace plumb::gguf {

constexpr std::string_view magic = "GGUF";
constexpr uint32_t version = 3;  // The newest, and the one that we write.
constexpr uint32_t array_type = 9;
constexpr uint64_t default_alignment = 32;
// No file system holds more, and sums of two such sizes cannot overflow.
constexpr uint64_t largest_size = uint64_t{1} << 62;
constexpr std::string_view alignment_key = "general.alignment";

}  // namespace plumb::gguf
