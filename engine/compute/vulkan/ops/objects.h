#pragma once

#include "compute/vulkan/stream.h"
#include "compute/vulkan/weight_format.h"

// What the Device interface's objects are on a GPU.
namespace plumb::vulkan {

constexpr uint64_t group_threads = 64;  // Of the shaders that have a thread for each result.

// Rows are padded with zeros to whole runs of 32 columns.
struct GpuBuffer final : Buffer {
  GpuBuffer() = default;
  GpuBuffer(Span memory, uint64_t its_rows, uint64_t its_columns)
      : span(memory), rows(its_rows), columns(its_columns), stride(stride_for(its_columns)) {}

  static uint64_t stride_for(uint64_t columns) { return round_up(columns, run_columns); }

  Words block(Range tokens, Range wanted) const {
    return {span, tokens.begin * stride + wanted.begin, wanted.size(), tokens.size(), stride};
  }

  // For a dispatch that touches so many rows.
  Binding first_rows(uint64_t count) const { return {span, 4 * count * stride}; }

  Span span;
  uint64_t rows = 0;
  uint64_t columns = 0;
  uint64_t stride = 0;
};

struct GpuHadamard {
  uint64_t block = 0;
  float norm = 0;
  Span sources;  // See hadamard.comp.
};

struct GpuMatrix final : Matrix {
  struct Piece {  // No larger than can be bound.
    Span span;
    Range rows;
  };

  std::string_view name;
  WeightFormat format;
  uint64_t columns = 0;
  Range rows;
  std::vector<Piece> pieces;
  const GpuHadamard* transform = nullptr;

  uint64_t runs() const { return divide_up(columns, run_columns); }
};

struct GpuCache final : KvCache {
  struct Piece {  // As many heads as can be bound at once.
    CacheShape shape;
    Span span;
  };

  std::vector<Piece> pieces;
};

struct GpuRoutes final : Routes {
  Binding used_lists() const { return {lists, 16 * (experts.count + 2 * tokens * experts.used)}; }

  Experts experts;
  GpuBuffer scores;
  Span lists;  // See route.comp.
  uint64_t first_choice = 0;
  uint64_t tokens = 0;  // That were last routed.
};

inline const GpuBuffer& on_gpu(const Buffer& buffer) {
  return static_cast<const GpuBuffer&>(buffer);
}
inline Span span_of(const Buffer* table) { return table != nullptr ? on_gpu(*table).span : Span(); }
inline const GpuMatrix& on_gpu(const Matrix& matrix) {
  return static_cast<const GpuMatrix&>(matrix);
}
inline const GpuCache& on_gpu(const KvCache& cache) { return static_cast<const GpuCache&>(cache); }
inline const GpuRoutes& on_gpu(const Routes& routes) {
  return static_cast<const GpuRoutes&>(routes);
}

}  // namespace plumb::vulkan
