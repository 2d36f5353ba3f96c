#include <algorithm>

#include "runtime/blocks/step.h"

namespace plumb {
namespace {

// For each token and head, its row of the table. The ids before a run are part of its state.
std::vector<TokenId> hashed_rows(const NgramConfig& ngrams, const Step& s) {
  const size_t kept = ngrams.length() - 1;
  const size_t heads_each = ngrams.heads() / kept;
  const auto eos = static_cast<TokenId>(ngrams.eos);
  const auto state = [&](uint32_t row) {
    return std::span(s.memory->kept_ids).subspan(row * kept, kept);
  };
  std::vector<TokenId> rows;
  rows.reserve(s.tokens() * ngrams.heads());
  for (const StateRun& run : s.batch.recurrent) {
    std::vector<TokenId> earlier(kept, eos);  // The latest first.
    if (run.from) std::ranges::copy(state(*run.from), earlier.begin());
    for (const TokenId id : std::span(s.batch.ids).subspan(run.tokens.begin, run.tokens.size())) {
      uint64_t hash = id * ngrams.multipliers[0];
      for (size_t i = 0; i < kept; ++i) {
        hash ^= earlier[i] * ngrams.multipliers[i + 1];
        for (size_t head = i * heads_each; head < (i + 1) * heads_each; ++head)
          rows.push_back(static_cast<TokenId>(ngrams.offsets[head] + hash % ngrams.sizes[head]));
      }
      std::shift_right(earlier.begin(), earlier.end(), 1);
      std::fill_n(earlier.begin(), id == eos ? kept : 1, id);
    }
    std::ranges::copy(earlier, state(run.to).begin());
  }
  return rows;
}

// The table may be on another device, so a token's rows are put side by side on the host.
Status look_up_ngrams(const NgramConfig& ngrams, const Step& s) {
  Device& holder = s.pass.host_experts ? s.pass.host_experts->device : s.device;
  Buffer& looked_up = s.scratch(NgramConfig::rows);
  const std::vector<TokenId> rows = hashed_rows(ngrams, s);
  holder.look_up(looked_up, s.matrix(Role::ngram_table), rows, 1);
  TRY(s.exchange.gather_looked_up(holder, looked_up, ngrams.head_size, rows, ngrams.table_split()));
  std::vector<float> values(s.tokens() * ngrams.width());
  TRY(holder.read(looked_up, {0, rows.size()}, {0, ngrams.head_size}, values));
  s.device.write(s.scratch(NgramConfig::embeddings), {0, s.tokens()}, {0, ngrams.width()}, values);
  return {};
}

}  // namespace

// v = gate(norm(K e) . norm(streams)) * V e, for each stream; streams += v + silu(conv(norm(v)))
Status add_ngrams(const NgramConfig& ngrams, const Step& s) {
  Buffer& streams = *s.pass.streams;
  Buffer& keys = s.scratch(NgramConfig::keys);
  Buffer& values = s.scratch(NgramConfig::values);
  Buffer& queries = s.scratch(NgramConfig::queries);
  Buffer& gates = s.scratch(NgramConfig::gates);
  const uint64_t count = s.config.streams().count;
  const Range columns{0, s.config.residual_width()};
  const auto norm = [&](Buffer& x, Role weight) {
    s.device.norm_heads(x, {0, count}, s.config.d_model, &s.table(weight), s.config.norm_epsilon,
                        s.tokens());
  };

  TRY(look_up_ngrams(ngrams, s));
  const Projection projections[] = {{keys, s.matrix(Role::ngram_key)},
                                    {values, s.matrix(Role::ngram_value)}};
  s.device.project(projections, {s.scratch(NgramConfig::embeddings), {0, s.tokens()}});
  s.device.combine(queries, columns, Combination::copy, {streams}, s.tokens());
  norm(keys, Role::ngram_key_norm);
  norm(queries, Role::ngram_query_norm);
  s.device.match_streams(gates, keys, queries, s.tokens());

  Buffer& gated = keys;
  s.device.mix_streams({gated, count, values, 1, &gates}, s.tokens());
  s.device.combine(streams, columns, Combination::add, {gated}, s.tokens());
  norm(gated, Role::ngram_filter_norm);
  const Convolution convolution[] = {s.convolution(gated, columns, Role::ngram_filter, 0)};
  s.device.convolve(convolution, s.batch.recurrent);
  s.device.combine(streams, columns, Combination::add, {gated}, s.tokens());
  return {};
}

}  // namespace plumb
