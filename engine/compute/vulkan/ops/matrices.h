#pragma once

#include <deque>
#include <map>
#include <set>

#include "compute/vulkan/ops/objects.h"
#include "platform/thread_pool.h"

namespace plumb::vulkan {

// Packs weight matrices and uploads them.
class MatrixLoader {
 public:
  MatrixLoader(Context& context, Arena& arena, Stream& stream, ThreadPool& pool)
      : context_(context), arena_(arena), stream_(stream), pool_(pool) {}

  // Puts as many side by side as one binding holds, so that one dispatch can multiply several.
  Status expect(std::span<const MatrixRows> matrices);

  Result<std::unique_ptr<GpuMatrix>> load(const Tensor& weights, const Tensor* bias, Range rows);

 private:
  struct PlannedPiece {
    Range rows;
    uint64_t bytes;
  };

  std::vector<PlannedPiece> pieces_of(const MatrixRows& matrix) const;
  Result<const GpuHadamard*> uploaded(const std::shared_ptr<const Hadamard>& transform);
  Status fill(const GpuMatrix::Piece& piece, const GpuMatrix& matrix, const Tensor& weights,
              std::span<const float> biases);

  Context& context_;
  Arena& arena_;
  Stream& stream_;
  ThreadPool& pool_;
  std::deque<Span> reserved_;    // For the next pieces.
  std::set<std::string> names_;  // Findings may name a matrix that is gone.
  std::map<std::shared_ptr<const Hadamard>, GpuHadamard> transforms_;
};

}  // namespace plumb::vulkan
