#pragma once

#include <array>
#include <bitset>

#include "compute/cpu/host_buffer.h"
#include "compute/cpu/host_routes.h"
#include "compute/cpu/panel_tasks.h"

namespace plumb::cpu {

// Norms and quantizes activations as each matrix needs, and spreads the products over the threads.
class Matmul {
 public:
  Matmul(const KernelSet& kernels, ThreadPool& pool, Precision precision, size_t most_tokens)
      : kernels_(kernels),
        pool_(pool),
        precision_(precision),
        most_tokens_(most_tokens),
        most_rows_(most_tokens),
        tasks_(pool.threads()) {}

  // Call once for each, before it is used.
  Status reserve_for(const PackedMatrix& matrix);
  Status reserve_for(const HostRoutes& routes);
  Status reserve_for_heads(size_t columns);

  void project(std::span<const Projection> projections, const Input& input);
  void project_add(Buffer& out, const PackedMatrix& matrix, const Input& input);
  void project_heads(const HeadMapping& mapping, std::span<const std::unique_ptr<Matrix>> matrices);
  void glu(Buffer& out, const Matrix* gate, const Matrix& up, const Input& input, Gating gating);

  void route(HostRoutes& routes, const Router& router, const Input& input);
  void expert_glu(Buffer& out, std::span<const Expert> experts, const HostRoutes& routes,
                  const Input& input, Gating gating);
  void expert_project(Buffer& out, std::span<const Expert> experts, const HostRoutes& routes,
                      const Buffer& hidden, bool adds);

  // Matrices lie in the order of their use, so the next one usually starts here.
  const std::byte* end_of_last_matrix() const { return end_of_last_matrix_; }

 private:
  enum Form : uint8_t { floats, blocks, wide_blocks, form_count };
  // An input has an operand in each form, and as many again after the Hadamard transform.
  static constexpr size_t operand_count = 2 * size_t{form_count};
  struct Forms {
    std::bitset<operand_count> operands;
    const Hadamard* transform = nullptr;  // All matrices that share an input have the same.
  };
  struct Operand {
    Scratch memory;
    size_t widest = 0;  // In columns.
    size_t stride = 0;
  };

  struct Rows {  // Of an operand.
    const std::byte* first;
    size_t stride;
    size_t count;
  };

  static size_t row_bytes(size_t form, size_t columns);
  Form form_for(const PackedMatrix& matrix) const;
  size_t operand_for(const PackedMatrix& matrix) const;
  // `forms`, and what the matrix takes if it is not null.
  Forms with(Forms forms, const Matrix* matrix) const;
  Status reserve();
  // Row i of each operand is the input's token i, or that of choices[i] if there are any.
  void prepare(const Input& input, Forms forms, std::span<const HostRoutes::Choice> choices = {});
  void prepare_row(const Input& input, Forms forms, size_t token, size_t row, size_t thread);
  void encode(std::span<const float> x, const float* weight, float factor, Form form,
              std::byte* out) const;
  Rows prepared(size_t operand, Range inputs) const;
  // Multiplies `panels` of the matrix by `inputs`. Returns the thread's tile `slot`, which has
  // task_rows floats for each input.
  float* multiply(const PackedMatrix& matrix, Form form, Rows inputs, Range panels, size_t thread,
                  size_t slot = 0);
  float* multiply(const PackedMatrix& matrix, Range inputs, Range panels, size_t thread,
                  size_t slot = 0);
  void glu_task(HostBuffer& out, const Matrix* gate, const Matrix& up, Range inputs, Gating gating,
                Range panels, size_t thread);
  size_t tasks_of(const PackedMatrix& matrix, size_t tokens);
  template <class Work>
  void run_by_parts(const Input& input, size_t tasks, const Work& work);

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Precision precision_;
  size_t most_tokens_;
  size_t most_rows_;  // With experts, a token has a row for each that it uses.
  PanelTasks tasks_;
  std::array<Operand, operand_count> operands_;
  Scratch transform_rows_;  // Two for each thread: before and after.
  Scratch head_inputs_;
  Scratch tiles_;
  Scratch kernel_scratch_;
  const std::byte* end_of_last_matrix_ = nullptr;
};

}  // namespace plumb::cpu
