#include "compute/selftest/seeded.h"

#include <cmath>

#include "base/random.h"
#include "quant/half.h"

namespace plumb {
namespace {

// The RMS of a block's weights with its scales set to 1, and at least 1.
double size_of_codes(const TensorType& type, std::vector<std::byte> block) {
  for (const Coding::Number& number : type.coding->numbers) {
    if (number.bytes == 2) store_u16(&block[number.offset], to_f16(1));
  }
  std::vector<float> values(type.block_elements);
  decode(type, block.data(), values);
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::max(1.0, std::sqrt(squares / type.block_elements));
}

void seed_blocks(const TensorType& type, uint64_t seed, double size, std::span<std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(random_bits(seed, i));
  const bool scales_by_powers = type.coding->numbers[0].bytes == 0;
  const double scale =
      size / (scales_by_powers
                  ? 6
                  : size_of_codes(type, {bytes.begin(), bytes.begin() + type.block_bytes}));
  for (size_t at = 0; at < bytes.size(); at += type.block_bytes) {
    if (scales_by_powers) bytes[at] = static_cast<std::byte>(127 + std::ilogb(scale) + at % 3);
    for (const Coding::Number& number : type.coding->numbers) {
      if (number.bytes != 2) continue;
      const double own = scale * (4 * random_fraction(seed + 1, at + number.offset) - 2);
      store_u16(&bytes[at + number.offset], to_f16(static_cast<float>(own)));
    }
  }
}

}  // namespace

std::vector<float> seeded_floats(uint64_t count, uint64_t seed) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(2 * random_fraction(seed, i) - 1);
  return values;
}

Tensor seeded_tensor(const TensorType& type, uint64_t rows, uint64_t columns, uint64_t seed,
                     double size) {
  std::string bytes(rows * type.bytes_for(columns), '\0');
  const std::span<std::byte> own = std::as_writable_bytes(std::span(bytes));
  if (type.quantized()) {
    seed_blocks(type, seed, size, own);
  } else {
    std::vector<float> values = seeded_floats(rows * columns, seed);
    for (float& value : values) value *= static_cast<float>(2 * size);
    type.coding->encode(values, own.data());
  }
  return {std::string(type.name), &type, columns, rows, memory_source("seeded", std::move(bytes))};
}

Result<std::unique_ptr<Buffer>> seeded_buffer(Device& device, uint64_t tokens, uint64_t columns,
                                              uint64_t seed) {
  auto buffer = TRY(device.make_buffer(tokens, columns));
  device.write(*buffer, {0, tokens}, {0, columns}, seeded_floats(tokens * columns, seed));
  return buffer;
}

}  // namespace plumb
