#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "base/result.h"
#include "compute/logit_blocks.h"

namespace plumb {

// One token's logits, which stay on their device until they are asked for. Each call may be a round
// trip to a GPU. A device's fault ends the pass, whatever the caller does with the result.
class Logits {
 public:
  Logits(uint64_t position, uint64_t size) : position_(position), size_(size) {}
  virtual ~Logits() = default;

  uint64_t position() const { return position_; }
  uint64_t size() const { return size_; }
  void keep_first(uint64_t count) { size_ = std::min(size_, count); }

  // A summary for each of one or more queries. NaN or infinite logits are a finding.
  Result<std::vector<RowSummary>> summarize(std::span<const LogitsQuery> queries);

  // The whole row, finite or not.
  virtual Result<std::span<const float>> read() = 0;

  // A device or a shard has failed in a call. If the engine recovers, these logits come again.
  virtual bool has_failed() const { return false; }

 private:
  virtual Result<std::vector<RowSummary>> ask_device(std::span<const LogitsQuery> queries) = 0;

  uint64_t position_;
  uint64_t size_;
};

// These receive the logits of each wanted token, in order. They are valid only during the call.
using LogitsSink = std::function<Status(Logits& logits)>;
using RowSink = std::function<Status(uint64_t position, std::span<const float> logits)>;

Status check_finite(uint64_t position, std::span<const float> logits);

}  // namespace plumb
