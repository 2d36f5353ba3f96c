#include "compute/logit_blocks.h"

#include <algorithm>
#include <functional>

#include "base/hash.h"
#include "base/sizes.h"
#include "compute/cpu/definitions.h"
#include "platform/thread_pool.h"

namespace plumb {
namespace {

using cpu::definition::changed_logit;
using cpu::definition::floored;

std::span<const float> logit_block(std::span<const float> row, size_t first) {
  return row.subspan(first, std::min(logit_block_size, row.size() - first));
}

// Spreads out the changes of the block that starts at `first`. Null if it has none.
const float* spread_changes(std::span<const LogitChange> changes, size_t first,
                            std::array<float, logit_block_size>& amounts) {
  auto change = std::ranges::lower_bound(changes, first, {}, &LogitChange::id);
  const auto in_block = [&] {
    return change != changes.end() && change->id - first < amounts.size();
  };
  if (!in_block()) return nullptr;
  amounts.fill(0);
  for (; in_block(); ++change) amounts[change->id - first] = change->amount;
  return amounts.data();
}

std::vector<Candidate> best_candidates(std::span<const float> row, const LogitsQuery& query,
                                       std::span<const BlockSummary> blocks) {
  std::vector<float> maxima;
  maxima.reserve(blocks.size());
  for (const BlockSummary& block : blocks) {
    if (block.non_finite != 0) return {};
    maxima.push_back(block.largest);
  }
  const auto least = maxima.begin() + (query.candidate_rank - 1);
  std::ranges::nth_element(maxima, least, std::greater());

  std::vector<Candidate> candidates;
  std::array<float, logit_block_size> room{};
  for (size_t first = 0; first < row.size(); first += logit_block_size) {
    if (blocks[first / logit_block_size].largest < *least) continue;
    const float* amounts = spread_changes(query.changes, first, room);
    const std::span<const float> logits = logit_block(row, first);
    for (size_t i = 0; i < logits.size(); ++i) {
      const float changed = changed_logit(logits[i], amounts != nullptr ? amounts[i] : 0);
      if (changed >= *least)
        candidates.push_back({static_cast<TokenId>(first + i), changed, floored(logits[i])});
    }
    if (candidates.size() > most_candidates) return {};
  }
  return candidates;
}

RowSummary answer_query(std::span<const float> row, const LogitsQuery& query,
                        const cpu::KernelSet& kernels, ThreadPool* pool) {
  RowSummary summary;
  summary.blocks.resize(divide_up(row.size(), logit_block_size));
  const auto summarize = [&](size_t begin, size_t end) {
    cpu::LogitBlockTask task{.weighs = query.scale.has_value(),
                             .scale = query.scale.value_or(0),
                             .fractions = query.fractions ? query.fractions->data() : nullptr,
                             .hashes = query.hashes};
    std::array<float, logit_block_size> room{};
    for (size_t block = begin; block < std::min(end, summary.blocks.size()); ++block) {
      const size_t first = block * logit_block_size;
      task.logits = &row[first];
      task.count = logit_block(row, first).size();
      task.changes = spread_changes(query.changes, first, room);
      summary.blocks[block] = task.count == logit_block_size
                                  ? kernels.summarize_block(task)
                                  : cpu::definition::summarize_block(task);
    }
  };
  if (pool == nullptr) {
    summarize(0, summary.blocks.size());
  } else {
    constexpr size_t each = 16;
    pool->run(divide_up(summary.blocks.size(), each),
              [&](size_t task, size_t) { summarize(task * each, (task + 1) * each); });
  }
  if (query.candidate_rank != 0) summary.candidates = best_candidates(row, query, summary.blocks);
  if (query.named) summary.named_logit = floored(row[*query.named]);
  return summary;
}

}  // namespace

std::vector<RowSummary> summarize_row(std::span<const float> row,
                                      std::span<const LogitsQuery> queries,
                                      const cpu::KernelSet& kernels, ThreadPool* pool) {
  std::vector<RowSummary> summaries;
  summaries.reserve(queries.size());
  for (const LogitsQuery& query : queries)
    summaries.push_back(answer_query(row, query, kernels, pool));
  return summaries;
}

void cap_row(std::span<float> row, float cap, const cpu::KernelSet& kernels) {
  const size_t whole = row.size() - row.size() % 16;
  kernels.soft_cap(row.data(), whole, cap);
  for (float& logit : row.subspan(whole)) logit = cpu::definition::soft_capped(logit, cap);
}

std::vector<Candidate> all_candidates(std::span<const float> row,
                                      std::span<const LogitChange> changes) {
  std::vector<Candidate> all(row.size());
  for (TokenId id = 0; id < row.size(); ++id) {
    const float raw = floored(row[id]);
    all[id] = {id, raw, raw};
  }
  for (const auto& [id, amount] : changes) all[id].changed = changed_logit(row[id], amount);
  return all;
}

uint64_t hash_logits(const RowSummary& summary, uint64_t seed) {
  std::vector<uint32_t> words;
  words.reserve(2 * summary.blocks.size());
  for (const BlockSummary& block : summary.blocks)
    words.insert(words.end(), {block.hash[0], block.hash[1]});
  return hash_bytes(std::as_bytes(std::span(words)), seed);
}

uint64_t hash_logits(std::span<const float> row, uint64_t seed) {
  return hash_logits(answer_query(row, {.hashes = true}, cpu::scalar_kernels, nullptr), seed);
}

}  // namespace plumb
