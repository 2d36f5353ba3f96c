#include "compute/vulkan/ops/products.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compute/vulkan/ops/hadamard.h"

namespace plumb::vulkan {
namespace {

constexpr size_t most_parts = 3;  // Of few.glsl.

// With more workgroups than these rows make, a dispatch that quantizes the input once is quicker.
constexpr uint64_t most_own_input_rows = 1 << 15;

// Whether one dispatch can multiply both.
bool are_alike(const GpuMatrix& a, const GpuMatrix& b) {
  return a.format == b.format && a.transform == b.transform;
}

}  // namespace

void Products::look_up(const GpuBuffer& out, const GpuMatrix& table, Span ids, uint64_t tokens,
                       float scale) {
  const uint64_t panel_words = table.format.panel_words(table.columns);
  for (const GpuMatrix::Piece& piece : table.pieces) {
    stream_.dispatch({"embedding", {table.name}},
                     {Shader::look_up, table.format.shader_constants()},
                     {{piece.span, tokens * 4 * panel_words}, ids, out.span},
                     {piece.rows.begin, piece.rows.size(), table.runs(), panel_words, out.stride,
                      table.transform != nullptr ? 1.F : scale},
                     {divide_up(table.runs(), group_threads), tokens, 1});
  }
  if (table.transform != nullptr)
    hadamard(stream_, *table.transform, out, out, {0, tokens}, {ids, table.rows, scale});
}

Factors Products::factors_of(const GpuMatrix& matrix, const GpuBuffer& out,
                             uint64_t skipped_columns) {
  Factors factors;
  for (const GpuMatrix::Piece& piece : matrix.pieces) {
    factors.push_back(
        {&matrix, piece.rows.size(), piece.span, &out, piece.rows.begin - skipped_columns});
  }
  return factors;
}

// The routes stay on the device, so every expert is bound and the shader picks.
Factors Products::factors_of(std::span<const GpuMatrix* const> matrices, const GpuBuffer& out,
                             uint64_t first_column) const {
  const auto follows = [&](const Factor& last, const GpuMatrix& next) {
    if (next.pieces.size() != 1 || !are_alike(next, *last.matrix)) return false;
    const Span& span = next.pieces.front().span;
    return span.buffer == last.span.buffer && span.offset == last.span.offset + last.span.bytes &&
           last.span.bytes + span.bytes <= context_.largest_binding();
  };
  Factors factors;
  for (size_t id = 0; id < matrices.size(); ++id) {
    const GpuMatrix& matrix = *matrices[id];
    if (!factors.empty() && follows(factors.back(), matrix)) {
      factors.back().span.bytes += matrix.pieces.front().span.bytes;
      ++factors.back().experts;
      continue;
    }
    for (Factor& factor : factors_of(matrix, out, matrix.rows.begin - first_column)) {
      factor.first_expert = id;
      factors.push_back(factor);
    }
  }
  return factors;
}

// One that covers them all, if one dispatch can multiply them.
std::optional<Span> Products::binding_for(std::span<const Factor> factors) const {
  const Factor& first = factors.front();
  uint64_t begin = UINT64_MAX;
  uint64_t end = 0;
  for (const Factor& each : factors) {
    if (each.span.buffer != first.span.buffer || each.first_expert != first.first_expert ||
        each.experts != first.experts || !are_alike(*each.matrix, *first.matrix)) {
      return std::nullopt;
    }
    begin = std::min(begin, each.span.offset);
    end = std::max(end, each.span.offset + each.span.bytes);
  }
  if (end - begin > context_.largest_binding()) return std::nullopt;
  return Span{first.span.buffer, begin, end - begin};
}

void Products::multiply(std::span<const Factor> factors, const Product& product) {
  const bool can_join = !product.has_many_tokens() && product.ending == Ending::store;
  stream_.writing_disjointly([&] {
    while (!factors.empty()) {
      size_t count = can_join ? std::min(most_parts, factors.size()) : 1;
      while (!binding_for(factors.first(count))) --count;
      dispatch(factors.first(count), product);
      factors = factors.subspan(count);
    }
  });
}

void Products::multiply_gated(const Factors& gates, const Factors& ups, Product product) {
  if (!product.has_many_tokens() && gates.size() == 1 && ups.size() == 1) {
    const Factor both[] = {ups.front(), gates.front()};
    if (binding_for(both)) {
      dispatch(both, product, true);
      return;
    }
  }
  const Ending gating = std::exchange(product.ending, Ending::store);
  multiply(gates, product);
  product.ending = gating;
  multiply(ups, product);
}

// Fits `tiling` to the number of tokens.
Kernel Products::kernel_for(const GpuMatrix& matrix, const Product& product, Tiling& tiling,
                            bool quantizes_input) const {
  const bool is_float = product.in.form_for(matrix) == InputForm::floats;
  Kernel kernel{is_float ? Shader::float_product_few : Shader::block_product_few,
                matrix.format.shader_constants()};
  std::vector<uint32_t> own;
  if (!product.has_many_tokens()) {
    const bool shares_weights = !product.is_routed() && product.tokens > 1;
    tiling.tokens = std::min(tiling.tokens, !shares_weights ? 1U : product.tokens <= 4 ? 4U : 8U);
    if (!is_float) {
      tiling.depth = std::max(1U, tiling.depth / tiling.tokens);
      own = {quantizes_input ? static_cast<uint32_t>(most_own_input_runs) : 0};
    }
  } else if (tiling.on_matrix_units) {
    const MatrixShape shape = context_.forms().matrices.value();
    kernel.shader = Shader::block_product_matrices;
    // Each half of a run has a plane of its own, in the same shared memory.
    if (matrix.format.scaling == Scaling::byte_by_half) tiling.depth /= 2;
    own = {tiling.own_rows, tiling.own_tokens, shape.m, shape.n, shape.k};
  } else {
    kernel.shader = is_float ? Shader::float_product_tiled : Shader::block_product_tiled;
    own = {tiling.own_rows, tiling.own_tokens};
  }
  std::vector<uint32_t>& constants = kernel.constants;
  constants.insert(constants.end(), {tiling.rows, tiling.tokens, tiling.depth, tiling.threads});
  constants.insert(constants.end(), own.begin(), own.end());
  return kernel;
}

void Products::dispatch(std::span<const Factor> factors, const Product& product, bool is_gated) {
  const Factor& first = factors.front();
  const GpuMatrix& matrix = *first.matrix;
  const InputForm form = product.in.form_for(matrix);
  const bool quantizes_input = form != InputForm::floats && product.tokens == 1 &&
                               matrix.runs() <= most_own_input_runs &&
                               matrix.rows.size() <= most_own_input_rows;
  const Operand in = quantizes_input ? product.in.unrounded(matrix) : product.in.prepared(matrix);
  Tiling tiling = tilings_.at({form, product.has_many_tokens()});
  const Kernel kernel = kernel_for(matrix, product, tiling, quantizes_input);

  Binding weights(binding_for(factors).value(), 0);
  uint64_t routing = 0;
  if (product.routes != nullptr) routing = product.in_by_slots ? 2 : 1;
  if (product.heads != 0) routing = 3;
  std::vector<Parameter> parameters = {matrix.runs(),
                                       matrix.format.panel_words(matrix.columns),
                                       product.tokens,
                                       in.first_token,
                                       in.buffer.stride,
                                       static_cast<uint64_t>(product.ending),
                                       routing,
                                       product.experts().count,
                                       first.first_expert,
                                       first.experts,
                                       first.span.bytes / first.experts / 4,
                                       in.norm_weight.bytes != 0 ? 1U : 0U,
                                       in.norm_epsilon,
                                       is_gated ? 1U : 0U,
                                       product.limit};
  Operation operation{product.name};
  Binding outs[most_parts];
  uint64_t row_groups = 0;
  for (size_t i = 0; i < factors.size(); ++i) {
    const Factor& each = factors[i];
    parameters.insert(parameters.end(), {(each.span.offset - weights.span.offset) / 4, each.rows,
                                         each.first_column, each.out->stride});
    weights.used_bytes += each.span.bytes / each.experts * std::min(each.experts, product.slots());
    operation.tensors[i] = each.matrix->name;
    outs[i] = each.out->first_rows(product.slots());
    row_groups += divide_up(each.rows, tiling.rows);
  }
  if (is_gated) row_groups = divide_up(first.rows, tiling.rows / 2);
  const Groups groups =
      product.has_many_tokens()
          ? Groups{divide_up(product.tokens, tiling.tokens), row_groups, first.experts}
          : Groups{row_groups, divide_up(product.slots(), tiling.tokens), 1};
  stream_.dispatch(operation, kernel,
                   {weights, in.buffer.first_rows(product.in.tokens()), outs[0],
                    product.routes != nullptr ? product.routes->used_lists() : Binding(), outs[1],
                    outs[2], in.norm_weight},
                   parameters, groups);
}

}  // namespace plumb::vulkan
