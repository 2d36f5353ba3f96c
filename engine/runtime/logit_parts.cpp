#include "runtime/logit_parts.h"

#include <algorithm>
#include <cmath>

#include "compute/cpu/self_test.h"

namespace plumb {
namespace {

bool is_better_candidate(const Candidate& a, const Candidate& b) {
  return a.changed > b.changed || (a.changed == b.changed && a.id < b.id);
}

bool has_non_finite(const RowSummary& summary) {
  return std::ranges::any_of(summary.blocks, &BlockSummary::non_finite);
}

}  // namespace

Range whole_blocks_in(Range columns, uint64_t size) {
  const uint64_t begin = std::min(round_up(columns.begin, logit_block_size), size);
  const uint64_t end = columns.end >= size ? size : columns.end - columns.end % logit_block_size;
  return {begin, std::max(begin, end)};
}

size_t candidates_of_part(const LogitsQuery& query, Range part) {
  return static_cast<size_t>(std::min<uint64_t>(query.candidate_rank, part.size()));
}

RowSummary summarize_part(std::span<const float> values, Range part, const LogitsQuery& query) {
  if (part.empty()) return {};
  const cpu::KernelSet& kernels = cpu::sound_vector_kernels();
  const auto first = static_cast<TokenId>(part.begin);
  std::vector<LogitChange> changes;
  for (const LogitChange& change : query.changes) {
    if (part.contains(change.id)) changes.push_back({change.id - first, change.amount});
  }
  LogitsQuery own = query;
  own.changes = changes;
  own.candidate_rank = static_cast<uint32_t>(
      std::min<uint64_t>(query.candidate_rank, divide_up(part.size(), logit_block_size)));
  own.named.reset();
  if (query.named && part.contains(*query.named)) own.named = *query.named - first;
  RowSummary summary = std::move(summarize_row(values, {&own, 1}, kernels).front());

  std::vector<Candidate>& best = summary.candidates;
  const size_t count = candidates_of_part(query, part);
  if (!has_non_finite(summary) && count != 0) {
    if (best.size() < count) best = all_candidates(values, changes);
    std::ranges::partial_sort(best, best.begin() + static_cast<ptrdiff_t>(count),
                              is_better_candidate);
  }
  best.resize(count);
  for (Candidate& each : best) each.id += first;
  return summary;
}

bool is_sound(const RowSummary& summary, Range part) {
  if (has_non_finite(summary)) return true;  // Then nothing else is read.
  uint64_t first = part.begin;
  for (const BlockSummary& block : summary.blocks) {
    if (block.chosen >= logit_block_size || !part.contains(first + block.chosen) ||
        !std::isfinite(block.largest) || !std::isfinite(block.chosen_logit) ||
        !std::isfinite(block.total) || block.total < 0)
      return false;
    first += logit_block_size;
  }
  return std::isfinite(summary.named_logit) &&
         std::ranges::all_of(summary.candidates, [&](const Candidate& each) {
           return part.contains(each.id) && std::isfinite(each.changed) && std::isfinite(each.raw);
         });
}

RowSummary joined_summary(std::span<const SummarizedPart> parts, const LogitsQuery& query,
                          uint64_t size) {
  RowSummary row{std::vector<BlockSummary>(static_cast<size_t>(divide_up(size, logit_block_size)))};
  std::optional<Candidate> last;  // Beyond it, some part has tokens that it did not list.
  for (const auto& [part, summary] : parts) {
    if (part.empty()) continue;
    std::ranges::copy(summary.blocks,
                      row.blocks.begin() + static_cast<ptrdiff_t>(part.begin / logit_block_size));
    if (query.named && part.contains(*query.named)) row.named_logit = summary.named_logit;
    const std::vector<Candidate>& best = summary.candidates;
    row.candidates.insert(row.candidates.end(), best.begin(), best.end());
    if (!best.empty() && best.size() < part.size() &&
        (!last || is_better_candidate(best.back(), *last)))
      last = best.back();
  }
  std::erase_if(row.candidates,
                [&](const Candidate& each) { return last && is_better_candidate(*last, each); });
  return row;
}

}  // namespace plumb
