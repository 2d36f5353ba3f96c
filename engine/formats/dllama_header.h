#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/result.h"
#include "quant/tensor_type.h"

// The header of distributed-llama's model file, in every form that it has had.
namespace plumb::dllama {

// Numbered as in the file.
// clang-format off
enum class Key : uint8_t {
  version, architecture, width, hidden, layers, heads, kv_heads, experts, used_experts, vocabulary,
  context, activation, rope_base, weight_type, rope_factor, rope_low_factor, rope_high_factor,
  rope_original_context, rope_type, head_size, norm_epsilon, expert_hidden,
};
// clang-format on
constexpr size_t key_count = static_cast<size_t>(Key::expert_hidden) + 1;
std::string_view key_name(Key key);

constexpr int32_t llama = 0xABCD00;
constexpr int32_t qwen3 = 0xABCD01;
constexpr int32_t qwen3_moe = 0xABCD02;

constexpr int32_t gelu = 0;
constexpr int32_t silu = 1;

constexpr int32_t rope_of_pairs = 0;
constexpr int32_t rope_of_halves = 1;
constexpr int32_t rope_of_llama3 = 2;

constexpr TypeId weight_types[] = {TypeId::f32, TypeId::f16, TypeId::q4_0, TypeId::q8_0};

// Oldest first. The first two have a fixed list of numbers, and the last has keys.
enum class Form : uint8_t { bare, fixed, keyed };

struct Header {
  Form form = Form::keyed;
  uint64_t bytes = 0;
  std::optional<int32_t> values[key_count];

  std::optional<int32_t>& operator[](Key key) { return values[static_cast<size_t>(key)]; }
  const std::optional<int32_t>& operator[](Key key) const {
    return values[static_cast<size_t>(key)];
  }

  // These two are for a header that has been checked. An absent count is 0.
  uint64_t count(Key key) const { return (*this)[key].value_or(0); }
  uint64_t head_size() const;
};

// By the magic number, or for the form without one, by numbers that could be a model's.
bool starts_model(std::string_view first_bytes);

// The architecture is one that we know, and its counts are present and within the limits.
Result<Header> read_header(const ByteSource& source);

std::string header_bytes(const Header& header);  // In the keyed form.

Finding bad_key(const Header& header, Key key, std::string_view problem, std::string_view file);

}  // namespace plumb::dllama
