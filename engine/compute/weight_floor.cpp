#include "compute/weight_floor.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "compute/cpu/constants.h"

namespace plumb {
namespace {

constexpr auto smallest_bits = std::bit_cast<uint32_t>(cpu::smallest_operand);

// `Bits` holds the upper bits of an f32.
template <class Bits>
void floor_floats(std::span<std::byte> bytes) {
  constexpr int dropped = 32 - 8 * sizeof(Bits);
  for (size_t at = 0; at < bytes.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + at, sizeof(bits));
    if ((bits & (cpu::magnitude_bits >> dropped)) < smallest_bits >> dropped) bits = 0;
    std::memcpy(bytes.data() + at, &bits, sizeof(bits));
  }
}

// A block's first byte is the exponent of its scale, plus 128.
void floor_mxfp4(std::span<std::byte> blocks, size_t block_bytes) {
  constexpr auto smallest_exponent = static_cast<std::byte>((smallest_bits >> 23) + 1);
  for (size_t at = 0; at < blocks.size(); at += block_bytes) {
    if (blocks[at] >= smallest_exponent) continue;
    std::ranges::fill(blocks.subspan(at, block_bytes), std::byte{});
    blocks[at] = smallest_exponent;
  }
}

}  // namespace

void floor_weights(const TensorType& type, std::span<std::byte> blocks) {
  switch (static_cast<TypeId>(type.id)) {
    case TypeId::f32: floor_floats<uint32_t>(blocks); break;
    case TypeId::bf16: floor_floats<uint16_t>(blocks); break;
    case TypeId::mxfp4: floor_mxfp4(blocks, type.block_bytes); break;
    default: break;  // Their values or scales are f16 or E4M3, so multiples of 2^-27 at worst.
  }
}

Status FlooredRows::read(const Tensor& weights, Range rows) {
  blocks.resize(rows.size() * weights.row_bytes());
  TRY(weights.read_rows(rows, blocks));
  const size_t each = weights.row_scales();
  const size_t block_bytes = weights.type->bytes_for(weights.columns);
  scales.resize(rows.size() * each);
  for (size_t row = 0; each != 0 && row < rows.size(); ++row) {
    const std::byte* stored = &blocks[row * weights.row_bytes()];
    std::memcpy(&scales[row * each], stored + block_bytes, each * sizeof(float));
    std::memmove(&blocks[row * block_bytes], stored, block_bytes);
  }
  blocks.resize(rows.size() * block_bytes);
  floor_weights(*weights.type, blocks);
  floor_floats<uint32_t>(std::as_writable_bytes(std::span(scales)));
  return {};
}

}  // namespace plumb
