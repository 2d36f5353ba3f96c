#pragma once

#include "runtime/logits.h"

namespace plumb {

// A copy of a row on the host, in which the tokens that a mask lacks have no weight.
class MaskedLogits final : public Logits {
 public:
  // `mask` has a bit for each token, from the lowest of its first word.
  MaskedLogits(uint64_t position, std::span<const float> row, std::span<const uint32_t> mask);

  bool is_empty() const { return is_empty_; }
  Result<std::span<const float>> read() override { return std::span<const float>(row_); }

  // Like all_candidates(), but only the allowed tokens.
  std::vector<Candidate> allowed(std::span<const LogitChange> changes) const;

 private:
  Result<std::vector<RowSummary>> ask_device(std::span<const LogitsQuery> queries) override;

  std::vector<float> row_;
  bool is_empty_ = true;
};

}  // namespace plumb
