#include "runtime/blocks/step.h"

namespace plumb {
namespace {

// q, k, v = W norm(x), with q and k rotated.
Status project_qkv(const AttentionConfig& attention, const Step& s) {
  Buffer& q = s.scratch(AttentionConfig::queries);
  Buffer& k = s.scratch(AttentionConfig::keys);
  Buffer& v = s.scratch(AttentionConfig::values);
  const Range heads = s.share.heads_of(attention.query_split());
  const Range kv_heads = s.share.heads_of(attention.kv_split());
  const auto tap_both = [&](TapPoint of_queries, TapPoint of_keys) -> Status {
    TRY(s.tap(of_queries, q, attention.query_width()));
    return s.tap(of_keys, k, attention.kv_width());
  };

  std::vector<Projection> all = {
      {q, s.matrix(Role::query)}, {k, s.matrix(Role::key)}, {v, s.matrix(Role::value)}};
  if (attention.output_gate)
    all.push_back({s.scratch(AttentionConfig::gates), s.matrix(Role::attention_gate)});
  s.device.project(all, s.normed());
  TRY(tap_both(TapPoint::q, TapPoint::k));
  TRY(s.tap(TapPoint::v, v, attention.kv_width()));
  if (attention.head_norms) {
    s.device.norm_heads(q, heads, s.table(Role::query_norm), s.config.norm_epsilon, s.tokens());
    s.device.norm_heads(k, kv_heads, s.table(Role::key_norm), s.config.norm_epsilon, s.tokens());
    TRY(tap_both(TapPoint::q_norm, TapPoint::k_norm));
  }
  const bool has_own_rope = attention.window != 0 && s.pass.sliding_angles;
  const Buffer& angles = has_own_rope ? *s.pass.sliding_angles : *s.pass.angles;
  s.device.rotate(q, heads, attention.head_size, angles, s.tokens());
  s.device.rotate(k, kv_heads, attention.head_size, angles, s.tokens());
  return tap_both(TapPoint::q_rope, TapPoint::k_rope);
}

}  // namespace

// x += W (softmax(q K^T / sqrt(d)) V * sigmoid(gate))
Status forward(const AttentionConfig& attention, Step& s) {
  Buffer& q = s.scratch(AttentionConfig::queries);
  Buffer& out = s.scratch(AttentionConfig::outputs);
  Buffer* gates = attention.output_gate ? &s.scratch(AttentionConfig::gates) : nullptr;
  KvCache& cache = *s.memory->cache;
  const PagedAccess& paged = s.memory->slides ? s.batch.sliding : s.batch.full;
  const RowSplit split = attention.query_split();

  TRY(project_qkv(attention, s));
  for (const PageCopy copy : paged.copies) s.device.copy_page(cache, copy);
  s.device.store(cache, paged.tables, s.scratch(AttentionConfig::keys),
                 s.scratch(AttentionConfig::values), s.positions);
  std::optional<PageTables> of_wanted;
  if (s.drop_unwanted({&q, gates})) of_wanted = paged.tables.keeping(s.batch.wanted);
  if (s.tokens() == 0) return {};

  const QueryHeads heads{s.share.heads_of(split), attention.heads_per_kv_head(),
                         attention.score_scale, attention.window};
  s.device.attend(out, q, heads, cache, of_wanted ? *of_wanted : paged.tables, s.positions);
  if (gates != nullptr) s.device.sigmoid_gate(out, s.share.rows_of(split), *gates, s.tokens());
  TRY(s.exchange.gather(out, s.tokens(), split,
                        s.device.input_block(s.matrix(Role::attention_output))));
  TRY(s.tap(TapPoint::attention, out, attention.query_width()));
  return s.add_projection(Role::attention_output, out);
}

}  // namespace plumb
