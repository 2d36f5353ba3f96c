#include "compute/selftest/seeded.h"

#include <cmath>

#include "base/random.h"
#include "model/tensor_views.h"
#include "quant/seeded_blocks.h"

namespace plumb {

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
  if (type.quantized() || !type.writable()) {
    SeededBlocks(type, seed, size).fill(0, own);
  } else {
    std::vector<float> values = seeded_floats(rows * columns, seed);
    for (float& value : values) value *= static_cast<float>(2 * size);
    type.coding->encode(values, own.data());
  }
  return {std::string(type.name), &type, columns, rows, memory_source("seeded", std::move(bytes))};
}

Tensor with_seeded_scales(const Tensor& tensor, uint64_t scale_columns, uint64_t seed) {
  const uint64_t tile = tensor.type->quantized() ? tensor.columns : scale_columns;
  const Tensor scales = seeded_tensor(tensor_type(TypeId::f32), tensor.rows,
                                      divide_up(tensor.columns, tile), seed, 1);
  return with_scales(tensor, {scales, 1, tile, tensor.rows});
}

std::shared_ptr<const Hadamard> seeded_transform(uint64_t columns, uint64_t block,
                                                 Transposition order) {
  std::vector<int8_t> signs(columns);
  for (size_t i = 0; i < signs.size(); ++i) signs[i] = random_bits(columns, i) % 2 == 0 ? 1 : -1;
  return std::make_shared<Hadamard>(Hadamard{block, std::move(signs), order});
}

Result<std::unique_ptr<Buffer>> seeded_buffer(Device& device, uint64_t tokens, uint64_t columns,
                                              uint64_t seed) {
  auto buffer = TRY(device.make_buffer(tokens, columns));
  device.write(*buffer, {0, tokens}, {0, columns}, seeded_floats(tokens * columns, seed));
  return buffer;
}

Result<std::unique_ptr<Buffer>> spread_buffer(Device& device, uint64_t tokens, uint64_t columns,
                                              uint64_t seed, int lowest, int highest) {
  std::vector<float> values = seeded_floats(tokens * columns, seed);
  const int range = highest - lowest;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto row = static_cast<int>(i / columns);
    values[i] = std::ldexp(values[i], lowest + (row % 5 * (range / 4) + row / 5) % (range + 1));
  }
  auto buffer = TRY(device.make_buffer(tokens, columns));
  device.write(*buffer, {0, tokens}, {0, columns}, values);
  return buffer;
}

}  // namespace plumb
