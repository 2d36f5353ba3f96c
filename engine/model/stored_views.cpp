#include "model/stored_views.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>

#include "base/buffer.h"
#include "model/binding.h"
#include "model/tensor_views.h"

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

// Of `count` matrices like `each`, which has the source that they are computed from.
StoredTensor stack_of(Tensor each, uint64_t count, std::shared_ptr<StoredViews::Cache> cache,
                      ComputeMatrix compute) {
  const uint64_t rows = each.rows;
  each.source = std::make_shared<ComputedMatrices>(each.source, count, each.bytes(),
                                                   std::move(cache), std::move(compute));
  each.rows *= count;
  return as_stored(each, {each.columns, rows, count});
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

}  // namespace

Result<Tensor> as_matrix(const StoredTensor& stored) {
  const TensorType* type = stored.type;
  const uint64_t columns = stored.sizes.empty() ? 1 : stored.sizes.front();
  if (stored.faulty || type == nullptr || !type->runnable() || columns == 0 ||
      columns % type->block_elements != 0) {
    return unrunnable_type(stored);
  }
  Tensor all{stored.name, type, columns, 0, stored.source, stored.bytes.begin};
  all.scale_columns = stored.scale_columns;
  all.rows = stored.bytes.size() / all.row_bytes();
  return all;
}

Result<Tensor> as_bytes_matrix(const StoredTensor& stored) {
  if (stored.faulty || stored.bytes.empty() || stored.bytes.size() != element_count(stored.sizes))
    return unrunnable_type(stored);
  const uint64_t columns = stored.sizes.empty() ? 1 : stored.sizes.front();
  return Tensor{stored.name,   &tensor_type(TypeId::f8_e4m3),
                columns,       stored.bytes.size() / columns,
                stored.source, stored.bytes.begin};
}

StoredTensor as_stored(const Tensor& view, std::vector<uint64_t> sizes) {
  return {.name = view.name,
          .type_name = std::string(view.type->name),
          .type = view.type,
          .sizes = std::move(sizes),
          .source = view.source,
          .bytes = {view.offset, view.offset + view.bytes()},
          .type_id = view.type->id,
          .scale_columns = view.scale_columns};
}

StoredViews::StoredViews() : cache_(std::make_shared<Cache>()) {}

Result<StoredTensor> StoredViews::rows_of_each(const StoredTensor& stored, uint64_t count,
                                               Range rows) const {
  const Tensor all = TRY(as_matrix(stored));
  Tensor each = all;
  each.rows = rows.size();
  each.offset = 0;
  return stack_of(each, count, cache_, [=](uint64_t index, std::span<std::byte> out) {
    const uint64_t first = index * (all.rows / count);
    return all.read_rows({first + rows.begin, first + rows.end}, out);
  });
}

Result<StoredTensor> StoredViews::transposed(const StoredTensor& stored, uint64_t count,
                                             Range rows) const {
  const Tensor all = TRY(as_matrix(stored));
  const bool widens = all.type->quantized() || all.scale_columns != 0;
  const TensorType& type = widens ? tensor_type(TypeId::f32) : *all.type;
  const auto compute = [=](uint64_t index, std::span<std::byte> out) -> Status {
    const uint64_t first = index * (all.rows / count);
    const Range own{first + rows.begin, first + rows.end};
    if (widens) {
      const std::vector<float> values = TRY(all.read_floats(own));
      transpose(std::as_bytes(std::span(values)), all.columns, sizeof(float), out);
      return {};
    }
    const std::vector<std::byte> bytes =
        TRY(read_part(stored, own.begin * all.row_bytes(), out.size()));
    transpose(bytes, all.columns, all.type->block_bytes, out);
    return {};
  };
  return stack_of({all.name, &type, rows.size(), all.columns, all.source}, count, cache_, compute);
}

Result<StoredTensor> StoredViews::mxfp4(const StoredTensor& codes, const StoredTensor& scales) {
  constexpr uint64_t code_bytes = 16;
  std::vector<uint64_t> sizes = scales.sizes;
  sizes.resize(3, 1);
  const Tensor exponents = TRY(as_bytes_matrix(scales));
  if (!same_shape(scales.sizes, sizes)) return wrong_shape(scales, sizes);
  const std::vector<uint64_t> expected = {code_bytes, sizes[0], sizes[1], sizes[2]};
  if (!same_shape(codes.sizes, expected)) return wrong_shape(codes, expected);
  Tensor pairs = TRY(as_bytes_matrix(codes));
  pairs.columns *= exponents.columns;
  pairs.rows = exponents.rows;
  const Tensor view = from_fp4(pairs, exponents, tensor_type(TypeId::mxfp4));
  return as_stored(view, {view.columns, sizes[1], sizes[2]});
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
