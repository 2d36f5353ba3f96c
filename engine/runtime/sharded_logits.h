#pragma once

#include <functional>

#include "runtime/exchange.h"
#include "runtime/logit_parts.h"

namespace plumb {

// The logits of some tokens in the rows split. They stay on their shards: the first one sends its
// sink's queries to the others, and fetches whole rows only if the sink reads them.
class ShardedLogits {
 public:
  // `compute` fills this shard's columns of the first `tokens` rows of `buffer`. The first shard
  // calls it after its first request, which so travels while the others compute.
  ShardedLogits(Exchange& exchange, Device& device, Buffer& buffer, uint64_t tokens,
                std::function<void()> compute)
      : exchange_(exchange),
        device_(device),
        buffer_(buffer),
        tokens_(tokens),
        compute_(std::move(compute)) {}

  // On the other shards. Returns once the first needs nothing more.
  Status answer_requests();

  // On the first shard, for ascending tokens. `row` is room for as many logits as count.
  Result<std::vector<RowSummary>> summarize(uint64_t token, std::span<float> row,
                                            std::span<const LogitsQuery> queries);
  Status fetch(uint64_t token);  // Into `buffer`.
  bool has_fetched(uint64_t token) const { return fetched_.contains(token); }
  Status finish();

 private:
  struct Request;

  void compute_once();
  Status answer_query(const Request& request);
  Result<SummarizedPart> receive_answer(size_t rank, std::span<float> row,
                                        const LogitsQuery& query);
  Result<RowSummary> summarize(std::span<float> row, const LogitsQuery& query);

  Exchange& exchange_;
  Device& device_;
  Buffer& buffer_;
  uint64_t tokens_;
  std::function<void()> compute_;
  Range fetched_;
  std::optional<uint64_t> last_summarized_;
  bool is_finished_ = false;
};

}  // namespace plumb
