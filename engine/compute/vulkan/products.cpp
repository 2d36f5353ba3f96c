#include "compute/vulkan/products.h"

#include <algorithm>

#include "compute/weight_floor.h"
#include "platform/process.h"

namespace plumb::vulkan {
namespace {

// These change the speed alone.
struct Tiling {
  uint32_t rows;
  uint32_t tokens;
  uint32_t own_rows;  // Of a thread.
  uint32_t own_tokens;

  uint32_t threads() const { return rows / own_rows * tokens / own_tokens; }
};
// Integer products take three registers for each sum, and an emulated fma much code.
constexpr Tiling small_tiling = {64, 32, 4, 4};
constexpr Tiling large_tiling = {64, 64, 8, 4};
constexpr uint64_t fewest_tiled_tokens = 8;
constexpr uint32_t float_rows_in_a_group = 32;  // Of float_product_one.comp.

}  // namespace

Result<std::unique_ptr<GpuMatrix>> Products::load(const Tensor& weights, const Tensor* bias,
                                                  Range rows) {
  constexpr uint64_t most_panels = 1 << 15;  // That one dispatch can start.
  auto matrix = std::make_unique<GpuMatrix>();
  matrix->name = *names_.insert(weights.name).first;
  matrix->format = WeightFormat::of(*weights.type);
  matrix->columns = weights.columns;
  matrix->rows = rows;
  std::vector<float> biases(rows.size());
  if (bias != nullptr) biases = TRY(bias->read_floats(rows));
  floor_weights(tensor_type(TypeId::f32), std::as_writable_bytes(std::span(biases)));
  const uint64_t panel_bytes = 4 * matrix->format.panel_words(weights.columns);
  const uint64_t most_rows =
      panel_rows * std::clamp<uint64_t>(context_.largest_binding() / panel_bytes, 1, most_panels);
  for (uint64_t first = rows.begin; first < rows.end; first += most_rows) {
    const Range own{first, std::min(rows.end, first + most_rows)};
    const Span span = TRY(arena_.take(divide_up(own.size(), panel_rows) * panel_bytes));
    matrix->pieces.push_back({span, own});
    TRY(fill(matrix->pieces.back(), *matrix, weights, biases));
  }
  return matrix;
}

Status Products::fill(const GpuMatrix::Piece& piece, const GpuMatrix& matrix, const Tensor& weights,
                      std::span<const float> biases) {
  constexpr uint64_t words_at_once = 1 << 20;
  const uint64_t panel_words = matrix.format.panel_words(matrix.columns);
  const uint64_t rows_at_once = panel_rows * std::max<uint64_t>(1, words_at_once / panel_words);
  std::vector<std::byte> stored;
  std::vector<uint32_t> packed;
  for (uint64_t first = piece.rows.begin; first < piece.rows.end; first += rows_at_once) {
    TRY(check_interrupt());
    const Range rows{first, std::min(piece.rows.end, first + rows_at_once)};
    const uint64_t panels = divide_up(rows.size(), panel_rows);
    stored.resize(rows.size() * weights.row_bytes());
    TRY(weights.read_rows(rows, stored));
    floor_weights(*weights.type, stored);
    packed.assign(panels * panel_words, 0);
    pool_.run(panels, [&](size_t panel, size_t) {
      const uint64_t row = panel * panel_rows;
      matrix.format.pack_panel(
          &stored[row * weights.row_bytes()],
          biases.subspan(first - matrix.rows.begin + row, std::min(panel_rows, rows.size() - row)),
          matrix.columns, std::span(packed).subspan(panel * panel_words, panel_words));
    });
    stream_.upload(
        {piece.span, (first - piece.rows.begin) / panel_rows * panel_words, packed.size()}, packed);
    TRY(stream_.health());
  }
  return {};
}

void Products::multiply(const GpuMatrix& matrix, const Product& product) {
  stream_.side_by_side([&] {
    for (const GpuMatrix::Piece& piece : matrix.pieces) {
      dispatch({matrix, piece.rows, piece.span}, product);
    }
  });
}

// The routes stay on the device, so every expert is bound and the shader picks.
void Products::multiply(std::span<const Expert> experts, std::unique_ptr<Matrix> Expert::* role,
                        const Product& product) {
  const auto matrix_of = [&](size_t id) -> const GpuMatrix& {
    return on_gpu(*(experts[id].*role));
  };
  stream_.side_by_side([&] {
    for (size_t id = 0; id < experts.size();) {
      const GpuMatrix& matrix = matrix_of(id);
      size_t bound_together = 1;
      for (const GpuMatrix::Piece& piece : matrix.pieces) {
        Bound bound{matrix, piece.rows, piece.span, id};
        while (id + bound.experts < experts.size() &&
               extend(bound, matrix_of(id + bound.experts))) {
        }
        dispatch(bound, product);
        bound_together = bound.experts;
      }
      id += bound_together;
    }
  });
}

bool Products::extend(Bound& bound, const GpuMatrix& next) const {
  if (bound.matrix.pieces.size() != 1 || next.format.type != bound.matrix.format.type) return false;
  const Span& span = next.pieces.front().span;
  if (span.buffer != bound.span.buffer || span.offset != bound.span.offset + bound.span.bytes ||
      bound.span.bytes + span.bytes > context_.largest_binding()) {
    return false;
  }
  bound.span.bytes += span.bytes;
  ++bound.experts;
  return true;
}

void Products::dispatch(const Bound& bound, const Product& product) {
  const GpuMatrix& matrix = bound.matrix;
  const Operands::Operand& in = product.in.of(matrix);
  const Experts experts = product.routes != nullptr ? product.routes->experts : Experts{1, 1};
  const uint64_t tokens = product.tokens;
  const uint64_t slots = tokens * experts.used;
  Kernel kernel{Shader::float_product_one, matrix.format.shader_constants()};
  Groups groups = {divide_up(bound.rows.size(), float_rows_in_a_group), slots, 1};
  if (slots >= fewest_tiled_tokens * experts.count) {
    const bool is_large = !in.is_quantized && context_.forms().fma == Fma::native;
    const Tiling& tiling = is_large ? large_tiling : small_tiling;
    kernel.shader = in.is_quantized ? Shader::block_product_tiled : Shader::float_product_tiled;
    kernel.constants.insert(kernel.constants.end(), {tiling.rows, tiling.tokens, tiling.own_rows,
                                                     tiling.own_tokens, tiling.threads()});
    groups = {divide_up(tokens, tiling.tokens), divide_up(bound.rows.size(), tiling.rows),
              bound.experts};
  } else if (in.is_quantized) {
    // A GPU needs many workgroups, and software loads that are the same for all threads.
    const uint32_t rows = context_.info().kind == GpuKind::software ? 128 : panel_rows;
    kernel.shader = Shader::block_product_one;
    kernel.constants.push_back(rows);
    groups[0] = divide_up(bound.rows.size(), rows);
  }
  uint64_t routing = 0;
  if (product.routes != nullptr) routing = product.in_by_slots ? 2 : 1;
  stream_.dispatch(
      {product.name, matrix.name}, kernel,
      {bound.span, in.buffer->span, product.out.span,
       product.routes != nullptr ? product.routes->lists : Span()},
      {bound.rows.size(), matrix.runs(), matrix.format.panel_words(matrix.columns), tokens,
       in.first_token, in.buffer->stride,
       bound.rows.begin - (product.from_column_zero ? matrix.rows.begin : 0), product.out.stride,
       static_cast<uint64_t>(product.ending), routing, experts.count, bound.first_expert,
       bound.experts, bound.span.bytes / bound.experts / 4},
      groups);
}

}  // namespace plumb::vulkan
