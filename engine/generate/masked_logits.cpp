#include "generate/masked_logits.h"

#include <bit>

#include "compute/cpu/definitions.h"
#include "compute/cpu/self_test.h"

namespace plumb {
namespace {

constexpr float masked_logit = -0x1p127F;  // Finite, as a row must be.

}  // namespace

MaskedLogits::MaskedLogits(uint64_t position, std::span<const float> row,
                           std::span<const uint32_t> mask)
    : Logits(position, row.size()), row_(row.begin(), row.end()) {
  for (size_t first = 0; first < row_.size(); first += 32) {
    const size_t count = std::min<size_t>(32, row_.size() - first);
    const uint32_t present = UINT32_MAX >> (32 - count);
    const uint32_t word = first / 32 < mask.size() ? mask[first / 32] & present : 0;
    if (word == 0) {
      std::fill_n(&row_[first], count, masked_logit);
      continue;
    }
    is_empty_ = false;
    for (uint32_t lacking = present & ~word; lacking != 0; lacking &= lacking - 1)
      row_[first + std::countr_zero(lacking)] = masked_logit;
  }
}

std::vector<Candidate> MaskedLogits::allowed(std::span<const LogitChange> changes) const {
  std::vector<Candidate> tokens;
  auto change = changes.begin();
  for (TokenId id = 0; id < row_.size(); ++id) {
    if (row_[id] == masked_logit) continue;
    while (change != changes.end() && change->id < id) ++change;
    const float amount = change != changes.end() && change->id == id ? change->amount : 0;
    tokens.push_back(
        {id, cpu::definition::changed_logit(row_[id], amount), cpu::definition::floored(row_[id])});
  }
  return tokens;
}

// Every kernel set gives the same bits.
Result<std::vector<RowSummary>> MaskedLogits::ask_device(std::span<const LogitsQuery> queries) {
  return summarize_row(row_, queries, cpu::sound_vector_kernels());
}

}  // namespace plumb
