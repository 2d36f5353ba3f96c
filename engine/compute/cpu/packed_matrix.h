#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/cpu/kernels.h"
#include "compute/device.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace plumb::cpu {

// Rows of a matrix in the panels that a kernel set wants. The last panel is filled with zeros.
struct PackedMatrix final : Matrix {
  const TensorType* type = nullptr;
  MatrixKernels kernels{};
  size_t columns = 0;
  Range rows;
  struct Part {
    Range panels;
    std::byte* data = nullptr;
  };
  std::vector<Part> parts;        // One on each NUMA node of the threads that multiply it.
  std::vector<float> bias;        // For each of `rows`, or empty.
  const float* scales = nullptr;  // These two are as in MatmulTask.
  size_t scale_columns = 0;
  std::shared_ptr<const Hadamard> transform;

  size_t panel_count() const { return divide_up(rows.size(), panel_rows); }
  size_t panel_bytes() const { return panel_rows * type->bytes_for(columns); }
  std::byte* panel(size_t index) const;
  const float* scales_of(size_t panel) const {
    if (scales == nullptr) return nullptr;
    return scales + panel * divide_up(columns, scale_columns) * panel_rows;
  }

  // As for Device::input_block(). A transform needs its input unrounded.
  uint64_t input_block(Precision precision) const {
    return transform ? 0 : input_block_of(*type, precision);
  }

  // With its scales, and unfolded. `row` counts from the start of the whole matrix.
  void decode_row(size_t row, std::span<float> out) const;
};

// Keeps a device's matrices side by side, so that small ones, such as experts, get huge pages too.
class WeightArena {
 public:
  Result<std::byte*> take(uint64_t bytes, std::optional<unsigned> numa_node = {});
  // To the last weight of its chunk.
  std::span<const std::byte> from(const std::byte* place) const;

 private:
  struct Chunk {
    Pages pages;
    std::optional<unsigned> numa_node;
    uint64_t used = 0;
  };

  std::vector<Chunk> chunks_;
  uint64_t total_ = 0;
};

// Reads a few panels at a time straight into their place, so the weights are never held twice.
Result<std::unique_ptr<PackedMatrix>> pack_matrix(const Tensor& weights, const Tensor* bias,
                                                  Range rows, const KernelSet& kernels,
                                                  WeightArena& arena, ThreadPool& pool);

inline const PackedMatrix& packed(const Matrix& matrix) {
  return static_cast<const PackedMatrix&>(matrix);
}

}  // namespace plumb::cpu
