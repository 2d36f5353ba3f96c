#include "model/stored_views.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>

#include "base/buffer.h"
#include "model/binding.h"

namespace plumb {

struct StoredViews::Cache {
  std::mutex mutex;
  uint64_t views = 0;
  std::optional<std::pair<uint64_t, uint64_t>> held;  // A view, and one of its matrices.
  std::vector<std::byte> bytes;
};

namespace {

using ComputeMatrix = std::function<Status(uint64_t index, std::span<std::byte> out)>;

class ComputedMatrices final : public ByteSource {
 public:
  ComputedMatrices(SourcePtr stored, uint64_t count, uint64_t bytes_each,
                   std::shared_ptr<StoredViews::Cache> cache, ComputeMatrix compute)
      : stored_(std::move(stored)),
        count_(count),
        bytes_each_(bytes_each),
        cache_(std::move(cache)),
        number_(cache_->views++),
        compute_(std::move(compute)) {}

  std::string name() const override { return stored_->name(); }
  uint64_t size() const override { return count_ * bytes_each_; }
  bool is_remote() const override { return stored_->is_remote(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const std::scoped_lock lock(cache_->mutex);
    while (!out.empty()) {
      const std::pair wanted(number_, offset / bytes_each_);
      if (cache_->held != wanted) {
        cache_->held.reset();
        TRY(resize_buffer(cache_->bytes, bytes_each_));
        TRY(compute_(wanted.second, cache_->bytes));
        cache_->held = wanted;
      }
      const uint64_t first = offset % bytes_each_;
      const size_t count = std::min<uint64_t>(out.size(), bytes_each_ - first);
      std::copy_n(&cache_->bytes[first], count, out.begin());
      out = out.subspan(count);
      offset += count;
    }
    return {};
  }

 private:
  SourcePtr stored_;
  uint64_t count_;
  uint64_t bytes_each_;
  std::shared_ptr<StoredViews::Cache> cache_;
  uint64_t number_;
  ComputeMatrix compute_;
};

StoredTensor stack_of(const StoredTensor& stored, const TensorType& type, uint64_t columns,
                      uint64_t rows, uint64_t count, std::shared_ptr<StoredViews::Cache> cache,
                      ComputeMatrix compute) {
  const auto source = std::make_shared<ComputedMatrices>(
      stored.source, count, rows * type.bytes_for(columns), std::move(cache), std::move(compute));
  return {stored.name, std::string(type.name), &type,  {columns, rows, count},
          source,      {0, source->size()},    type.id};
}

// All its rows, whatever the axes that they lie along.
Result<Tensor> as_matrix(const StoredTensor& stored) {
  const TensorType* type = stored.type;
  const uint64_t columns = stored.sizes.empty() ? 0 : stored.sizes.front();
  if (stored.faulty || type == nullptr || !type->runnable() || columns == 0 ||
      columns % type->block_elements != 0) {
    return unrunnable_type(stored);
  }
  return Tensor{stored.name,   type,
                columns,       stored.bytes.size() / type->bytes_for(columns),
                stored.source, stored.bytes.begin};
}

// In tiles, which stay in the CPU's cache.
void transpose(std::span<const std::byte> from, size_t columns, size_t item_bytes,
               std::span<std::byte> to) {
  constexpr size_t tile = 32;
  const size_t rows = from.size() / item_bytes / columns;
  for (size_t first = 0; first < rows; first += tile) {
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = first; row < std::min(first + tile, rows); ++row) {
        std::memcpy(&to[(column * rows + row) * item_bytes],
                    &from[(row * columns + column) * item_bytes], item_bytes);
      }
    }
  }
}

Result<std::vector<std::byte>> read_part(const StoredTensor& stored, uint64_t first,
                                         uint64_t count) {
  std::vector<std::byte> bytes;
  TRY(resize_buffer(bytes, count));
  TRY(stored.source->read_at(stored.bytes.begin + first, bytes));
  return bytes;
}

// GGUF's block is the scale, and then bytes that hold codes i and i + 16.
void write_mxfp4_block(std::byte scale, const std::byte* pairs, std::byte* block) {
  const auto code = [&](size_t i) { return pairs[i / 2] >> (i % 2 * 4) & std::byte{15}; };
  block[0] = scale;
  for (size_t i = 0; i < 16; ++i) block[1 + i] = code(i) | code(i + 16) << 4;
}

}  // namespace

StoredViews::StoredViews() : cache_(std::make_shared<Cache>()) {}

Result<StoredTensor> StoredViews::rows_of_each(const StoredTensor& stored, uint64_t count,
                                               Range rows) const {
  const Tensor all = TRY(as_matrix(stored));
  return stack_of(stored, *all.type, all.columns, rows.size(), count, cache_,
                  [=](uint64_t index, std::span<std::byte> out) {
                    const uint64_t first = index * (all.rows / count);
                    return all.read_rows({first + rows.begin, first + rows.end}, out);
                  });
}

Result<StoredTensor> StoredViews::transposed(const StoredTensor& stored, uint64_t count,
                                             Range rows) const {
  const Tensor all = TRY(as_matrix(stored));
  const TensorType& type = all.type->quantized() ? tensor_type(TypeId::f32) : *all.type;
  const auto compute = [=](uint64_t index, std::span<std::byte> out) -> Status {
    const uint64_t first = index * (all.rows / count);
    const Range own{first + rows.begin, first + rows.end};
    if (all.type->quantized()) {
      const std::vector<float> values = TRY(all.read_floats(own));
      transpose(std::as_bytes(std::span(values)), all.columns, sizeof(float), out);
      return {};
    }
    const std::vector<std::byte> bytes =
        TRY(read_part(stored, own.begin * all.row_bytes(), out.size()));
    transpose(bytes, all.columns, all.type->block_bytes, out);
    return {};
  };
  return stack_of(stored, type, rows.size(), all.columns, count, cache_, compute);
}

Result<StoredTensor> StoredViews::mxfp4(const StoredTensor& codes,
                                        const StoredTensor& scales) const {
  const TensorType& type = tensor_type(TypeId::mxfp4);
  constexpr uint64_t code_bytes = 16;
  std::vector<uint64_t> sizes = scales.sizes;
  sizes.resize(3, 1);
  const uint64_t blocks = sizes[0] * sizes[1];  // Of one matrix.
  if (scales.faulty || scales.bytes.size() != element_count(sizes)) return unrunnable_type(scales);
  const std::vector<uint64_t> expected = {code_bytes, sizes[0], sizes[1], sizes[2]};
  if (!same_shape(codes.sizes, expected)) return wrong_shape(codes, expected);
  if (codes.faulty || codes.bytes.size() != element_count(expected)) return unrunnable_type(codes);
  const auto compute = [=, &type](uint64_t index, std::span<std::byte> out) -> Status {
    const std::vector<std::byte> own_scales = TRY(read_part(scales, index * blocks, blocks));
    const std::vector<std::byte> own_codes =
        TRY(read_part(codes, index * blocks * code_bytes, blocks * code_bytes));
    for (size_t i = 0; i < blocks; ++i)
      write_mxfp4_block(own_scales[i], &own_codes[i * code_bytes], &out[i * type.block_bytes]);
    return {};
  };
  return stack_of(codes, type, sizes[0] * type.block_elements, sizes[1], sizes[2], cache_, compute);
}

StoredTensor StoredViews::constant(std::string name, uint64_t count, float value) {
  const TensorType& type = tensor_type(TypeId::f32);
  const auto source = std::make_shared<ComputedMatrices>(
      memory_source(name, ""), count, sizeof(value), std::make_shared<Cache>(),
      [value](uint64_t /*index*/, std::span<std::byte> out) {
        std::memcpy(out.data(), &value, sizeof(value));
        return Status();
      });
  return {std::move(name), std::string(type.name), &type,  {count},
          source,          {0, source->size()},    type.id};
}

}  // namespace plumb
