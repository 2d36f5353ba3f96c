#include "runtime/blocks/indexer.h"

namespace plumb {
namespace {

constexpr BlockPart indexer_of_attention = {AttentionConfig::first_of_indexer, 0,
                                            RopePairs::leading_halves};

// A layer that reads another's keys shows only its queries.
Status tap_both(const AttentionConfig& attention, const Step& s, TapPoint of_queries,
                TapPoint of_keys) {
  TRY(s.tap(of_queries, s.scratch(AttentionConfig::queries), attention.query_width()));
  if (attention.kv_owner) return {};
  return s.tap(of_keys, s.scratch(AttentionConfig::keys), attention.kv_width());
}

const Buffer* angles_of(const AttentionConfig& attention, const Step& s) {
  if (!attention.rotates) return nullptr;
  return (attention.window != 0 && s.pass.sliding_angles ? s.pass.sliding_angles : s.pass.angles)
      .get();
}

// q, k, v = W norm(x)
Result<Qkv> project_qkv(const AttentionConfig& attention, const Step& s) {
  Buffer& q = s.scratch(AttentionConfig::queries);
  Buffer& k = s.scratch(AttentionConfig::keys);
  Buffer& v = s.scratch(AttentionConfig::values);
  const uint64_t size = attention.head_size;
  const Range heads = s.share.of_mixer().heads_of(attention.query_split());
  const Range kv_heads = s.share.of_mixer().heads_of(attention.kv_split());
  const bool has_kv = !attention.kv_owner;
  const auto norm = [&](Buffer& x, Range own, const Buffer* weight) {
    s.device.norm_heads(x, own, size, weight, s.config.norm_epsilon, s.tokens());
  };

  std::vector<Projection> all = {{q, s.matrix(Role::query)}};
  if (has_kv) all.push_back({k, s.matrix(Role::key)});
  if (has_kv && !attention.values_are_keys) all.push_back({v, s.matrix(Role::value)});
  if (attention.output_gate)
    all.push_back({s.scratch(AttentionConfig::gates), s.matrix(Role::attention_gate)});
  if (s.clamps_of(Role::query) == nullptr) {
    s.device.project(all, s.normed());
  } else {
    s.project_clamped(q, Role::query);
    s.project_clamped(k, Role::key);
    s.project_clamped(v, Role::value);
  }
  if (has_kv && attention.values_are_keys)
    s.device.combine(v, kv_heads.scaled(size), Combination::copy, {k}, s.tokens());
  TRY(tap_both(attention, s, TapPoint::q, TapPoint::k));
  if (has_kv) TRY(s.tap(TapPoint::v, v, attention.kv_width()));
  if (has_kv && attention.value_norm) norm(v, kv_heads, nullptr);
  if (attention.head_norms) {
    norm(q, heads, &s.table(Role::query_norm));
    if (has_kv) norm(k, kv_heads, &s.table(Role::key_norm));
    TRY(tap_both(attention, s, TapPoint::q_norm, TapPoint::k_norm));
  }
  return Qkv{q, k, v, angles_of(attention, s), kv_heads, size};
}

Status rotate(const AttentionConfig& attention, const Qkv& qkv, Range heads, const Step& s) {
  if (qkv.angles == nullptr) return {};
  constexpr RopePairs pairs = RopePairs::leading_halves;
  s.device.rotate(qkv.queries, heads, qkv.head_size, pairs, *qkv.angles, s.tokens());
  if (!attention.kv_owner)
    s.device.rotate(qkv.keys, qkv.kv_heads, qkv.head_size, pairs, *qkv.angles, s.tokens());
  return tap_both(attention, s, TapPoint::q_rope, TapPoint::k_rope);
}

// out = softmax(rope(q) K^T / sqrt(d)) V, once rope(k) and v are in the cache.
Status attend(const AttentionConfig& attention, const Qkv& qkv, Buffer* gates, Step& s) {
  Buffer& out = s.scratch(AttentionConfig::outputs);
  KvCache& cache = *s.memory->cache;
  const PagedAccess& paged = s.memory->slides ? s.batch.sliding : s.batch.full;
  QueryHeads heads{s.share.of_mixer().heads_of(attention.query_split()),
                   attention.heads_per_kv_head(), attention.score_scale, attention.window,
                   attention.sinks ? &s.table(Role::sinks) : nullptr};
  const bool stores = !attention.kv_owner;

  if (stores) {
    for (const PageCopy copy : paged.copies) s.device.copy_page(cache, copy);
  }
  if (attention.indexer) store_index_keys(*attention.indexer, indexer_of_attention, s);
  // A token that sees all its blocks gets the same bits either way.
  const bool is_sparse = leaves_blocks_out(s);
  std::vector<uint32_t> last_seen = s.batch.last_seen(attention.window != 0);
  if (stores && !is_sparse && last_seen.empty() && !s.hook && !s.drops_tokens() &&
      !s.pass.query_scales) {
    s.device.rotate_store_attend(out, qkv, heads, cache, paged.tables, s.positions);
    return {};
  }
  TRY(rotate(attention, qkv, heads.heads, s));
  if (s.pass.query_scales) {
    s.device.combine(qkv.queries, heads.heads.scaled(qkv.head_size), Combination::multiply,
                     {*s.pass.query_scales}, s.tokens());
  }
  if (stores) s.device.store(cache, paged.tables, qkv.keys, qkv.values, s.positions);
  s.drop_unwanted({&qkv.queries, gates}, is_sparse);
  if (s.tokens() == 0) return {};
  const PageTables tables = s.tables_left(paged.tables);
  if (!is_sparse) {
    for (size_t i = 0; i < s.tokens() && !last_seen.empty(); ++i)
      last_seen[i] = last_seen[s.in_batch(i)];
    if (!last_seen.empty()) heads.last_seen = std::span(last_seen).first(s.tokens());
    s.device.attend(out, qkv.queries, heads, cache, tables, s.positions);
  } else if (!heads.heads.empty()) {
    const Buffer& chosen =
        choose_blocks(*attention.indexer, indexer_of_attention, s.normed(), tables, s);
    s.device.attend_sparsely(out, qkv.queries, heads, cache, tables, s.positions,
                             {&chosen, tables});
  }
  return {};
}

}  // namespace

// x += W (attention(norm(x)) * sigmoid(gate))
Status forward(const AttentionConfig& attention, Step& s) {
  Buffer& out = s.scratch(AttentionConfig::outputs);
  Buffer* gates = attention.output_gate ? &s.scratch(AttentionConfig::gates) : nullptr;
  const RowSplit split = attention.query_split();

  const Qkv qkv = TRY(project_qkv(attention, s));
  TRY(attend(attention, qkv, gates, s));
  if (s.tokens() == 0) return {};
  if (gates != nullptr)
    s.device.combine(out, s.share.of_mixer().rows_of(split), Combination::times_sigmoid, {*gates},
                     s.tokens());
  TRY(s.gather_heads(out, split, Role::attention_output));
  TRY(s.tap(TapPoint::attention, out, attention.query_width()));
  if (const MatrixClamps* clamps = s.clamps_of(Role::attention_output))
    s.device.clamp(out, out, clamps->input, s.tokens());
  return s.add_projection(Role::attention_output, out);
}

}  // namespace plumb
