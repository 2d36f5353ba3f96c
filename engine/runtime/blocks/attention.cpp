#include "runtime/blocks/step.h"

namespace plumb {
namespace {

Status tap_both(const AttentionConfig& attention, const Step& s, TapPoint of_queries,
                TapPoint of_keys) {
  TRY(s.tap(of_queries, s.scratch(AttentionConfig::queries), attention.query_width()));
  return s.tap(of_keys, s.scratch(AttentionConfig::keys), attention.kv_width());
}

// q, k, v = W norm(x)
Result<Qkv> project_qkv(const AttentionConfig& attention, const Step& s) {
  Buffer& q = s.scratch(AttentionConfig::queries);
  Buffer& k = s.scratch(AttentionConfig::keys);
  Buffer& v = s.scratch(AttentionConfig::values);
  const Range heads = s.share.heads_of(attention.query_split());
  const Range kv_heads = s.share.heads_of(attention.kv_split());

  std::vector<Projection> all = {
      {q, s.matrix(Role::query)}, {k, s.matrix(Role::key)}, {v, s.matrix(Role::value)}};
  if (attention.output_gate)
    all.push_back({s.scratch(AttentionConfig::gates), s.matrix(Role::attention_gate)});
  s.device.project(all, s.normed());
  TRY(tap_both(attention, s, TapPoint::q, TapPoint::k));
  TRY(s.tap(TapPoint::v, v, attention.kv_width()));
  if (attention.head_norms) {
    s.device.norm_heads(q, heads, s.table(Role::query_norm), s.config.norm_epsilon, s.tokens());
    s.device.norm_heads(k, kv_heads, s.table(Role::key_norm), s.config.norm_epsilon, s.tokens());
    TRY(tap_both(attention, s, TapPoint::q_norm, TapPoint::k_norm));
  }
  const bool has_own_rope = attention.window != 0 && s.pass.sliding_angles;
  const Buffer& angles = has_own_rope ? *s.pass.sliding_angles : *s.pass.angles;
  return Qkv{q, k, v, angles, kv_heads, attention.head_size};
}

// out = softmax(rope(q) K^T / sqrt(d)) V, once rope(k) and v are in the cache.
Status attend(const AttentionConfig& attention, const Qkv& qkv, Buffer* gates, Step& s) {
  Buffer& out = s.scratch(AttentionConfig::outputs);
  KvCache& cache = *s.memory->cache;
  const PagedAccess& paged = s.memory->slides ? s.batch.sliding : s.batch.full;
  const QueryHeads heads{s.share.heads_of(attention.query_split()), attention.heads_per_kv_head(),
                         attention.score_scale, attention.window};

  for (const PageCopy copy : paged.copies) s.device.copy_page(cache, copy);
  if (!s.hook && !s.drops_tokens()) {
    s.device.rotate_store_attend(out, qkv, heads, cache, paged.tables, s.positions);
    return {};
  }
  s.device.rotate(qkv.queries, heads.heads, qkv.head_size, qkv.angles, s.tokens());
  s.device.rotate(qkv.keys, qkv.kv_heads, qkv.head_size, qkv.angles, s.tokens());
  TRY(tap_both(attention, s, TapPoint::q_rope, TapPoint::k_rope));
  s.device.store(cache, paged.tables, qkv.keys, qkv.values, s.positions);
  const PageTables tables =
      s.drop_unwanted({&qkv.queries, gates}) ? paged.tables.keeping(s.batch.wanted) : paged.tables;
  if (s.tokens() != 0) s.device.attend(out, qkv.queries, heads, cache, tables, s.positions);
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
  if (gates != nullptr) s.device.sigmoid_gate(out, s.share.rows_of(split), *gates, s.tokens());
  TRY(s.exchange.gather(out, s.tokens(), split,
                        s.device.input_block(s.matrix(Role::attention_output))));
  TRY(s.tap(TapPoint::attention, out, attention.query_width()));
  return s.add_projection(Role::attention_output, out);
}

}  // namespace plumb
