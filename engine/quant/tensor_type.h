#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace plumb {

// GGUF's numbers for the types that we compute with. Others are known by number alone.
enum class TypeId : uint8_t { f32 = 0, f16 = 1, q4_0 = 2, q8_0 = 8, bf16 = 30 };

// A block of quantized weights, unpacked: element i is scale * codes[i].
struct IntegerBlock {
  static constexpr size_t capacity = 32;
  float scale;
  int8_t codes[capacity];
};

// What a type's bytes mean. A float type has `widen`, a quantized type `unpack`.
struct Coding {
  void (*widen)(const std::byte* items, std::span<float> out) = nullptr;
  void (*unpack)(const std::byte* block, IntegerBlock& out) = nullptr;
  // Whole blocks. False if a value is not finite, or too large for the type.
  bool (*encode)(std::span<const float> values, std::byte* out) = nullptr;
  uint32_t file_type = 0;  // GGUF's `general.file_type` for a model mostly of this type.
};

struct TensorType {
  uint32_t id;
  std::string_view name;
  uint32_t block_elements;
  uint32_t block_bytes;
  const Coding* coding = nullptr;  // Null for a type that we know only by name and geometry.

  bool runnable() const { return coding != nullptr; }
  bool writable() const { return runnable() && coding->encode != nullptr; }
  bool quantized() const { return block_elements > 1; }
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

}  // namespace plumb
