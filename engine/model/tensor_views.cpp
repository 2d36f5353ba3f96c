#include "model/tensor_views.h"

#include <algorithm>
#include <functional>

#include "base/buffer.h"

namespace plumb {
namespace {

class ComputedRows final : public ByteSource {
 public:
  using Compute = std::function<Status(Range rows, std::span<std::byte> out)>;

  ComputedRows(const Tensor& like, Compute compute)
      : name_(like.source->name()),
        rows_(like.rows),
        row_bytes_(like.row_bytes()),
        compute_(std::move(compute)) {}

  std::string name() const override { return name_; }
  uint64_t size() const override { return rows_ * row_bytes_; }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    if (out.empty()) return {};
    const Range rows{offset / row_bytes_, divide_up(offset + out.size(), row_bytes_)};
    std::vector<std::byte> whole;
    TRY(resize_buffer(whole, rows.size() * row_bytes_));
    TRY(compute_(rows, whole));
    std::copy_n(&whole[offset % row_bytes_], out.size(), out.begin());
    return {};
  }

 private:
  std::string name_;
  uint64_t rows_;
  uint64_t row_bytes_;
  Compute compute_;
};

Tensor view_of(const Tensor& tensor, const TensorType& type, ComputedRows::Compute compute) {
  Tensor view{tensor.name, &type, tensor.columns, tensor.rows, tensor.source};
  view.source = std::make_shared<ComputedRows>(view, std::move(compute));
  return view;
}

}  // namespace

Tensor mapped(const Tensor& tensor, float (*change)(float)) {
  return view_of(tensor, tensor_type(TypeId::f32), [=](Range rows, auto out) -> Status {
    std::vector<float> values = TRY(tensor.read_floats(rows));
    std::ranges::transform(values, values.begin(), change);
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
    return {};
  });
}

Tensor with_columns_from(const Tensor& tensor, Transposition columns) {
  if (columns.is_none()) return tensor;
  if (columns.piece % tensor.type->block_elements != 0)
    return with_columns_from(mapped(tensor, [](float value) { return value; }), columns);
  columns.piece = tensor.type->bytes_for(columns.piece);
  return view_of(tensor, *tensor.type, [=](Range rows, auto out) -> Status {
    std::vector<std::byte> stored(out.size());
    TRY(tensor.read_rows(rows, stored));
    for (size_t at = 0; at < out.size(); at += columns.piece)
      std::copy_n(&stored[columns.place(at)], columns.piece, &out[at]);
    return {};
  });
}

}  // namespace plumb
