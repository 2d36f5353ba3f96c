#include "compute/selftest/logits.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "compute/selftest/seeded.h"

namespace plumb {
namespace {

constexpr uint64_t few_logits = 5 * logit_block_size + 77;
constexpr uint64_t many_logits =
    259 * logit_block_size + 1;  // More blocks than a workgroup's size.

// A block each of: plain logits; many ties; zeros of both signs and what counts as zero; negative
// logits alone; and two equal maxima, which the first block has as well.
std::vector<float> seeded_logits(uint64_t count, uint64_t token) {
  std::vector<float> row = seeded_floats(count, 60 + token);
  for (size_t id = 0; id < count; ++id) {
    float& logit = row[id];
    const size_t block = id / logit_block_size;
    logit *= 16;
    if (block == 1) logit = std::round(logit);
    if (block == 2) logit = std::ldexp(logit, id % 2 == 0 ? -50 : -150);
    if (block == 3) logit -= 40;
  }
  row[201] = row[4 * logit_block_size + 30] = row[4 * logit_block_size + 17] = 16.5F;
  return row;
}

using RowMaker = std::function<std::vector<float>(uint64_t token)>;

Result<std::unique_ptr<Buffer>> logits_buffer(Device& device, uint64_t tokens, uint64_t columns,
                                              const RowMaker& make_row) {
  auto buffer = TRY(device.make_buffer(tokens, columns));
  for (uint64_t token = 0; token < tokens; ++token)
    device.write(*buffer, {token, token + 1}, {0, columns}, make_row(token));
  return buffer;
}

// Integers become floats that hold them exactly. The count of values must not depend on the device.
void append_summary(RowSummary summary, const LogitsQuery& query, std::vector<float>& out) {
  const auto add_integer = [&](size_t value) { out.push_back(static_cast<float>(value)); };
  for (const BlockSummary& block : summary.blocks) {
    out.insert(out.end(), {block.largest, block.total, block.chosen_logit});
    add_integer(block.non_finite);
    add_integer(block.chosen);
    for (const uint32_t word : block.hash) {
      add_integer(word >> 16);
      add_integer(word & 0xFFFF);
    }
  }
  out.push_back(summary.named_logit);
  add_integer(summary.candidates.size());
  std::ranges::sort(summary.candidates, {}, &Candidate::id);
  summary.candidates.resize(query.candidate_rank != 0 ? most_candidates : 0);
  for (const auto& [id, changed, raw] : summary.candidates) {
    add_integer(id);
    out.insert(out.end(), {changed, raw});
  }
}

// The buffer is wider than the vocabulary, as a draft model's may be.
Result<std::vector<float>> try_summaries(Device& device, uint64_t tokens, uint64_t vocabulary,
                                         const RowMaker& make_row,
                                         std::span<const LogitsQuery> queries) {
  const auto logits = TRY(logits_buffer(device, tokens, vocabulary + 3, [&](uint64_t token) {
    std::vector<float> row = make_row(token);
    row.resize(vocabulary + 3, 99);
    return row;
  }));
  std::vector<float> out;
  for (uint64_t token = 0; token < tokens; ++token) {
    const auto summaries = TRY(device.summarize_logits(*logits, token, vocabulary, queries));
    for (size_t i = 0; i < queries.size(); ++i) append_summary(summaries[i], queries[i], out);
  }
  return out;
}

// At the ends of blocks; one makes a new best token, one removes the best, and one makes a tie.
constexpr LogitChange test_changes[] = {{0, 0.3F},     {201, -100},         {255, 7},
                                        {256, -2},     {600, 16.5F},        {601, 0x1p-100F},
                                        {1023, 57.1F}, {few_logits - 1, 30}};

Result<std::vector<float>> try_blocks(Device& device, uint64_t tokens) {
  const LogitsQuery queries[] = {
      {},
      {.hashes = true},
      {.scale = 1.F, .named = few_logits - 1},
      {.changes = test_changes, .hashes = true, .named = 201},
      {.changes = test_changes, .scale = 1.43F, .fractions = {{0.37F, 0.81F}}},
      {.scale = 0.21F, .fractions = {{0.66F, 0.12F}}},
      {.scale = 3.F, .fractions = {{0x1p-24F, 1 - 0x1p-24F}}},
      {.scale = 0.F, .fractions = {{1 - 0x1p-24F, 1 - 0x1p-24F}}},
      {.scale = 0x1p70F, .fractions = {{0.9F, 0x1p-24F}}}};
  const auto row = [](uint64_t token) { return seeded_logits(few_logits, token); };
  return try_summaries(device, tokens, few_logits, row, queries);
}

Result<std::vector<float>> try_extreme_logits(Device& device, uint64_t tokens) {
  const LogitsQuery queries[] = {{.scale = 0.F, .fractions = {{0.3F, 0.6F}}},
                                 {.scale = 0x1p-126F, .fractions = {{0.3F, 0.6F}}},
                                 {.scale = 0x1p70F, .fractions = {{0.3F, 0.6F}}}};
  const auto row = [](uint64_t token) {
    std::vector<float> logits = seeded_floats(few_logits, 70 + token);
    for (float& logit : logits) logit *= FLT_MAX;
    return logits;
  };
  return try_summaries(device, tokens, few_logits, row, queries);
}

// The first rank is that of tied maxima, and the last has too many candidates.
Result<std::vector<float>> try_candidates(Device& device, uint64_t tokens) {
  const LogitsQuery queries[] = {{.candidate_rank = 1},
                                 {.changes = test_changes, .scale = 2.F, .candidate_rank = 64},
                                 {.candidate_rank = 200},
                                 {.candidate_rank = 259}};
  const auto row = [](uint64_t token) { return seeded_logits(many_logits, token); };
  return try_summaries(device, tokens, many_logits, row, queries);
}

// The first token's candidates just fit.
Result<std::vector<float>> try_full_candidates(Device& device, uint64_t tokens) {
  const LogitsQuery queries[] = {{.candidate_rank = 2}};
  const auto row = [](uint64_t token) {
    std::vector<float> logits(few_logits, -3);
    std::fill_n(logits.rbegin(), most_candidates + token, -2.F);
    return logits;
  };
  return try_summaries(device, tokens, few_logits, row, queries);
}

Result<std::vector<float>> try_non_finite_logits(Device& device, uint64_t tokens) {
  const auto logits = TRY(logits_buffer(device, tokens, few_logits, [](uint64_t token) {
    std::vector<float> row = seeded_logits(few_logits, token);
    row[token] = row[300] = NAN;
    row[301] = INFINITY;
    row.back() = -INFINITY;
    return row;
  }));
  device.cap_logits(*logits, tokens, few_logits, 30);
  const LogitsQuery query{.scale = 1.F, .fractions = {{0.5F, 0.5F}}, .candidate_rank = 3};
  std::vector<float> counts;
  for (uint64_t token = 0; token < tokens; ++token) {
    const auto summaries = TRY(device.summarize_logits(*logits, token, few_logits, {&query, 1}));
    for (const BlockSummary& block : summaries[0].blocks)
      counts.push_back(static_cast<float>(block.non_finite));
  }
  return counts;
}

Result<std::vector<float>> try_logit_cap(Device& device, uint64_t tokens) {
  const auto logits = TRY(logits_buffer(device, tokens, few_logits, [](uint64_t token) {
    std::vector<float> row = seeded_logits(few_logits, token);
    row[0] = -FLT_MAX;
    row[1] = 1000;
    return row;
  }));
  device.cap_logits(*logits, tokens, few_logits, 7.3F);
  std::vector<float> values(tokens * few_logits);
  TRY(device.read(*logits, {0, tokens}, {0, few_logits}, values));
  return values;
}

}  // namespace

void add_logits_tests(std::vector<OperationTest>& tests) {
  tests.insert(tests.end(), {{"logit-cap", "", try_logit_cap, {1, 3}},
                             {"logit-blocks", "draws", try_blocks, {3}},
                             {"logit-blocks", "extremes", try_extreme_logits, {1}},
                             {"logit-blocks", "non-finite", try_non_finite_logits, {2}},
                             {"logit-blocks", "candidates", try_candidates, {1}},
                             {"logit-blocks", "capacity", try_full_candidates, {2}}});
}

}  // namespace plumb
