#include "quant/seeded_blocks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/random.h"
#include "quant/half.h"

namespace plumb {
namespace {

// Rounds toward zero.
std::byte truncated_to_e4m3(float value) {
  const uint16_t half = to_f16(std::clamp(value, -448.F, 448.F) / 256);
  return static_cast<std::byte>((half >> 8 & 0x80) | (half >> 7 & 0x7F));
}

}  // namespace

SeededBlocks::SeededBlocks(const TensorType& type, uint64_t seed, double size)
    : type_(type), seed_(seed), scale_(size / (scales_by_powers() ? 6 : size_of_codes())) {}

void SeededBlocks::fill_codes(uint64_t index, std::span<std::byte> block) const {
  for (size_t at = 0; at < block.size(); at += sizeof(uint64_t)) {
    const uint64_t bits = random_bits(seed_, index * block.size() + at);
    std::memcpy(&block[at], &bits, std::min(sizeof(bits), block.size() - at));
  }
}

template <class Scale>
void SeededBlocks::set_scales(std::span<std::byte> block, const Scale& scale_at) const {
  for (const Coding::Number& number : type_.coding->numbers) {
    if (number.bytes == 2) store_u16(&block[number.offset], to_f16(scale_at(number.offset)));
  }
  if (!type_.quantized()) block[0] = truncated_to_e4m3(scale_at(0));  // It is all scale.
  for (size_t g = 0; type_.coding->scales_groups && g < 4; ++g)
    block[g] = truncated_to_e4m3(2 * std::abs(scale_at(g)));
  if (&type_ != &tensor_type(TypeId::iq1_m)) return;
  // In the top nibbles of its last four words.
  const uint16_t half = to_f16(scale_at(48));
  for (size_t i = 0; i < 4; ++i) {
    std::byte& top = block[49 + 2 * i];
    top = (top & std::byte{15}) | static_cast<std::byte>(half >> 4 * i << 4);
  }
}

// The RMS of a block's weights with its scales set to 1, and at least 1.
double SeededBlocks::size_of_codes() const {
  std::vector<std::byte> block(type_.block_bytes);
  fill_codes(0, block);
  set_scales(block, [](size_t /*offset*/) { return 1.0F; });
  std::vector<float> values(type_.block_elements);
  decode(type_, block.data(), values);
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::max(1.0, std::sqrt(squares / type_.block_elements));
}

void SeededBlocks::fill(uint64_t first_block, std::span<std::byte> blocks) const {
  for (size_t at = 0; at < blocks.size(); at += type_.block_bytes) {
    const uint64_t index = first_block + at / type_.block_bytes;
    fill_codes(index, blocks.subspan(at, type_.block_bytes));
    if (scales_by_powers())
      blocks[at] = static_cast<std::byte>(127 + std::ilogb(scale_) + index % 3);
    set_scales(blocks.subspan(at, type_.block_bytes), [&](size_t offset) {
      const double fraction = random_fraction(~seed_, index * type_.block_bytes + offset);
      return static_cast<float>(scale_ * (4 * fraction - 2));
    });
  }
}

}  // namespace plumb
