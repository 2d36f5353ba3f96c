#include "model/tensor.h"

#include <algorithm>

#include "base/buffer.h"

namespace plumb {
namespace {

class PlusOne final : public ByteSource {
 public:
  explicit PlusOne(Tensor tensor) : tensor_(std::move(tensor)) {}

  std::string name() const override { return tensor_.source->name(); }
  uint64_t size() const override { return tensor_.rows * tensor_.columns * sizeof(float); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    std::vector<float> values = TRY(tensor_.read_floats());
    for (float& value : values) value += 1;
    std::ranges::copy(std::as_bytes(std::span(values)).subspan(offset, out.size()), out.begin());
    return {};
  }

 private:
  Tensor tensor_;
};

}  // namespace

Tensor plus_one(const Tensor& tensor) {
  return {tensor.name, &tensor_type(TypeId::f32), tensor.columns, tensor.rows,
          std::make_shared<PlusOne>(tensor)};
}

Status Tensor::read_rows(Range wanted, std::span<std::byte> out) const {
  const uint64_t width = row_bytes();
  if (interleaved_rows == 0) {
    return source->read_at(offset + wanted.begin * width, out.first(wanted.size() * width));
  }
  const uint64_t first = wanted.begin - wanted.begin % interleaved_rows;
  std::vector<std::byte> runs;
  TRY(resize_buffer(runs, (round_up(wanted.end, interleaved_rows) - first) * width));
  TRY(source->read_at(offset + first * width, runs));
  for (uint64_t row = wanted.begin; row < wanted.end; ++row) {
    std::copy_n(&runs[(interleaved_place(row, interleaved_rows) - first) * width], width,
                &out[(row - wanted.begin) * width]);
  }
  return {};
}

Result<std::vector<float>> Tensor::read_floats(Range wanted) const {
  std::vector<std::byte> stored;
  TRY(resize_buffer(stored, wanted.size() * row_bytes()));
  TRY(read_rows(wanted, stored));
  std::vector<float> values;
  TRY(resize_buffer(values, wanted.size() * columns));
  decode(*type, stored.data(), values);
  return values;
}

}  // namespace plumb
