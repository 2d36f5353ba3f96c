#include "compute/cpu/matmul.h"

#include <algorithm>
#include <cmath>

namespace plumb::cpu {
namespace {

constexpr size_t tile_slots = 2;  // Gate and up.

size_t task_count(const PackedMatrix& matrix) { return divide_up(matrix.rows.size(), task_rows); }

Range rows_of(const PackedMatrix& matrix, size_t task) {
  const uint64_t first = matrix.rows.begin + task * task_rows;
  return {first, std::min(first + task_rows, matrix.rows.end)};
}

size_t block_row_bytes(size_t columns) {
  return columns / ActivationBlock::size * sizeof(ActivationBlock);
}

void add(const float* from, size_t count, float* to) {
  for (size_t i = 0; i < count; ++i) to[i] += from[i];
}

void copy_tile(const float* tile, size_t tokens, Range rows, HostBuffer& out) {
  for (size_t token = 0; token < tokens; ++token) {
    std::copy_n(tile + token * task_rows, rows.size(), out.row(token) + rows.begin);
  }
}

}  // namespace

Status Matmul::reserve_for(const PackedMatrix& matrix) {
  TRY(tiles_.reserve(pool_.threads() * tile_slots, most_tokens_ * task_rows * sizeof(float)));
  TRY(kernel_scratch_.reserve(pool_.threads(), matmul_scratch_bytes));
  if (wants_blocks(matrix)) {
    return quantized_.reserve(1, most_tokens_ * block_row_bytes(matrix.columns));
  }
  return normed_.reserve(1, most_tokens_ * padded_stride(matrix.columns) * sizeof(float));
}

bool Matmul::wants_blocks(const PackedMatrix& matrix) const {
  return precision_ == Precision::fast && matrix.type->quantized();
}

void Matmul::add_form(Forms& forms, const PackedMatrix& matrix) const {
  (wants_blocks(matrix) ? forms.blocks : forms.floats) = true;
}

void Matmul::prepare(const Input& input, Forms forms) {
  const HostBuffer& x = host(input.x);
  tokens_ = input.tokens.size();
  blocks_ = {quantized_.part<std::byte>(), block_row_bytes(x.columns())};
  floats_ = {normed_.part<std::byte>(), x.stride() * sizeof(float)};
  if (input.norm_weight == nullptr) {
    floats_.data = reinterpret_cast<const std::byte*>(x.row(input.tokens.begin));
    forms.floats = false;
    if (!forms.blocks) return;
  }
  pool_.run(tokens_, [&](size_t token, size_t) { prepare_token(input, forms, token); });
}

// The norm is (x * weight) / rms. Blocks take 1 / rms into their scales, after rounding.
void Matmul::prepare_token(const Input& input, Forms forms, size_t token) {
  const HostBuffer& buffer = host(input.x);
  const size_t columns = buffer.columns();
  const float* x = buffer.row(input.tokens.begin + token);
  const float* weight = nullptr;
  float factor = 1;
  if (input.norm_weight != nullptr) {
    weight = host(*input.norm_weight).row(0);
    const float squares = kernels_.sum_of_squares(x, round_up(columns, ActivationBlock::size));
    // An overflow must not pass for a norm of zero.
    factor = std::isinf(squares)
                 ? NAN
                 : 1 / std::sqrt(squares / static_cast<float>(columns) + input.norm_epsilon);
  }
  if (forms.blocks) {
    auto* out = quantized_.part<ActivationBlock>() + token * (columns / ActivationBlock::size);
    kernels_.quantize(x, weight, factor, columns, out);
  }
  if (forms.floats) {
    float* out = normed_.part<float>() + token * buffer.stride();
    for (size_t i = 0; i < columns; ++i) out[i] = x[i] * weight[i] * factor;
  }
}

float* Matmul::multiply(const PackedMatrix& matrix, size_t task, size_t thread, size_t slot) {
  const bool blocks = wants_blocks(matrix);
  const Operand& operand = blocks ? blocks_ : floats_;
  const size_t first_panel = task * task_panels;
  const MatmulTask work{.type = matrix.type,
                        .panels = matrix.panels.data() + first_panel * matrix.panel_bytes(),
                        .panel_count = std::min(task_panels, matrix.panel_count() - first_panel),
                        .panel_bytes = matrix.panel_bytes(),
                        .columns = matrix.columns,
                        .input = operand.data,
                        .input_stride = operand.stride,
                        .tokens = tokens_,
                        .out = tiles_.part<float>(thread * tile_slots + slot),
                        .scratch = kernel_scratch_.part<std::byte>(thread)};
  (blocks ? matrix.kernels.times_blocks : matrix.kernels.times_floats)(work);
  if (!matrix.bias.empty()) {
    for (size_t token = 0; token < tokens_; ++token) {
      add(&matrix.bias[task * task_rows], rows_of(matrix, task).size(),
          work.out + token * task_rows);
    }
  }
  return work.out;
}

void Matmul::project(std::span<const Projection> projections, const Input& input) {
  Forms forms;
  size_t tasks = 0;
  for (const Projection& projection : projections) {
    add_form(forms, packed(projection.matrix));
    tasks += task_count(packed(projection.matrix));
  }
  prepare(input, forms);
  pool_.run(tasks, [&](size_t task, size_t thread) {
    const Projection* projection = projections.data();
    for (; task >= task_count(packed(projection->matrix)); ++projection) {
      task -= task_count(packed(projection->matrix));
    }
    const PackedMatrix& matrix = packed(projection->matrix);
    copy_tile(multiply(matrix, task, thread, 0), tokens_, rows_of(matrix, task),
              host(projection->out));
  });
}

void Matmul::project_add(Buffer& out, const PackedMatrix& matrix, const Input& input) {
  Forms forms;
  add_form(forms, matrix);
  prepare(input, forms);
  pool_.run(task_count(matrix), [&](size_t task, size_t thread) {
    const float* tile = multiply(matrix, task, thread, 0);
    const Range rows = rows_of(matrix, task);
    for (size_t token = 0; token < tokens_; ++token) {
      add(tile + token * task_rows, rows.size(), host(out).row(token) + rows.begin);
    }
  });
}

void Matmul::swiglu(Buffer& out, const PackedMatrix& gate, const PackedMatrix& up,
                    const Input& input) {
  Forms forms;
  add_form(forms, gate);
  add_form(forms, up);
  prepare(input, forms);
  pool_.run(task_count(gate), [&](size_t task, size_t thread) {
    float* tile = multiply(gate, task, thread, 0);
    kernels_.swiglu(tile, multiply(up, task, thread, 1), tokens_ * task_rows, tile);
    copy_tile(tile, tokens_, rows_of(gate, task), host(out));
  });
}

}  // namespace plumb::cpu
