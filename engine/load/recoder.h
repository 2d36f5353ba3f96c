#pragma once

#include <vector>

#include "base/progress.h"
#include "model/fusion.h"
#include "model/tensor.h"
#include "platform/thread_pool.h"

namespace plumb {

// Writes tensors in another type, a few rows at a time.
class Recoder {
 public:
  Recoder(ThreadPool& pool, uint64_t total_bytes, const Progress& progress)
      : pool_(pool), total_bytes_(total_bytes), progress_(progress) {}

  // Writes the rows of `tensors`, which have equal columns, in the places that a file has for them.
  Status write(std::span<const Tensor> tensors, std::span<const FusedTensor::Place> places,
               const TensorType& type, ByteSink& out);

 private:
  ThreadPool& pool_;
  uint64_t total_bytes_;
  const Progress& progress_;
  uint64_t done_bytes_ = 0;
  std::vector<std::byte> encoded_;
};

}  // namespace plumb
