#pragma once

#include <functional>

#include "compute/cpu/host_buffer.h"
#include "compute/cpu/kernels.h"
#include "platform/thread_pool.h"

namespace plumb::cpu {

// For attention whose tasks are too few for the threads, as of one token: each span of a task
// becomes a task of its own. The results are merged in order, so the bits stay the same.
class AttentionSpans {
 public:
  struct Job {
    size_t tasks;
    size_t queries_each;  // At most.
    size_t spans;         // The most that a query sees.
    size_t value_size;
    std::function<AttentionTask(size_t index, size_t thread)> task;
  };

  // The results that each thread has room for. Longer contexts go in several rounds.
  static constexpr size_t results_of_a_thread = 16 * attention_queries;
  static constexpr size_t result_floats(size_t value_size) { return round_up(value_size, 16) + 16; }

  AttentionSpans(const KernelSet& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  Status reserve_for(size_t value_size);
  bool pays_for(const Job& job) const;
  void attend(const Job& job);

 private:
  size_t results_of_a_query(const Job& job) const;
  // Result 0 is what has been merged so far. Each is its sums, and then its Softmax.
  float* sums(const Job& job, size_t task, size_t query, size_t result) const;
  void attend_to_span(const Job& job, size_t task, size_t span, size_t result, size_t thread) const;
  void merge(const Job& job, size_t task, Range spans, size_t thread) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Scratch results_;
};

}  // namespace plumb::cpu
