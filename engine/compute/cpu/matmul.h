#pragma once

#include <span>

#include "compute/cpu/host_buffer.h"
#include "compute/cpu/packed_matrix.h"

namespace plumb::cpu {

// Puts activations into the forms that matrices want, and spreads the products over the threads.
class Matmul {
 public:
  Matmul(const KernelSet& kernels, ThreadPool& pool, Precision precision, size_t most_tokens)
      : kernels_(kernels), pool_(pool), precision_(precision), most_tokens_(most_tokens) {}

  // Call once for each matrix, before it is used.
  Status reserve_for(const PackedMatrix& matrix);

  void project(std::span<const Projection> projections, const Input& input);
  void project_add(Buffer& out, const PackedMatrix& matrix, const Input& input);
  void swiglu(Buffer& out, const PackedMatrix& gate, const PackedMatrix& up, const Input& input);

 private:
  struct Forms {
    bool floats = false;
    bool blocks = false;
  };
  struct Operand {
    const std::byte* data = nullptr;
    size_t stride = 0;
  };

  bool wants_blocks(const PackedMatrix& matrix) const;
  void add_form(Forms& forms, const PackedMatrix& matrix) const;
  void prepare(const Input& input, Forms forms);
  void prepare_token(const Input& input, Forms forms, size_t token);

  // The rows of `task` for every token, task_rows floats apart, in the thread's tile `slot`.
  float* multiply(const PackedMatrix& matrix, size_t task, size_t thread, size_t slot);

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Precision precision_;
  size_t most_tokens_;

  size_t tokens_ = 0;
  Operand floats_;
  Operand blocks_;
  Scratch normed_;
  Scratch quantized_;
  Scratch tiles_;
  Scratch kernel_scratch_;
};

}  // namespace plumb::cpu
