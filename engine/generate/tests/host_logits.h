#pragma once

#include "compute/cpu/kernel_sets.h"
#include "runtime/logits.h"

namespace plumb {

// A row that counts how it is asked for.
class HostLogits final : public Logits {
 public:
  explicit HostLogits(std::span<const float> row) : Logits(0, row.size()), row_(row) {}

  Result<std::span<const float>> read() override {
    ++reads;
    return row_.first(size());
  }

  bool overflows = false;  // Gives no candidates.
  int reads = 0;
  int requests = 0;

 private:
  Result<std::vector<RowSummary>> ask_device(std::span<const LogitsQuery> queries) override {
    static const cpu::KernelSet& kernels = *cpu::usable_isas().front().kernels;
    ++requests;
    std::vector<RowSummary> summaries = summarize_row(row_.first(size()), queries, kernels);
    for (RowSummary& summary : summaries) {
      if (overflows) summary.candidates.clear();
    }
    return summaries;
  }

  std::span<const float> row_;
};

}  // namespace plumb
