#include "compute/vulkan/ops/logits.h"

#include <bit>
#include <cstring>

namespace plumb::vulkan {
namespace {

// Queries and summaries lie as logit_blocks.glsl says.
constexpr uint64_t block_words = sizeof(BlockSummary) / 4;
constexpr uint64_t candidate_words = sizeof(Candidate) / 4;
static_assert(block_words == 7 && candidate_words == 3);

// Padded to a size that seldom changes as penalties add up, so that the upload can be replayed.
void append_query(const LogitsQuery& query, std::vector<uint32_t>& words) {
  const std::array<float, 2> fractions = query.fractions.value_or(std::array<float, 2>{});
  for (const float value : {query.scale.value_or(0), fractions[0], fractions[1]})
    words.push_back(std::bit_cast<uint32_t>(value));
  words.push_back(query.named.value_or(UINT32_MAX));
  words.push_back(static_cast<uint32_t>(query.changes.size()));
  const size_t end = words.size() + 2 * std::bit_ceil(query.changes.size());
  for (const auto& [id, amount] : query.changes) {
    words.push_back(id);
    words.push_back(std::bit_cast<uint32_t>(amount));
  }
  words.resize(end);
}

uint64_t summary_words(const LogitsQuery& query, uint64_t blocks) {
  return 2 + blocks * block_words +
         (query.candidate_rank != 0 ? most_candidates * candidate_words : 0);
}

template <class Item>
std::vector<Item> items_at(const uint32_t* words, size_t count) {
  std::vector<Item> items(count);
  if (count != 0) std::memcpy(static_cast<void*>(items.data()), words, count * sizeof(Item));
  return items;
}

RowSummary summary_at(const uint32_t* words, uint64_t blocks, const LogitsQuery& query) {
  const bool has_candidates = query.candidate_rank != 0 && words[1] <= most_candidates;
  return {items_at<BlockSummary>(words + 2, blocks),
          items_at<Candidate>(words + 2 + blocks * block_words, has_candidates ? words[1] : 0),
          std::bit_cast<float>(words[0])};
}

// The host uses ids as indices, so a wrong GPU must not get one past the vocabulary.
bool has_valid_ids(const RowSummary& summary, uint64_t vocabulary) {
  if (std::ranges::count(summary.blocks, 0U, &BlockSummary::non_finite) !=
      std::ssize(summary.blocks)) {
    return true;
  }
  for (size_t i = 0; i < summary.blocks.size(); ++i) {
    if (summary.blocks[i].chosen >=
        std::min<uint64_t>(logit_block_size, vocabulary - i * logit_block_size)) {
      return false;
    }
  }
  return std::ranges::all_of(summary.candidates,
                             [&](const Candidate& each) { return each.id < vocabulary; });
}

}  // namespace

void cap_logits(Stream& stream, const GpuBuffer& logits, uint64_t tokens, uint64_t vocabulary,
                float cap) {
  stream.dispatch({"logit cap"}, {Shader::cap_logits}, {logits.first_rows(tokens)},
                  {vocabulary, logits.stride, cap},
                  {divide_up(vocabulary, group_threads), tokens, 1});
}

Result<std::vector<RowSummary>> summarize_logits(Stream& stream, Scratch& scratch, Lists& lists,
                                                 const Words& row,
                                                 std::span<const LogitsQuery> queries) {
  const uint64_t blocks = divide_up(row.columns, logit_block_size);
  std::vector<uint32_t> asked;
  std::vector<std::pair<uint64_t, uint64_t>> starts;  // Of each query, and of its summary.
  uint64_t size = 0;
  for (const LogitsQuery& query : queries) {
    starts.emplace_back(asked.size(), size);
    append_query(query, asked);
    size += summary_words(query, blocks);
  }
  const Span list = lists.of(asked);
  const GpuBuffer& out = scratch.get(Scratch::Use::logit_summaries, 1, size);
  const auto dispatch = [&](Shader shader, size_t i) {
    const LogitsQuery& query = queries[i];
    stream.dispatch(
        {"sampling"}, {shader}, {{row.span, 4 * row.columns}, list, out.span},
        {row.first, starts[i].first, starts[i].second, row.columns, query.scale ? 1U : 0U,
         query.scale && query.fractions ? 1U : 0U, query.hashes ? 1U : 0U, query.candidate_rank},
        {blocks, 1, 1});
  };
  stream.writing_disjointly([&] {
    for (size_t i = 0; i < queries.size(); ++i) dispatch(Shader::summarize_logits, i);
  });
  stream.writing_disjointly([&] {
    for (size_t i = 0; i < queries.size(); ++i) {
      if (queries[i].candidate_rank != 0) dispatch(Shader::list_candidates, i);
    }
  });
  std::vector<uint32_t> answers(size);
  TRY(stream.download(out.block({0, 1}, {0, size}), answers));
  std::vector<RowSummary> summaries;
  summaries.reserve(queries.size());
  for (size_t i = 0; i < queries.size(); ++i) {
    summaries.push_back(summary_at(&answers[starts[i].second], blocks, queries[i]));
    if (!has_valid_ids(summaries.back(), row.columns))
      return stream.wrong_result("sampling", "it chose a token outside the vocabulary");
  }
  return summaries;
}

}  // namespace plumb::vulkan
