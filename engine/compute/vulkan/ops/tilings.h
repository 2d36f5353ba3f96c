#pragma once

#include <map>
#include <string>
#include <vector>

#include "compute/vulkan/api.h"

// How the work of a matrix product is shared out. That changes its speed alone.
namespace plumb::vulkan {

// What a product takes: floats, or 8-bit blocks of 32 or of 256.
enum class InputForm : uint8_t { floats, blocks, wide_blocks };
InputForm input_form_of(const TensorType& type, Precision precision);

constexpr uint64_t few_tokens = 8;
constexpr uint64_t most_own_input_runs = 256;  // That block_product_few.comp quantizes itself.

// A kind of product that has a tiling of its own.
struct Workload {
  InputForm form;
  bool has_many_tokens;

  auto operator<=>(const Workload&) const = default;
  std::string name() const;
};

struct Tiling {
  uint32_t threads = 0;  // These three are a workgroup's; with few tokens, `tokens` is the most.
  uint32_t rows = 0;
  uint32_t tokens = 0;
  uint32_t depth = 1;     // Runs that are loaded at once.
  uint32_t own_rows = 0;  // With many tokens: a thread's results, or a subgroup's matrices.
  uint32_t own_tokens = 0;
  bool on_matrix_units = false;

  std::string name() const;
};

// Those that fit the device. The first is for when none has been timed; the likely winners follow.
std::vector<Tiling> candidate_tilings(Workload workload, const PhysicalGpu& gpu,
                                      const Forms& forms);

std::vector<Workload> all_workloads();

using Tilings = std::map<Workload, Tiling>;

}  // namespace plumb::vulkan
