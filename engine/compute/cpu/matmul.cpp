#include "compute/cpu/matmul.h"

#include <algorithm>

#include "compute/cpu/norms.h"

namespace plumb::cpu {
namespace {

constexpr size_t tile_slots = 2;  // Gate and up.

const std::byte* end_of(const PackedMatrix& matrix) {
  const PackedMatrix::Part& own = matrix.parts.front();  // On the calling thread's node.
  return own.data + own.panels.size() * matrix.panel_bytes();
}

Range rows_of(const PackedMatrix& matrix, Range panels) {
  return {matrix.rows.begin + panels.begin * panel_rows,
          std::min(matrix.rows.begin + panels.end * panel_rows, matrix.rows.end)};
}

void add(const float* from, size_t count, float* to) {
  for (size_t i = 0; i < count; ++i) to[i] += from[i];
}

// Calls put(from, count, to) for each token. Their rows are too far apart for the hardware to
// fetch.
template <class Put>
void put_tile(const float* tile, Range tokens, Range rows, HostBuffer& out, Put put) {
  constexpr size_t ahead = 12;
  for (size_t token = tokens.begin; token < tokens.end; ++token, tile += task_rows) {
    for (size_t i = 0; token + ahead < tokens.end && i < rows.size(); i += 16)
      __builtin_prefetch(out.row(token + ahead) + rows.begin + i, 1);
    put(tile, rows.size(), out.row(token) + rows.begin);
  }
}

void copy_tile(const float* tile, Range tokens, Range rows, HostBuffer& out) {
  put_tile(tile, tokens, rows, out,
           [](const float* from, size_t count, float* to) { std::copy_n(from, count, to); });
}

// definition::scaled of each sum. A quantized matrix has one scale for a row.
void scale_sums(const KernelSet& kernels, const MatmulTask& task) {
  const size_t rows = task.panel_count * panel_rows;
  for (size_t token = 0; token < task.tokens; ++token) {
    float* sums = task.out + token * task_rows;
    for (size_t row = 0; row < rows; ++row) sums[row] *= task.scales[row];
    kernels.floor(sums, rows, sums);
  }
}

Range results_of(const Input& input) { return {0, input.tokens.size()}; }

}  // namespace

size_t Matmul::tasks_of(const PackedMatrix& matrix, size_t tokens) {
  tasks_.clear();
  tasks_.add(matrix);
  return tasks_.cut(tokens);
}

// Calls work(tokens, task, thread). A long input, as of an image, goes through all tasks a part at
// a time, so that it stays in the cache.
template <class Work>
void Matmul::run_by_parts(const Input& input, size_t tasks, const Work& work) {
  constexpr size_t most_tokens = 512;
  const size_t tokens = input.tokens.size();
  const size_t parts = divide_up(tokens, most_tokens);
  const size_t each = parts <= 1 ? tokens : divide_up(tokens, parts);
  pool_.run(parts * tasks, [&](size_t index, size_t thread) {
    const size_t first = index / tasks * each;
    if (first < tokens)
      work(Range{first, std::min(first + each, tokens)}, tasks_[index % tasks], thread);
  });
}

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

size_t Matmul::operand_for(const PackedMatrix& matrix) const {
  return size_t{form_for(matrix)} + (matrix.transform ? size_t{form_count} : 0);
}

Matmul::Forms Matmul::with(Forms forms, const Matrix* matrix) const {
  if (matrix == nullptr) return forms;
  forms.operands.set(operand_for(packed(*matrix)));
  if (packed(*matrix).transform) forms.transform = packed(*matrix).transform.get();
  return forms;
}

Status Matmul::reserve_for(const PackedMatrix& matrix) {
  // Any matrix may be a router, and those take floats.
  for (const size_t operand : {size_t{floats}, operand_for(matrix)}) {
    operands_[operand].widest = std::max(operands_[operand].widest, matrix.columns);
  }
  if (matrix.transform)
    TRY(transform_rows_.reserve(2 * pool_.threads(), row_bytes(floats, matrix.columns)));
  return reserve();
}

Status Matmul::reserve_for(const HostRoutes& routes) {
  most_rows_ = std::max(most_rows_, most_tokens_ * routes.used());
  return reserve();
}

Status Matmul::reserve_for_heads(size_t columns) {
  return head_inputs_.reserve(pool_.threads(), most_tokens_ * row_bytes(floats, columns));
}

Status Matmul::reserve() {
  for (size_t i = 0; i < operand_count; ++i) {
    if (i >= form_count && operands_[i].widest == 0) continue;
    TRY(operands_[i].memory.reserve(1,
                                    most_rows_ * row_bytes(i % form_count, operands_[i].widest)));
  }
  TRY(tiles_.reserve(pool_.threads() * tile_slots, most_tokens_ * task_rows * sizeof(float)));
  return kernel_scratch_.reserve(pool_.threads(), matmul_scratch_bytes);
}

void Matmul::prepare(const Input& input, Forms forms, std::span<const HostRoutes::Choice> choices) {
  for (size_t i = 0; i < operand_count; ++i) {
    operands_[i].stride = row_bytes(i % form_count, host(input.x).columns());
  }
  pool_.run(choices.empty() ? input.tokens.size() : choices.size(), [&](size_t row, size_t thread) {
    prepare_row(input, forms, choices.empty() ? row : choices[row].token, row, thread);
  });
}

void Matmul::prepare_row(const Input& input, Forms forms, size_t token, size_t row, size_t thread) {
  const size_t columns = host(input.x).columns();
  const std::span x(host(input.x).row(input.tokens.begin + token), columns);
  const float* weight = input.norm_weight != nullptr ? host(*input.norm_weight).row(0) : nullptr;
  const float factor =
      weight != nullptr ? inverse_rms(kernels_, x, input.norm_epsilon) : input.factor_of(token);
  std::span<float> transformed;
  if (forms.transform != nullptr) {
    encode(x, weight, factor, floats, transform_rows_.part<std::byte>(2 * thread));
    transformed = {transform_rows_.part<float>(2 * thread + 1), columns};
    forms.transform->apply({transform_rows_.part<float>(2 * thread), columns}, transformed);
  }
  for (size_t i = 0; i < operand_count; ++i) {
    if (!forms.operands[i]) continue;
    const auto form = static_cast<Form>(i % form_count);
    std::byte* out = operands_[i].memory.part<std::byte>() + row * operands_[i].stride;
    if (i < form_count) {
      encode(x, weight, factor, form, out);
    } else {
      encode(transformed, nullptr, 1, form, out);
    }
  }
}

// The norm is (x * weight) / rms. Blocks take 1 / rms into their scales, after rounding.
void Matmul::encode(std::span<const float> x, const float* weight, float factor, Form form,
                    std::byte* out) const {
  if (form == blocks) {
    kernels_.quantize(x.data(), weight, factor, x.size(), reinterpret_cast<ActivationBlock*>(out));
  } else if (form == wide_blocks) {
    kernels_.quantize_wide(x.data(), weight, factor, x.size(),
                           reinterpret_cast<WideActivationBlock*>(out));
  } else {
    auto* values = reinterpret_cast<float*>(out);
    if (weight == nullptr && x.size() % 16 == 0) {
      kernels_.floor(x.data(), x.size(), values);
      return;
    }
    for (size_t i = 0; i < x.size(); ++i)
      values[i] = weight != nullptr ? x[i] * weight[i] * factor : x[i];
    floor_all(kernels_, {values, x.size()});
  }
}

Matmul::Rows Matmul::prepared(size_t operand, Range inputs) const {
  const Operand& own = operands_[operand];
  return {own.memory.part<std::byte>() + inputs.begin * own.stride, own.stride,
          static_cast<size_t>(inputs.size())};
}

float* Matmul::multiply(const PackedMatrix& matrix, Range inputs, Range panels, size_t thread,
                        size_t slot) {
  return multiply(matrix, form_for(matrix), prepared(operand_for(matrix), inputs), panels, thread,
                  slot);
}

float* Matmul::multiply(const PackedMatrix& matrix, Form form, Rows inputs, Range panels,
                        size_t thread, size_t slot) {
  const MatmulTask work{.type = matrix.type,
                        .panels = matrix.panel(panels.begin),
                        .panel_count = static_cast<size_t>(panels.size()),
                        .panel_bytes = matrix.panel_bytes(),
                        .columns = matrix.columns,
                        .input = inputs.first,
                        .input_stride = inputs.stride,
                        .tokens = inputs.count,
                        .out = tiles_.part<float>(thread * tile_slots + slot),
                        .scratch = kernel_scratch_.part<std::byte>(thread),
                        .scales = matrix.scales_of(panels.begin),
                        .scale_columns = matrix.scale_columns};
  (form == floats ? matrix.kernels.times_floats : matrix.kernels.times_blocks)(work);
  if (form != floats && work.scales != nullptr) scale_sums(kernels_, work);
  for (size_t token = 0; !matrix.bias.empty() && token < work.tokens; ++token) {
    add(&matrix.bias[panels.begin * panel_rows], rows_of(matrix, panels).size(),
        work.out + token * task_rows);
  }
  return work.out;
}

void Matmul::project(std::span<const Projection> projections, const Input& input) {
  Forms forms;
  tasks_.clear();
  for (const Projection& projection : projections) {
    forms = with(forms, &projection.matrix);
    tasks_.add(packed(projection.matrix));
    end_of_last_matrix_ = end_of(packed(projection.matrix));
  }
  prepare(input, forms);
  const size_t tasks = tasks_.cut(input.tokens.size());
  run_by_parts(input, tasks, [&](Range tokens, PanelTasks::Task task, size_t thread) {
    const Projection& projection = projections[task.matrix];
    const PackedMatrix& matrix = packed(projection.matrix);
    const float* tile = multiply(matrix, tokens, task.panels, thread);
    copy_tile(tile, tokens, rows_of(matrix, task.panels), host(projection.out));
  });
}

void Matmul::project_add(Buffer& out, const PackedMatrix& matrix, const Input& input) {
  prepare(input, with({}, &matrix));
  end_of_last_matrix_ = end_of(matrix);
  const size_t tasks = tasks_of(matrix, input.tokens.size());
  run_by_parts(input, tasks, [&](Range tokens, PanelTasks::Task task, size_t thread) {
    const float* tile = multiply(matrix, tokens, task.panels, thread);
    put_tile(tile, tokens, rows_of(matrix, task.panels), host(out), add);
  });
}

void Matmul::project_heads(const HeadMapping& mapping,
                           std::span<const std::unique_ptr<Matrix>> matrices) {
  pool_.run(matrices.size(), [&](size_t index, size_t thread) {
    const PackedMatrix& matrix = packed(*matrices[index]);
    const uint64_t head = mapping.heads.begin + index;
    const Form form = form_for(matrix);
    auto* input = head_inputs_.part<std::byte>(thread);
    const Rows inputs{input, row_bytes(form, matrix.columns), static_cast<size_t>(mapping.tokens)};
    for (size_t token = 0; token < inputs.count; ++token) {
      encode({host(mapping.x).row(token) + mapping.from.of(head), matrix.columns}, nullptr, 1, form,
             input + token * inputs.stride);
    }
    for (const PackedMatrix::Part& part : matrix.parts) {
      for (uint64_t at = part.panels.begin; at < part.panels.end; at += task_panels) {
        const Range panels{at, std::min(at + task_panels, part.panels.end)};
        const uint64_t first = mapping.to.of(head) + at * panel_rows;
        copy_tile(multiply(matrix, form, inputs, panels, thread), {0, inputs.count},
                  {first, first + rows_of(matrix, panels).size()}, host(mapping.out));
      }
    }
  });
}

void Matmul::glu_task(HostBuffer& out, const Matrix* gate, const Matrix& up, Range inputs,
                      Gating gating, Range panels, size_t thread) {
  float* gates = gate != nullptr ? multiply(packed(*gate), inputs, panels, thread, 1) : nullptr;
  float* tile = multiply(packed(up), inputs, panels, thread);
  const size_t count = inputs.size() * task_rows;
  if (gating.limit != 0 && gates != nullptr)
    definition::clamp_glu({gates, count}, tile, gating.limit);
  switch (gating.activation) {
    case Activation::silu: kernels_.swiglu(gates, tile, count, tile); break;
    case Activation::gelu: kernels_.geglu(gates, tile, count, tile); break;
    case Activation::gpt_oss: kernels_.gpt_oss_glu(gates, tile, count, tile); break;
    case Activation::relu_squared: definition::relu_squared({tile, count}); break;
    case Activation::plain_gelu: kernels_.gelu(tile, count); break;
    case Activation::plain_erf_gelu: kernels_.erf_gelu(tile, count); break;
  }
  copy_tile(tile, inputs, rows_of(packed(up), panels), out);
}

void Matmul::glu(Buffer& out, const Matrix* gate, const Matrix& up, const Input& input,
                 Gating gating) {
  prepare(input, with(with({}, gate), &up));
  end_of_last_matrix_ = end_of(packed(up));
  const size_t tasks = tasks_of(packed(up), input.tokens.size());
  run_by_parts(input, tasks, [&](Range tokens, PanelTasks::Task task, size_t thread) {
    glu_task(host(out), gate, up, tokens, gating, task.panels, thread);
  });
}

void Matmul::route(HostRoutes& routes, const Router& router, const Input& input) {
  const PackedMatrix& matrix = packed(router.matrix);
  prepare(input, {std::bitset<operand_count>().set(floats)});
  pool_.run(tasks_of(matrix, input.tokens.size()), [&](size_t task, size_t thread) {
    const Range panels = tasks_[task].panels;
    const float* tile =
        multiply(matrix, floats, prepared(floats, results_of(input)), panels, thread);
    copy_tile(tile, results_of(input), rows_of(matrix, panels), routes.scores());
  });
  routes.choose(router, input.tokens.size(), pool_);
}

void Matmul::expert_glu(Buffer& out, std::span<const Expert> experts, const HostRoutes& routes,
                        const Input& input, Gating gating) {
  Forms forms;
  for (const HostRoutes::Load& load : routes.loads())
    forms = with(with(forms, experts[load.expert].gate.get()), experts[load.expert].up.get());
  prepare(input, forms, routes.choices());
  tasks_.clear();
  for (const HostRoutes::Load& load : routes.loads()) tasks_.add(packed(*experts[load.expert].up));
  pool_.run(tasks_.cut(input.tokens.size()), [&](size_t index, size_t thread) {
    const PanelTasks::Task task = tasks_[index];
    const HostRoutes::Load& load = routes.loads()[task.matrix];
    const Expert& expert = experts[load.expert];
    glu_task(host(out), expert.gate.get(), *expert.up, load.choices, gating, task.panels, thread);
  });
}

// A task takes its rows through all the experts, so that they are added in the order of their ids.
void Matmul::expert_project(Buffer& out, std::span<const Expert> experts, const HostRoutes& routes,
                            const Buffer& hidden, bool adds) {
  Forms forms;
  for (const HostRoutes::Load& load : routes.loads()) {
    forms = with(forms, experts[load.expert].down.get());
  }
  prepare({hidden, {0, routes.choices().size()}}, forms);
  const PackedMatrix& first = packed(*experts.front().down);
  const size_t tokens = routes.choices().size() / routes.used();
  pool_.run(tasks_of(first, tokens), [&](size_t task, size_t thread) {
    const Range panels = tasks_[task].panels;
    const Range rows = rows_of(first, panels);
    for (size_t token = 0; !adds && token < tokens; ++token)
      std::fill_n(host(out).row(token) + rows.begin, rows.size(), 0.F);
    for (const HostRoutes::Load& load : routes.loads()) {
      const float* result =
          multiply(packed(*experts[load.expert].down), load.choices, panels, thread);
      for (const auto& choice : routes.choices().subspan(load.choices.begin, load.choices.size())) {
        float* to = host(out).row(choice.token) + rows.begin;
        for (size_t i = 0; i < rows.size(); ++i) to[i] += choice.weight * result[i];
        result += task_rows;
      }
    }
  });
}

}  // namespace plumb::cpu
