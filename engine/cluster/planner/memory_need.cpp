#include "cluster/planner/memory_need.h"

#include <algorithm>

#include "compute/cpu/kernels.h"

namespace plumb {
namespace {

constexpr double float_bytes = sizeof(float);

double real(uint64_t count) { return static_cast<double>(count); }

// Clamped, so that a sum of a few cannot overflow.
uint64_t whole_bytes(double bytes) { return static_cast<uint64_t>(std::min(bytes, 0x1p60)); }

// Bytes for each value of a matrix's input.
double operand_bytes(const Problem& problem) {
  if (problem.settings.any_gpu) return float_bytes;
  const uint64_t block = input_block_of(problem.profile.usual_type(), problem.settings.precision);
  return block == 0 ? float_bytes : 1 + float_bytes / real(block);
}

double caches(const Problem& problem, const Share& share) {
  return real(share.layers.size() * problem.settings.sequences);
}

double widest_input(const ModelConfig& config) {
  return real(config.ffn_rows(std::max({config.d_ffn, config.d_model, config.query_width()})));
}

// As in ForwardPass::create(), with the device's copy of an input and its threads' scratch.
double buffer_bytes(const Problem& problem, const Share& share, uint64_t threads) {
  const ModelConfig& config = problem.config();
  const double batch = real(problem.settings.batch);
  const double columns =
      2 * real(config.d_model + config.head_size + config.query_width() + config.kv_width()) +
      real(config.ffn_rows(config.d_ffn) + config.experts.count);
  const double logits = share.embeds ? std::min(batch, real(logits_batch)) + 1 : 0;
  const double of_a_thread =
      real(cpu::matmul_scratch_bytes) +
      float_bytes *
          (2 * batch * real(cpu::task_rows) +
           real(cpu::attention_queries * (problem.settings.context + 2 * config.head_size)));
  return float_bytes * (batch * columns + logits * real(config.vocabulary)) +
         batch * widest_input(config) * operand_bytes(problem) + real(threads) * of_a_thread;
}

// As in ForwardPass::create(), with the device's copies of a normed input and of what experts give.
MemoryNeed need_on_gpu(const Problem& problem, const Share& share) {
  constexpr double waste = 1.04;  // Fragmentation of shared allocations.
  constexpr double fixed_bytes = 2 << 20;
  const ModelConfig& config = problem.config();
  const double batch = real(problem.settings.batch);
  const double columns = 3 * real(config.d_model) +
                         2 * real(config.head_size + config.query_width() + config.kv_width()) +
                         real(config.ffn_rows(config.d_ffn) + config.experts.count +
                              config.experts.used * share.residual.size());
  const double logits = std::min(batch, real(logits_batch)) * real(config.vocabulary);
  const double attention = real(share.heads.size() * (config.head_size + 5)) *
                           real(divide_up(problem.settings.context, 256));
  const CacheShape one_position{share.kv_heads, config.head_size, 1, problem.settings.cache_type};
  const double cache = real(one_position.bytes()) * real(round_up(problem.settings.context, 64)) *
                       caches(problem, share);
  return {
      whole_bytes(waste * problem.profile.weight_bytes_on_gpu(share)),
      whole_bytes(waste * cache * (problem.settings.cache_type == CacheType::q8_0 ? 36.0 / 34 : 1)),
      whole_bytes(float_bytes * (batch * columns + logits + attention) + fixed_bytes)};
}

// A message is held while it is packed, sent and received.
double message_bytes(const Problem& problem, const Layout& layout) {
  const ModelConfig& config = problem.config();
  const double batch = real(problem.settings.batch);
  const double shards = real(layout.shares.size());
  if (layout.split == Split::layers) return 3 * batch * real(config.d_model) * float_bytes;
  const double largest = batch * widest_input(config);
  return largest * (float_bytes / shards + 3 * operand_bytes(problem));
}

}  // namespace

MemoryNeed memory_need(const Problem& problem, const Layout& layout, size_t shard,
                       const NodeFacts& node) {
  const Share& share = layout.shares[shard];
  if (!node.gpu.empty()) return need_on_gpu(problem, share);
  const size_t shards = layout.shares.size();
  const CacheShape one_position{share.kv_heads, problem.config().head_size, 1,
                                problem.settings.cache_type};
  const double weights = problem.profile.weight_bytes(share);
  double working = buffer_bytes(problem, share, node.threads);
  if (shards > 1) {
    // Loading is over before the first pass, and the root sends before it loads its own.
    const double streamed = shard == 0 ? 0 : std::min(weights, real(stream_window_bytes(shards)));
    working = std::max(working + message_bytes(problem, layout), 2 * streamed);
  }
  return {whole_bytes(weights),
          whole_bytes(real(one_position.bytes()) * real(problem.settings.context) *
                      caches(problem, share)),
          whole_bytes(working), node.resident_bytes};
}

uint64_t backlog_for(const MemoryNeed& need, const Layout& layout) {
  return whole_bytes(real(need.working_bytes) * real(layout.shares.size() + 2));
}

uint64_t stream_window_bytes(size_t nodes) {
  return std::clamp<uint64_t>((32 << 20) / nodes, 1 << 20, 8 << 20);
}

double exchanged_bytes(const Problem& problem) {
  const ModelConfig& config = problem.config();
  return 2 * real(config.d_model) * float_bytes +
         real(config.query_width() + config.ffn_rows(config.d_ffn)) * operand_bytes(problem);
}

}  // namespace plumb
