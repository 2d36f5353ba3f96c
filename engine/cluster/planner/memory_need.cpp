#include "cluster/planner/memory_need.h"

#include <algorithm>

#include "compute/cpu/attention.h"
#include "runtime/state/capacity.h"

namespace plumb {
namespace {

constexpr double float_bytes = sizeof(float);

double real(uint64_t count) { return static_cast<double>(count); }

// Clamped, so that a sum of a few cannot overflow.
uint64_t whole_bytes(double bytes) { return static_cast<uint64_t>(std::min(bytes, 0x1p60)); }

// Bytes for each value of a matrix's input.
double operand_bytes(const Problem& problem) {
  const uint64_t block = input_block_of(problem.profile.usual_type(), problem.settings.precision);
  return block == 0 ? float_bytes : 1 + float_bytes / real(block);
}

double widest_input(const Problem& problem) {
  return real(problem.profile.needs().widest_input.values());
}

// KV pages, indexers' keys, and recurrent states with their snapshots.
double state_bytes(const Problem& problem, const Share& share) {
  const StateCapacity capacity(problem.profile.needs(), problem.settings);
  double bytes =
      float_bytes * problem.profile.recurrent_floats(share) * real(capacity.all_states());
  for (const ModelProfile::Caches& alike : problem.profile.caches(share, problem.settings)) {
    if (alike.spec.owner) continue;
    bytes += alike.layers * real(alike.shape.bytes_per_position()) * real(alike.shape.capacity());
    if (alike.index)
      bytes += alike.layers * float_bytes * real(alike.index->rows()) *
               real(cpu::padded_stride(alike.index->size));
  }
  return bytes;
}

// What PassMemory has for each token of a batch: the blocks' scratch, the residual and its twin,
// the layers' inputs and theirs, the angles of two ropes and of pooled blocks, the router's scores,
// and the residual streams with their weights.
double activations(const Problem& problem) {
  const ModelNeeds& needs = problem.profile.needs();
  const ModelConfig& config = problem.config();
  double values = 2 * real(config.d_model + config.layer_input_width() + config.rope_pairs +
                           config.sliding_rope_pairs + needs.experts.count);
  values += real(2 * config.rope_pairs * needs.pooled_blocks.size());
  if (config.streams().count != 0)
    values += real(config.residual_width() + config.streams().weights());
  for (const auto& [shape, count] : needs.scratch) values += real(shape.values()) * real(count);
  return values;
}

double thread_bytes(const Problem& problem, uint64_t head_size) {
  return real(cpu::matmul_scratch_bytes) +
         float_bytes * (2 * real(problem.settings.batch) * real(cpu::task_rows) +
                        real(cpu::attention_queries * (cpu::score_stride + 3 * head_size)));
}

// The ranks of an indexer's blocks, and on a CPU the keys that are gathered and the threads'
// scratch.
double sparse_bytes(const Problem& problem, const Share& share, std::optional<uint64_t> threads) {
  double gathered = 0;
  double ranked = 0;
  for (const ModelProfile::Caches& alike : problem.profile.caches(share, problem.settings)) {
    const uint64_t places = cpu::gathered_tokens * round_up(alike.shape.most_seen, page_positions);
    if (threads)
      gathered = std::max(gathered, real(places) * real(alike.shape.bytes_per_position()));
    if (!alike.index) continue;
    const double ranks = real(IndexShape::tokens_at_once * alike.index->blocks());
    const double of_a_thread =
        float_bytes * real(cpu::task_rows * (cpu::task_rows + alike.index->size));
    ranked = std::max(ranked, threads ? 2 * float_bytes * ranks + real(*threads) * of_a_thread
                                      : float_bytes * ranks);
  }
  return gathered + ranked;
}

// With the device's copy of an input, and its threads' scratch.
double buffer_bytes(const Problem& problem, const Share& share, uint64_t threads) {
  const double batch = real(problem.settings.batch);
  const double logits = share.embeds ? std::min(batch, real(logits_batch)) + 1 : 0;
  uint64_t head_size = 0;
  for (const ModelProfile::Caches& alike : problem.profile.caches(share, problem.settings))
    head_size = std::max(head_size, alike.shape.head_size);
  double of_a_thread = thread_bytes(problem, head_size);
  if (threads > 1) {
    using Spans = cpu::AttentionSpans;
    of_a_thread += float_bytes * real(Spans::results_of_a_thread * Spans::result_floats(head_size));
  }
  // A group's input, and keys that are widened to serve as values.
  if (const auto* compressed = problem.config().first<CompressedAttentionConfig>())
    of_a_thread += float_bytes * (batch * real(compressed->group_width()) +
                                  real(2 * cpu::attention_stretch * head_size));
  const double streams = real(problem.config().residual_width());
  double input = std::max(widest_input(problem), streams) * operand_bytes(problem);
  if (problem.config().streams().sinkhorn_steps != 0)
    input += streams * float_bytes;  // Never rounded.
  return float_bytes * (batch * activations(problem) + logits * real(problem.config().vocabulary)) +
         batch * input + real(threads) * of_a_thread + sparse_bytes(problem, share, threads);
}

// For each token, what a GPU keeps between dispatches: normed and quantized inputs, what experts
// give, the recurrent blocks' operands and results, and those of latent attention's heads.
double gpu_scratch(const Problem& problem, const Share& share) {
  constexpr double quantized =
      2 * 12.0 / 32;  // At most two block sizes, at 12 words for 32 values.
  const ModelConfig& config = problem.config();
  const uint64_t experts = problem.settings.cpu_moe ? 0 : problem.profile.needs().experts.used;
  double values =
      real(2 * config.d_model + experts * share.rows_of(config.residual_split()).size());
  if (problem.settings.precision == Precision::fast) values += quantized * activations(problem);
  // Folded matrices have their inputs once more, transformed and then quantized.
  if (problem.profile.has_folded_matrices()) values += (1 + quantized) * activations(problem);
  if (const auto* delta = config.first<DeltaNetConfig>())
    values += real(2 * (delta->key_width() + delta->value_heads) + delta->value_width);
  if (const auto* mamba = config.first<MambaConfig>())
    values += real(2 * (mamba->group_width() + mamba->heads));
  if (const auto* latent = config.first<LatentAttentionConfig>()) {
    values += real(share.of_mixer().heads_of(latent->by_heads(1)).size() *
                   (latent->plain_size + 2 * latent->kv_rank + latent->value_size));
  }
  if (const auto* compressed = config.first<CompressedAttentionConfig>()) {
    values +=
        real(compressed->query_rank +
             share.of_mixer()
                 .rows_of(compressed->by_groups(compressed->group_width() + compressed->group_rank))
                 .size());
  }
  return values;
}

// With the results of attention's spans.
MemoryNeed need_on_gpu(const Problem& problem, const Share& share) {
  constexpr double waste = 1.04;  // Fragmentation of shared allocations.
  constexpr double fixed_bytes = 2 << 20;
  const ModelConfig& config = problem.config();
  const double batch = real(problem.settings.batch);
  const double columns = activations(problem) + gpu_scratch(problem, share);
  const double logits = std::min(batch, real(logits_batch)) * real(config.vocabulary);
  double spans = 0;
  for (const ModelProfile::Caches& alike : problem.profile.caches(share, problem.settings)) {
    const uint64_t heads =
        alike.shape.kv_heads.size() * alike.spec.kv_heads.sharing * alike.spec.readers;
    spans = std::max(spans, real(heads * (alike.shape.head_size + 2)) *
                                real(pages_for(problem.settings.context)));
  }
  const double growth = problem.settings.cache_type == CacheType::q8_0 ? 36.0 / 34 : 1;
  const WeightPart part = problem.settings.cpu_moe ? WeightPart::others : WeightPart::all;
  return {whole_bytes(waste * problem.profile.weight_bytes_on_gpu(share, part)),
          whole_bytes(waste * growth * state_bytes(problem, share)),
          whole_bytes(float_bytes * (batch * columns + logits + spans) +
                      sparse_bytes(problem, share, std::nullopt) + fixed_bytes)};
}

// The weights, and for each token the residual twice, the router's scores, and the inputs of its
// experts' matrices.
double host_expert_bytes(const Problem& problem, const Share& share, uint64_t threads) {
  if (problem.profile.mixture_layers(share) == 0) return 0;
  const Experts& experts = problem.profile.needs().experts;
  const double d_model = real(problem.config().d_model);
  const double inputs = std::max(widest_input(problem), real(experts.used) * d_model);
  const double of_a_token =
      float_bytes * (3 * d_model + real(experts.count) + widest_input(problem)) +
      inputs * operand_bytes(problem);
  return problem.profile.weight_bytes(share, WeightPart::routed_experts) +
         real(problem.settings.batch) * of_a_token + real(threads) * thread_bytes(problem, 0);
}

// A message is held while it is packed, sent and received.
double message_bytes(const Problem& problem, const Layout& layout) {
  const ModelConfig& config = problem.config();
  const double batch = real(problem.settings.batch);
  const double shards = real(layout.shares.size());
  if (layout.split == Split::layers)
    return 3 * batch * real(config.residual_width() + config.layer_input_width()) * float_bytes;
  const double largest = batch * widest_input(problem);
  // These are sent in f32.
  const auto* mamba = config.first<MambaConfig>();
  uint64_t unrounded = std::max(config.layer_input_width(), mamba != nullptr ? mamba->width : 0);
  for (const LayerConfig& layer : config.layers) {
    if (layer.ngrams) unrounded = std::max(unrounded, layer.ngrams->width());
  }
  return std::max(largest * (float_bytes / shards + 3 * operand_bytes(problem)),
                  3 * batch * real(unrounded) * float_bytes);
}

}  // namespace

MemoryNeed memory_need(const Problem& problem, const Layout& layout, size_t shard,
                       const NodeFacts& node) {
  const Share& share = layout.shares[shard];
  if (node.is_gpu()) {
    MemoryNeed need = need_on_gpu(problem, share);
    if (problem.settings.cpu_moe)
      need.expert_bytes = whole_bytes(host_expert_bytes(problem, share, node.threads));
    return need;
  }
  const size_t shards = layout.shares.size();
  const double weights = problem.profile.weight_bytes(share);
  double working = buffer_bytes(problem, share, node.threads);
  if (shards > 1) {
    // Loading is over before the first pass, and the root sends before it loads its own.
    const double streamed = shard == 0 ? 0 : std::min(weights, real(stream_window_bytes(shards)));
    working = std::max(working + message_bytes(problem, layout), 2 * streamed);
  }
  return {whole_bytes(weights), whole_bytes(state_bytes(problem, share)), whole_bytes(working),
          node.resident_bytes};
}

uint64_t backlog_for(const MemoryNeed& need, const Layout& layout) {
  return whole_bytes(std::min(real(need.working_bytes) * real(layout.shares.size() + 2), 0x1p56));
}

uint64_t stream_window_bytes(size_t nodes) {
  return std::clamp<uint64_t>((32 << 20) / nodes, 1 << 20, 8 << 20);
}

double exchanged_bytes(const Problem& problem, const ModelProfile::Gathers& gathers,
                       bool rounds_residual) {
  constexpr double squares = float_bytes / cpu::ActivationBlock::size;
  const double rounded = std::min(float_bytes, operand_bytes(problem) + squares);
  const double saved = rounds_residual ? gathers.roundable * (float_bytes - rounded) : 0;
  return gathers.floats * float_bytes + gathers.inputs * operand_bytes(problem) - saved;
}

}  // namespace plumb
