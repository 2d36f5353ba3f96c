#include <fmt/core.h>

#include <memory>

#include "base/strings.h"
#include "compute/cpu/host_buffer.h"
#include "compute/cpu/kernel_sets.h"
#include "perf/micro/cases.h"

namespace plumb::micro {
namespace {

using cpu::ActivationBlock;
using cpu::KernelSet;
using cpu::WideActivationBlock;

static_assert(sizeof(KernelSet) == 19 * sizeof(void (*)()), "give the new kernel a case");

struct MatmulRow {
  const KernelSet* kernels;
  const TensorType* type;
  uint64_t input_block;  // 0 for floats.
  size_t tokens;
};

// Writes one token's input in the form that the kernel takes, and returns its stride.
size_t write_input(const MatmulRow& row, const float* x, std::byte* to) {
  if (row.input_block == 0) {
    std::copy_n(x, model_width, reinterpret_cast<float*>(to));
    return cpu::padded_stride(model_width) * sizeof(float);
  }
  if (row.input_block == ActivationBlock::size) {
    row.kernels->quantize(x, nullptr, 1, model_width, reinterpret_cast<ActivationBlock*>(to));
    return model_width / row.input_block * sizeof(ActivationBlock);
  }
  row.kernels->quantize_wide(x, nullptr, 1, model_width,
                             reinterpret_cast<WideActivationBlock*>(to));
  return model_width / row.input_block * sizeof(WideActivationBlock);
}

// A step is one of the tasks that the engine hands to a thread.
Result<Step> matmul_step(const MatmulRow& row, ColdMemory& memory) {
  struct Buffers {
    Pages input, out, scratch;
  };
  const size_t results = row.tokens * cpu::task_rows;
  const auto buffers = std::make_shared<Buffers>();
  buffers->input =
      TRY(Pages::allocate(row.tokens * cpu::padded_stride(model_width) * sizeof(float)));
  buffers->out = TRY(Pages::allocate(results * sizeof(float)));
  buffers->scratch = TRY(Pages::allocate(cpu::matmul_scratch_bytes));
  cpu::MatmulTask task{.type = row.type,
                       .panel_count = cpu::task_panels,
                       .panel_bytes = cpu::panel_rows * row.type->bytes_for(model_width),
                       .columns = model_width,
                       .input = buffers->input.data(),
                       .tokens = row.tokens,
                       .out = buffers->out.as<float>(),
                       .scratch = buffers->scratch.data()};
  const std::vector<float> x = activations(row.tokens * model_width);
  for (size_t token = 0; token < row.tokens; ++token) {
    task.input_stride = write_input(row, &x[token * model_width],
                                    buffers->input.data() + token * task.input_stride);
  }

  const cpu::MatrixKernels kernels = row.kernels->matrix(static_cast<TypeId>(row.type->id));
  const auto multiply = row.input_block == 0 ? kernels.times_floats : kernels.times_blocks;
  if (multiply == nullptr) return failure(Code::internal_error, "the table lacks this kernel");
  Step step{.bytes = task.panel_count * task.panel_bytes, .from_memory = true};
  (row.input_block == 0 ? step.float_products : step.int8_products) = results * model_width;
  step.run = [buffers, task, multiply, &memory, bytes = step.bytes]() mutable {
    task.panels = memory.next(bytes);
    multiply(task);
    return Status();
  };
  step.check = [buffers, results] { return check_ordinary({buffers->out.as<float>(), results}); };
  return step;
}

void add_matmuls(Cases& cases, const cpu::Isa& isa, const TensorType& type, ColdMemory& memory) {
  for (const Precision precision : {Precision::exact, Precision::fast}) {
    const uint64_t block = input_block_of(type, precision);
    if (precision == Precision::fast && block == 0) continue;
    for (const size_t tokens : {size_t{1}, prompt_tokens}) {
      const MatmulRow row{isa.kernels, &type, block, tokens};
      cases.push_back({fmt::format("matmul/{}/{}/{}/tokens:{}", isa.name, lower_case(type.name),
                                   block == 0 ? "floats" : "blocks", tokens),
                       [row, &memory] { return matmul_step(row, memory); }, isa.name});
    }
  }
}

// The kernels that take a row of activations, which the engine has just written.
struct RowKernel {
  std::string_view name;
  size_t inputs;
  void (*call)(const KernelSet& k, const float* x, const float* y, void* out);
};

constexpr RowKernel row_kernels[] = {
    {"sum_of_squares", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       *static_cast<float*>(out) = k.sum_of_squares(x, model_width);
     }},
    {"quantize", 2,
     [](const KernelSet& k, const float* x, const float* y, void* out) {
       k.quantize(x, y, 1, model_width, static_cast<ActivationBlock*>(out));
     }},
    {"quantize_wide", 2,
     [](const KernelSet& k, const float* x, const float* y, void* out) {
       k.quantize_wide(x, y, 1, model_width, static_cast<WideActivationBlock*>(out));
     }},
    {"swiglu", 2,
     [](const KernelSet& k, const float* x, const float* y, void* out) {
       k.swiglu(x, y, model_width, static_cast<float*>(out));
     }},
    {"geglu", 2,
     [](const KernelSet& k, const float* x, const float* y, void* out) {
       k.geglu(x, y, model_width, static_cast<float*>(out));
     }},
    {"gpt_oss_glu", 2,
     [](const KernelSet& k, const float* x, const float* y, void* out) {
       k.gpt_oss_glu(x, y, model_width, static_cast<float*>(out));
     }},
    {"floor", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       k.floor(x, model_width, static_cast<float*>(out));
     }},
    {"sigmoid_gate", 2,
     [](const KernelSet& k, const float* x, const float* y, void* out) {
       k.sigmoid_gate(x, y, model_width, static_cast<float*>(out));
     }},
    {"narrow", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       k.narrow(x, model_width, static_cast<uint16_t*>(out));
     }},
    {"soft_cap", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       std::copy_n(x, model_width, static_cast<float*>(out));
       k.soft_cap(static_cast<float*>(out), model_width, 30);
     }},
    {"gelu", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       std::copy_n(x, model_width, static_cast<float*>(out));
       k.gelu(static_cast<float*>(out), model_width);
     }},
    {"erf_gelu", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       std::copy_n(x, model_width, static_cast<float*>(out));
       k.erf_gelu(static_cast<float*>(out), model_width);
     }},
    {"layer_norm", 2,
     [](const KernelSet& k, const float* x, const float* y, void* out) {
       k.layer_norm({x, y, y, model_width, 1e-6F, static_cast<float*>(out)});
     }},
    {"merge_span", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       cpu::Softmax whole{0, 1};
       k.merge_span(whole, static_cast<float*>(out), model_width, {1, 1}, x, 1);
     }},
    {"summarize_block", 1,
     [](const KernelSet& k, const float* x, const float*, void* out) {
       constexpr float fractions[] = {0.5F, 0.5F};
       for (size_t i = 0; i < model_width / logit_block_size; ++i) {
         static_cast<BlockSummary*>(out)[i] = k.summarize_block(
             {x + i * logit_block_size, logit_block_size, nullptr, true, 1, fractions, false});
       }
     }},
};

Result<Step> row_step(const RowKernel& kernel, const KernelSet& kernels) {
  constexpr size_t stride = cpu::padded_stride(model_width);
  const auto rows = std::make_shared<Pages>(TRY(Pages::allocate(3 * stride * sizeof(float))));
  std::ranges::copy(activations(2 * stride), rows->as<float>());
  const auto run = [rows, &kernel, &kernels] {
    auto* x = rows->as<float>();
    kernel.call(kernels, x, x + stride, x + 2 * stride);
    return Status();
  };
  return Step{.run = run, .bytes = kernel.inputs * model_width * sizeof(float)};
}

// The sizes of these two are Qwen3.5's.
Result<Step> convolution_step(const KernelSet& kernels) {
  constexpr size_t taps = 4;
  constexpr size_t stride = cpu::padded_stride(model_width);
  // The filter, the history, the row that is convolved, and its input.
  const auto rows = std::make_shared<std::vector<float>>(activations((2 * taps + 1) * stride));
  const auto run = [rows, &kernels] {
    float* x = &(*rows)[(2 * taps - 1) * stride];
    std::copy_n(x + stride, model_width, x);
    kernels.convolve({x, model_width, taps, rows->data(), stride, &(*rows)[taps * stride], stride});
    return Status();
  };
  return Step{.run = run, .bytes = 2 * taps * model_width * sizeof(float)};
}

Result<Step> delta_rule_step(const KernelSet& kernels, size_t tokens) {
  constexpr size_t size = 128;
  struct Work {
    std::vector<float> state, keys, gates, inputs, values;
  };
  const auto work =
      std::make_shared<Work>(Work{std::vector<float>(size * size), activations(tokens * size),
                                  std::vector(tokens, 0.9F), activations(tokens * size)});
  for (float& key : work->keys) key /= size;  // A key longer than 1 makes the state grow.
  Step step{.bytes = size * size * sizeof(float)};
  step.float_products = 4 * tokens * size * size;
  step.run = [work, &kernels, tokens] {
    work->values = work->inputs;
    kernels.delta_rule({work->state.data(), work->state.data(), size, size, tokens,
                        work->keys.data(), work->keys.data(), work->gates.data(),
                        work->gates.data(), work->values.data()});
    return Status();
  };
  step.check = [work] { return check_ordinary(work->values); };
  return step;
}

}  // namespace

void add_kernel_cases(Cases& cases, ColdMemory& memory) {
  for (const cpu::Isa& isa : cpu::usable_isas()) {
    for (const TensorType& type : tensor_types()) {
      if (type.runnable()) add_matmuls(cases, isa, type, memory);
    }
    for (const RowKernel& kernel : row_kernels) {
      cases.push_back({fmt::format("elementwise/{}/{}", isa.name, kernel.name),
                       [&kernel, isa] { return row_step(kernel, *isa.kernels); }, isa.name});
    }
    cases.push_back({fmt::format("recurrent/{}/convolve", isa.name),
                     [isa] { return convolution_step(*isa.kernels); }, isa.name});
    for (const size_t tokens : {1, 12}) {
      cases.push_back({fmt::format("recurrent/{}/delta_rule/tokens:{}", isa.name, tokens),
                       [isa, tokens] { return delta_rule_step(*isa.kernels, tokens); }, isa.name});
    }
  }
}

}  // namespace plumb::micro
