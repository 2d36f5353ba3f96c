#include "compute/vulkan/ops/tilings.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb::vulkan {
namespace {

// A GPU needs many workgroups, so threads share a row. Software is fastest with a thread for each.
std::vector<Tiling> for_few_tokens(InputForm form, bool is_software) {
  const bool is_float = form == InputForm::floats;
  std::vector<Tiling> all =
      is_float ? std::vector<Tiling>{{64, 16, 8, 8}, {128, 16, 8, 8}, {128, 32, 8, 8}}
               : std::vector<Tiling>{{128, 16, 8, 4},
                                     {256, 32, 8, 4},
                                     {128, 32, 8, 4},
                                     {256, 16, 8, 2},
                                     {256, 64, 8, 8}};
  all.insert(is_software ? all.begin() : all.end(),
             is_float ? Tiling{32, 32, 1, 1} : Tiling{128, 128, 4, 1});
  return all;
}

Tiling in_registers(uint32_t rows, uint32_t tokens, uint32_t depth, uint32_t own_rows) {
  constexpr uint32_t own_tokens = 4;
  return {rows / own_rows * tokens / own_tokens, rows, tokens, depth, own_rows, own_tokens};
}

// Integer products take three registers for each sum, and an emulated fma much code.
std::vector<Tiling> for_many_tokens(InputForm form, const PhysicalGpu& gpu, const Forms& forms) {
  const Tiling small = in_registers(64, 32, 1, 4);
  if (form == InputForm::floats) {
    if (forms.fma != Fma::native) return {small, in_registers(64, 64, 1, 4)};
    return {in_registers(64, 64, 1, 8), in_registers(128, 64, 1, 8), in_registers(64, 64, 1, 4),
            small};
  }
  std::vector<Tiling> all = {in_registers(64, 32, 2, 4)};
  if (const std::optional<MatrixShape>& shape = forms.matrices) {
    // Two subgroups go across the tokens, and two or four across the rows.
    const auto add = [&](uint32_t row_groups, uint32_t own_rows, uint32_t own_tokens) {
      all.push_back({2 * row_groups * gpu.info.subgroup_size, row_groups * own_rows * shape->m,
                     2 * own_tokens * shape->n, form == InputForm::blocks ? 4U : 2U, own_rows,
                     own_tokens, true});
    };
    add(2, 2, 2);
    add(4, 1, 2);
    if (form == InputForm::blocks) add(4, 2, 2);
  }
  all.push_back(in_registers(64, 64, 4, 4));
  all.push_back(in_registers(128, 64, 2, 8));
  all.insert(gpu.info.kind == GpuKind::software ? all.begin() : all.end(), small);
  return all;
}

// The most that the shaders' arrays take, whatever the tensor type and the number of tokens.
uint64_t shared_bytes(Workload workload, const Tiling& tiling) {
  const uint64_t threads = tiling.threads;
  const uint64_t rows = tiling.rows;
  const uint64_t tokens = tiling.tokens;
  const uint64_t depth = tiling.depth;
  const bool is_float = workload.form == InputForm::floats;
  const bool is_wide = workload.form == InputForm::wide_blocks;
  if (tiling.on_matrix_units) {
    const uint64_t stride = 8 * depth + 4;
    return 4 * (std::max((is_wide ? 3 : 1) * stride, tokens) * rows + tokens * stride +
                2 * depth * (rows + tokens));
  }
  if (workload.has_many_tokens)
    return is_float ? 128 * (rows + tokens) : depth * (64 * rows + 48 * tokens);
  const uint64_t sharing = threads == rows ? 0 : threads;
  const uint64_t always = 4 * rows * tokens + 8 * threads + 256;
  if (is_float) return always + 128 * sharing + 128 * sharing / rows * tokens;
  const uint64_t terms = sharing * (is_wide ? 8 : 16);
  return always +
         std::max(terms * (is_wide ? 1 : depth) + 48 * most_own_input_runs, terms * tokens);
}

}  // namespace

InputForm input_form_of(const TensorType& type, Precision precision) {
  const uint64_t block = input_block_of(type, precision);
  if (block == 0) return InputForm::floats;
  return block == 32 ? InputForm::blocks : InputForm::wide_blocks;
}

std::string Workload::name() const {
  constexpr std::string_view forms[] = {"floats", "blocks of 32", "blocks of 256"};
  return fmt::format("{} tokens in {}", has_many_tokens ? "many" : "few",
                     forms[static_cast<size_t>(form)]);
}

std::vector<Workload> all_workloads() {
  std::vector<Workload> all;
  for (const InputForm form : {InputForm::floats, InputForm::blocks, InputForm::wide_blocks})
    all.insert(all.end(), {{form, false}, {form, true}});
  return all;
}

std::string Tiling::name() const {
  return fmt::format("{}x{}x{} by {} threads{}", rows, tokens, 32 * depth, threads,
                     on_matrix_units ? " on matrix units" : "");
}

std::vector<Tiling> candidate_tilings(Workload workload, const PhysicalGpu& gpu,
                                      const Forms& forms) {
  const VkPhysicalDeviceLimits& limits = gpu.properties.limits;
  std::vector<Tiling> all = workload.has_many_tokens
                                ? for_many_tokens(workload.form, gpu, forms)
                                : for_few_tokens(workload.form, gpu.info.kind == GpuKind::software);
  // One of each list fits the least that Vulkan allows: 128 threads and 16 KiB.
  std::erase_if(all, [&](const Tiling& tiling) {
    return tiling.threads >
               std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) ||
           shared_bytes(workload, tiling) > limits.maxComputeSharedMemorySize;
  });
  return all;
}

}  // namespace plumb::vulkan
