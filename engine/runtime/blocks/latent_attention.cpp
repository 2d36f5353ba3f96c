#include "runtime/blocks/step.h"

namespace plumb {
namespace {

using Latent = LatentAttentionConfig;

// The queries of `heads`, and each token's key: its normed latent, then the part that rope turns.
void project_queries_and_key(const Latent& attention, Range heads, const Step& s) {
  Buffer& q = s.scratch(Latent::queries);
  Buffer& k = s.scratch(Latent::keys);
  const bool is_low_rank = attention.query_rank != 0;
  const Projection first[] = {{is_low_rank ? s.scratch(Latent::low_queries) : q,
                               s.matrix(is_low_rank ? Role::query_down : Role::query)},
                              {k, s.matrix(Role::kv_down)}};
  s.device.project(first, s.normed());
  if (is_low_rank) {
    const Projection second[] = {{q, s.matrix(Role::query)}};
    s.device.project(
        second,
        {first[0].out, {0, s.tokens()}, &s.table(Role::query_down_norm), Latent::norm_epsilon});
  }
  s.device.norm_heads(k, {0, 1}, attention.kv_rank, &s.table(Role::kv_norm), Latent::norm_epsilon,
                      s.tokens());
  constexpr RopePairs pairs = RopePairs::trailing_neighbours;
  s.device.rotate(q, heads, attention.query_size(), pairs, *s.pass.angles, s.tokens());
  s.device.rotate(k, {0, 1}, attention.key_size(), pairs, *s.pass.angles, s.tokens());
}

// out = value_up softmax([key_up q_plain, q_turned] K^T) latents, head by head.
void attend_to_latents(const Latent& attention, Range heads, const Step& s) {
  const Buffer& q = s.scratch(Latent::queries);
  Buffer& latent_q = s.scratch(Latent::latent_queries);
  Buffer& latent_out = s.scratch(Latent::latent_outputs);
  const uint64_t query_size = attention.query_size();
  const uint64_t key_size = attention.key_size();
  const uint64_t tokens = s.tokens();

  s.device.project_heads({latent_q, {0, key_size}, q, {0, query_size}, heads, tokens},
                         s.weights->head_matrices.at(Role::key_up));
  s.device.copy_heads({latent_q,
                       {attention.kv_rank, key_size},
                       q,
                       {attention.plain_size, query_size},
                       heads,
                       tokens},
                      attention.rope_size);
  s.device.attend(latent_out, latent_q, {heads, attention.heads, attention.score_scale},
                  *s.memory->cache, s.tables_left(s.batch.full.tables), s.positions);
  s.device.project_heads({s.scratch(Latent::outputs),
                          {0, attention.value_size},
                          latent_out,
                          {0, attention.kv_rank},
                          heads,
                          tokens},
                         s.weights->head_matrices.at(Role::value_up));
}

}  // namespace

Status forward(const LatentAttentionConfig& attention, Step& s) {
  Buffer& out = s.scratch(Latent::outputs);
  const Buffer& k = s.scratch(Latent::keys);
  const RowSplit split = attention.by_heads(attention.value_size);
  const Range heads = s.share.of_mixer().heads_of(split);

  project_queries_and_key(attention, heads, s);
  for (const PageCopy copy : s.batch.full.copies) s.device.copy_page(*s.memory->cache, copy);
  s.device.store(*s.memory->cache, s.batch.full.tables, k, k, s.positions);
  s.drop_unwanted({&s.scratch(Latent::queries)});
  if (s.tokens() == 0) return {};
  attend_to_latents(attention, heads, s);
  TRY(s.gather_heads(out, split, Role::attention_output));
  TRY(s.tap(TapPoint::attention, out, attention.heads * attention.value_size));
  return s.add_projection(Role::attention_output, out);
}

}  // namespace plumb
