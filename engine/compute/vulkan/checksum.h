#pragma once

#include <cstdint>
#include <span>

namespace plumb::vulkan {

// What transfer.comp computes on the device. The mixing is one-to-one, so a change to any one word
// shows; with the place and a salt in it, so do moved words and the sum of an earlier transfer.
inline uint32_t checksum(std::span<const uint32_t> words, uint32_t salt) {
  uint32_t sum = 0;
  for (uint32_t i = 0; i < words.size(); ++i) {
    uint32_t mixed = words[i] ^ (i * 0x9E3779B1U + salt);
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6BU;
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35U;
    sum += mixed ^ mixed >> 16;
  }
  return sum;
}

}  // namespace plumb::vulkan
