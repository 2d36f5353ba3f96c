#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace plumb {

// GGUF's numbers for the types that we compute with. Others are known by number alone.
// clang-format off
enum class TypeId : uint8_t {
  f32 = 0, f16 = 1, q4_0 = 2, q4_1 = 3, q5_0 = 6, q5_1 = 7, q8_0 = 8,
  q2_k = 10, q3_k = 11, q4_k = 12, q5_k = 13, q6_k = 14, iq4_nl = 20, iq4_xs = 23,
  iq2_xxs = 16, iq2_xs = 17, iq3_xxs = 18, iq1_s = 19, iq3_s = 21, iq2_s = 22, iq1_m = 29,
  bf16 = 30, tq1_0 = 34, tq2_0 = 35, mxfp4 = 39, nvfp4 = 40, q1_0 = 41, q2_0 = 42, f8_e4m3 = 43,
};
// clang-format on

constexpr uint32_t prism_q2_0_id = 142;  // Q2_0 with 128 weights to a block.

// A block of quantized weights, unpacked. Element i, of group g, is
// scale * steps[g] * codes[i] - min_scale * mins[g]. A type sets only the fields that it has.
struct IntegerBlock {
  static constexpr size_t capacity = 256;
  static constexpr size_t group_size = 16;
  static constexpr size_t groups = capacity / group_size;

  float scale = 0;
  float min_scale = 0;
  int8_t steps[groups] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  int8_t mins[groups] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  int8_t codes[capacity];
  float group_scales[4];  // In place of scale * steps[g], if Coding::scales_groups.
};

// The fields of a block of 256 weights whose codes are in a code book.
struct IndexedBlock {
  uint16_t scale;        // An f16.
  uint8_t steps[16];     // For each 16 weights, which are scaled by twice this plus one.
  uint16_t indices[64];  // For each entry's worth of weights.
  uint8_t signs[32];     // A bit for each weight.
};

struct CodeBook {  // See code_books.h.
  std::span<const uint16_t> entries;
  uint32_t entry_weights;
  const int8_t* values;
  float unit;  // Of the values, relative to the scale.
  void (*read)(const std::byte* block, IndexedBlock& out);
  // The multi-byte fields of a block, beside those in Coding::numbers.
  struct {
    uint8_t offset;
    uint8_t bytes;
    uint8_t count;
    uint8_t stride;
  } words = {};
};

// How a type is decoded and encoded. A float type has `widen`, a quantized type `unpack`.
struct Coding {
  void (*widen)(const std::byte* items, std::span<float> out) = nullptr;
  void (*unpack)(const std::byte* block, IntegerBlock& out) = nullptr;
  bool has_mins = false;
  bool scales_groups = false;
  // The multi-byte fields of a quantized block, which swap_byte_order() reverses.
  struct Number {
    uint8_t offset;
    uint8_t bytes;
  } numbers[3] = {};
  // Whole blocks. False if a value is not finite, or too large for the type.
  bool (*encode)(std::span<const float> values, std::byte* out) = nullptr;
  uint32_t file_type = 0;  // GGUF's `general.file_type` for a model mostly of this type.
  const CodeBook* book = nullptr;
};

struct TensorType {
  uint32_t id;
  std::string_view name;
  uint32_t block_elements;
  uint32_t block_bytes;
  const Coding* coding = nullptr;  // Null for a type that we know only by name and geometry.
  uint32_t row_extra_bytes = 0;    // Beside the blocks. No runnable type has any.
  std::string_view fork = {};      // Who defines it, if today's llama.cpp does not.

  bool runnable() const { return coding != nullptr; }
  bool writable() const { return runnable() && coding->encode != nullptr; }
  bool quantized() const { return block_elements > 1; }
  bool swappable() const { return runnable() || !quantized(); }  // By swap_byte_order().
  uint64_t bytes_for(uint64_t elements) const { return elements / block_elements * block_bytes; }
};

std::span<const TensorType> tensor_types();
const TensorType& tensor_type(TypeId id);
const TensorType* find_tensor_type(uint32_t id);
const TensorType* find_tensor_type(std::string_view name);  // In either case.

std::string runnable_type_names();
std::string writable_type_names();

// The values of whole blocks of a runnable type.
void decode(const TensorType& type, const std::byte* blocks, std::span<float> out);
// Turns whole blocks of a runnable type from big-endian to little-endian, or back.
void swap_byte_order(const TensorType& type, std::span<std::byte> blocks);

}  // namespace plumb
