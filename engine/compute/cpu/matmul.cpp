#include "compute/cpu/matmul.h"

#include <algorithm>

#include "compute/cpu/norms.h"

namespace plumb::cpu {
namespace {

constexpr size_t tile_slots = 2;  // Gate and up.

size_t task_count(const PackedMatrix& matrix) { return divide_up(matrix.rows.size(), task_rows); }

Range rows_of(const PackedMatrix& matrix, size_t task) {
  const uint64_t first = matrix.rows.begin + task * task_rows;
  return {first, std::min(first + task_rows, matrix.rows.end)};
}

void add(const float* from, size_t count, float* to) {
  for (size_t i = 0; i < count; ++i) to[i] += from[i];
}

void copy_tile(const float* tile, Range tokens, Range rows, HostBuffer& out) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    std::copy_n(tile + i * task_rows, rows.size(), out.row(tokens.begin + i) + rows.begin);
  }
}

Range results_of(const Input& input) { return {0, input.tokens.size()}; }

}  // namespace

size_t Matmul::row_bytes(size_t form, size_t columns) {
  if (form == floats) return padded_stride(columns) * sizeof(float);
  if (form == blocks) return columns / ActivationBlock::size * sizeof(ActivationBlock);
  return columns / WideActivationBlock::size * sizeof(WideActivationBlock);
}

Matmul::Form Matmul::form_for(const PackedMatrix& matrix) const {
  const uint64_t block = input_block_of(*matrix.type, precision_);
  if (block == 0) return floats;
  return block == WideActivationBlock::size ? wide_blocks : blocks;
}

Status Matmul::reserve_for(const PackedMatrix& matrix) {
  // Any matrix may be a router, and those take floats.
  for (const Form form : {floats, form_for(matrix)}) {
    operands_[form].widest = std::max(operands_[form].widest, matrix.columns);
  }
  return reserve();
}

Status Matmul::reserve_for(const HostRoutes& routes) {
  most_rows_ = std::max(most_rows_, most_tokens_ * routes.used());
  return reserve();
}

Status Matmul::reserve() {
  for (size_t form = 0; form < form_count; ++form) {
    TRY(operands_[form].memory.reserve(1, most_rows_ * row_bytes(form, operands_[form].widest)));
  }
  TRY(tiles_.reserve(pool_.threads() * tile_slots, most_tokens_ * task_rows * sizeof(float)));
  return kernel_scratch_.reserve(pool_.threads(), matmul_scratch_bytes);
}

void Matmul::prepare(const Input& input, Forms forms, std::span<const HostRoutes::Choice> choices) {
  for (size_t form = 0; form < form_count; ++form) {
    operands_[form].stride = row_bytes(form, host(input.x).columns());
  }
  pool_.run(choices.empty() ? input.tokens.size() : choices.size(), [&](size_t row, size_t) {
    prepare_row(input, forms, choices.empty() ? row : choices[row].token, row);
  });
}

// The norm is (x * weight) / rms. Blocks take 1 / rms into their scales, after rounding.
void Matmul::prepare_row(const Input& input, Forms forms, size_t token, size_t row) {
  const size_t columns = host(input.x).columns();
  const float* x = host(input.x).row(input.tokens.begin + token);
  const float* weight = input.norm_weight != nullptr ? host(*input.norm_weight).row(0) : nullptr;
  const float factor =
      weight != nullptr ? inverse_rms(kernels_, {x, columns}, input.norm_epsilon) : 1;
  const auto place = [&](Form form) -> void* {
    return operands_[form].memory.part<std::byte>() + row * operands_[form].stride;
  };
  if (forms[blocks]) {
    kernels_.quantize(x, weight, factor, columns, static_cast<ActivationBlock*>(place(blocks)));
  }
  if (forms[wide_blocks]) {
    kernels_.quantize_wide(x, weight, factor, columns,
                           static_cast<WideActivationBlock*>(place(wide_blocks)));
  }
  if (!forms[floats]) return;
  auto* out = static_cast<float*>(place(floats));
  for (size_t i = 0; i < columns; ++i)
    out[i] = weight != nullptr ? x[i] * weight[i] * factor : x[i];
  floor_all(kernels_, {out, columns});
}

float* Matmul::multiply(const PackedMatrix& matrix, Form form, Range inputs, size_t task,
                        size_t thread, size_t slot) {
  const Operand& operand = operands_[form];
  const size_t first_panel = task * task_panels;
  const MatmulTask work{.type = matrix.type,
                        .panels = matrix.panels + first_panel * matrix.panel_bytes(),
                        .panel_count = std::min(task_panels, matrix.panel_count() - first_panel),
                        .panel_bytes = matrix.panel_bytes(),
                        .columns = matrix.columns,
                        .input = operand.memory.part<std::byte>() + inputs.begin * operand.stride,
                        .input_stride = operand.stride,
                        .tokens = inputs.size(),
                        .out = tiles_.part<float>(thread * tile_slots + slot),
                        .scratch = kernel_scratch_.part<std::byte>(thread)};
  (form == floats ? matrix.kernels.times_floats : matrix.kernels.times_blocks)(work);
  for (size_t token = 0; !matrix.bias.empty() && token < work.tokens; ++token) {
    add(&matrix.bias[task * task_rows], rows_of(matrix, task).size(), work.out + token * task_rows);
  }
  return work.out;
}

void Matmul::project(std::span<const Projection> projections, const Input& input) {
  Forms forms;
  size_t tasks = 0;
  for (const Projection& projection : projections) {
    forms.set(form_for(packed(projection.matrix)));
    tasks += task_count(packed(projection.matrix));
  }
  prepare(input, forms);
  pool_.run(tasks, [&](size_t task, size_t thread) {
    const Projection* projection = projections.data();
    for (; task >= task_count(packed(projection->matrix)); ++projection) {
      task -= task_count(packed(projection->matrix));
    }
    const PackedMatrix& matrix = packed(projection->matrix);
    const float* tile = multiply(matrix, form_for(matrix), results_of(input), task, thread);
    copy_tile(tile, results_of(input), rows_of(matrix, task), host(projection->out));
  });
}

void Matmul::project_add(Buffer& out, const PackedMatrix& matrix, const Input& input) {
  prepare(input, Forms().set(form_for(matrix)));
  pool_.run(task_count(matrix), [&](size_t task, size_t thread) {
    const float* tile = multiply(matrix, form_for(matrix), results_of(input), task, thread);
    const Range rows = rows_of(matrix, task);
    for (size_t token = 0; token < input.tokens.size(); ++token) {
      add(tile + token * task_rows, rows.size(), host(out).row(token) + rows.begin);
    }
  });
}

void Matmul::glu_task(HostBuffer& out, const PackedMatrix& gate, const PackedMatrix& up,
                      Range inputs, Activation activation, size_t task, size_t thread) {
  float* tile = multiply(gate, form_for(gate), inputs, task, thread, 0);
  const float* ups = multiply(up, form_for(up), inputs, task, thread, 1);
  (activation == Activation::silu ? kernels_.swiglu : kernels_.geglu)(
      tile, ups, inputs.size() * task_rows, tile);
  copy_tile(tile, inputs, rows_of(gate, task), out);
}

void Matmul::glu(Buffer& out, const PackedMatrix& gate, const PackedMatrix& up, const Input& input,
                 Activation activation) {
  prepare(input, Forms().set(form_for(gate)).set(form_for(up)));
  pool_.run(task_count(gate), [&](size_t task, size_t thread) {
    glu_task(host(out), gate, up, results_of(input), activation, task, thread);
  });
}

void Matmul::route(HostRoutes& routes, const PackedMatrix& router, const Input& input) {
  prepare(input, Forms().set(floats));
  pool_.run(task_count(router), [&](size_t task, size_t thread) {
    const float* tile = multiply(router, floats, results_of(input), task, thread);
    copy_tile(tile, results_of(input), rows_of(router, task), routes.scores());
  });
  routes.choose(input.tokens.size(), pool_);
}

void Matmul::expert_glu(Buffer& out, std::span<const Expert> experts, const HostRoutes& routes,
                        const Input& input, Activation activation) {
  Forms forms;
  for (const HostRoutes::Load& load : routes.loads()) {
    const Expert& expert = experts[load.expert];
    forms.set(form_for(packed(*expert.gate))).set(form_for(packed(*expert.up)));
  }
  prepare(input, forms, routes.choices());
  const size_t tasks_each = task_count(packed(*experts.front().gate));
  pool_.run(routes.loads().size() * tasks_each, [&](size_t task, size_t thread) {
    const HostRoutes::Load& load = routes.loads()[task / tasks_each];
    const Expert& expert = experts[load.expert];
    glu_task(host(out), packed(*expert.gate), packed(*expert.up), load.choices, activation,
             task % tasks_each, thread);
  });
}

// A task takes its rows through all the experts, so that they are added in the order of their ids.
void Matmul::expert_project_add(Buffer& out, std::span<const Expert> experts,
                                const HostRoutes& routes, const Buffer& hidden) {
  Forms forms;
  for (const HostRoutes::Load& load : routes.loads()) {
    forms.set(form_for(packed(*experts[load.expert].down)));
  }
  prepare({hidden, {0, routes.choices().size()}}, forms);
  pool_.run(task_count(packed(*experts.front().down)), [&](size_t task, size_t thread) {
    for (const HostRoutes::Load& load : routes.loads()) {
      const PackedMatrix& down = packed(*experts[load.expert].down);
      const Range rows = rows_of(down, task);
      const float* result = multiply(down, form_for(down), load.choices, task, thread);
      for (const auto& choice : routes.choices().subspan(load.choices.begin, load.choices.size())) {
        float* to = host(out).row(choice.token) + rows.begin;
        for (size_t i = 0; i < rows.size(); ++i) to[i] += choice.weight * result[i];
        result += task_rows;
      }
    }
  });
}

}  // namespace plumb::cpu
