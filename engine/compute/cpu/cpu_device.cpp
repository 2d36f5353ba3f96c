#include "compute/cpu/cpu_device.h"

#include <algorithm>

#include "compute/cpu/attention.h"
#include "compute/cpu/definitions.h"
#include "compute/cpu/elementwise.h"
#include "compute/cpu/indexer.h"
#include "compute/cpu/matmul.h"
#include "compute/cpu/norms.h"
#include "compute/cpu/recurrence.h"
#include "compute/cpu/self_test.h"

namespace plumb::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(const DeviceOptions& options, std::unique_ptr<ThreadPool> pool)
      : isa_(options.isa),
        kernels_(*options.isa.kernels),
        precision_(options.precision),
        pool_(std::move(pool)),
        matmul_(kernels_, *pool_, options.precision, options.batch),
        attention_(kernels_, *pool_),
        indexer_(kernels_, *pool_),
        recurrence_(kernels_, *pool_) {}

  std::string name() const override { return "cpu"; }

  Result<std::unique_ptr<Buffer>> make_buffer(uint64_t tokens, uint64_t columns) override {
    return std::make_unique<HostBuffer>(TRY(HostBuffer::allocate(tokens, columns)));
  }

  Result<std::unique_ptr<Routes>> make_routes(uint64_t tokens, const Experts& experts) override {
    auto routes = std::make_unique<HostRoutes>(TRY(HostBuffer::allocate(tokens, 2 * experts.count)),
                                               tokens, experts);
    TRY(matmul_.reserve_for(*routes));
    return routes;
  }

  Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape) override {
    TRY(test_attention_kernel(isa_, shape.type));
    return attention_.make_cache(shape);
  }

  Result<std::unique_ptr<Buffer>> make_index(const IndexShape& shape) override {
    TRY(test_matrix_kernels(isa_, tensor_type(TypeId::f32)));
    TRY(indexer_.reserve_for(shape));
    return make_buffer(shape.rows(), shape.size);
  }

  Status prepare(const Mixer& mixer) override {
    if (const auto* latent = std::get_if<LatentAttentionConfig>(&mixer))
      return matmul_.reserve_for_heads(std::max(latent->plain_size, latent->kv_rank));
    if (const auto* compressed = std::get_if<CompressedAttentionConfig>(&mixer))
      return matmul_.reserve_for_heads(compressed->group_width());
    if (!is_recurrent(mixer)) return {};
    if (const auto* delta = std::get_if<DeltaNetConfig>(&mixer))
      TRY(recurrence_.reserve_for(delta->key_size, delta->value_size()));
    if (const auto* mamba = std::get_if<MambaConfig>(&mixer))
      TRY(recurrence_.reserve_for(mamba->state_size, mamba->head_size()));
    return test_recurrent_kernels(isa_);
  }

  Result<std::unique_ptr<Matrix>> load_matrix(const Tensor& weights, const Tensor* bias,
                                              Range rows) override {
    TRY(test_matrix_kernels(isa_, *weights.type));
    auto matrix = TRY(pack_matrix(weights, bias, rows, kernels_, arena_, *pool_));
    TRY(matmul_.reserve_for(*matrix));
    return matrix;
  }

  uint64_t input_block(const Matrix& matrix) const override {
    return packed(matrix).input_block(precision_);
  }

  void prefetch_weights() override {
    constexpr size_t cache_line = 64;
    constexpr size_t step_bytes = 64 << 10;
    constexpr size_t most_bytes = 8 << 20;  // Within a usual last-level cache.
    if (std::exchange(prefetched_from_, matmul_.end_of_last_matrix()) !=
        matmul_.end_of_last_matrix()) {
      to_prefetch_ = arena_.from(prefetched_from_);
      to_prefetch_ = to_prefetch_.first(std::min(to_prefetch_.size(), most_bytes));
    }
    const size_t count = std::min(to_prefetch_.size(), step_bytes);
    // Loads, since most of a burst of prefetch instructions is dropped.
    const volatile std::byte* bytes = to_prefetch_.data();
    for (size_t at = 0; at < count; at += cache_line) std::ignore = std::byte{bytes[at]};
    to_prefetch_ = to_prefetch_.subspan(count);
  }

  void write(Buffer& out, Range tokens, Range columns, std::span<const float> values) override {
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::ranges::copy(values.subspan(i * columns.size(), columns.size()),
                        host(out).row(tokens.begin + i) + columns.begin);
    }
  }

  Status read(const Buffer& x, Range tokens, Range columns, std::span<float> values) override {
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::copy_n(host(x).row(tokens.begin + i) + columns.begin, columns.size(),
                  values.data() + i * columns.size());
    }
    return {};
  }

  void look_up(Buffer& out, const Matrix& table, std::span<const TokenId> ids,
               float scale) override {
    const PackedMatrix& matrix = packed(table);
    pool_->run(ids.size(), [&](size_t token, size_t) {
      if (!matrix.rows.contains(ids[token])) return;
      const std::span row(host(out).row(token), matrix.columns);
      matrix.decode_row(ids[token], row);
      for (float& value : row) value *= scale;
    });
  }

  void keep_tokens(Buffer& x, std::span<const uint32_t> tokens) override {
    HostBuffer& buffer = host(x);
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i] != i) std::copy_n(buffer.row(tokens[i]), buffer.columns(), buffer.row(i));
    }
  }

  void copy_rows(Buffer& out, const Buffer& x, std::span<const RowCopy> copies) override {
    for (const RowCopy copy : copies) {
      const float* from = host(x).row(copy.from);
      std::transform(from, from + host(x).columns(), host(out).row(copy.to), definition::floored);
    }
  }

  void project(std::span<const Projection> projections, const Input& input) override {
    matmul_.project(projections, input);
  }

  void project_add(Buffer& out, const Matrix& matrix, const Input& input) override {
    matmul_.project_add(out, packed(matrix), input);
  }

  void project_heads(const HeadMapping& mapping,
                     std::span<const std::unique_ptr<Matrix>> matrices) override {
    matmul_.project_heads(mapping, matrices);
  }

  void copy_heads(const HeadMapping& mapping, uint64_t size) override {
    pool_->run(mapping.tokens, [&](size_t token, size_t) {
      for (uint64_t head = mapping.heads.begin; head < mapping.heads.end; ++head) {
        std::copy_n(host(mapping.x).row(token) + mapping.from.of(head), size,
                    host(mapping.out).row(token) + mapping.to.of(head));
      }
    });
  }

  void glu(Buffer& out, const Matrix* gate, const Matrix& up, const Input& input,
           Gating gating) override {
    matmul_.glu(out, gate, up, input, gating);
  }

  void add_normed(Buffer& out, const Input& input) override {
    const size_t columns = host(out).columns();
    const float* weight = host(*input.norm_weight).row(0);
    pool_->run(input.tokens.size(), [&](size_t token, size_t) {
      const float* x = host(input.x).row(input.tokens.begin + token);
      const float factor = inverse_rms(kernels_, {x, columns}, input.norm_epsilon);
      float* to = host(out).row(token);
      for (size_t i = 0; i < columns; ++i) to[i] += x[i] * weight[i] * factor;
    });
  }

  void layer_norm(Buffer& out, const Input& input, const Buffer& bias) override {
    pool_->run(input.tokens.size(), [&](size_t token, size_t) {
      kernels_.layer_norm({host(input.x).row(input.tokens.begin + token),
                           host(*input.norm_weight).row(0), host(bias).row(0), host(out).columns(),
                           input.norm_epsilon, host(out).row(token)});
    });
  }

  void clamp(Buffer& out, const Buffer& x, Clamp range, uint64_t tokens) override {
    pool_->run(tokens, [&](size_t token, size_t) {
      definition::clamp({host(x).row(token), host(x).columns()}, range.least, range.most,
                        host(out).row(token));
    });
  }

  void route(Routes& routes, const Router& router, const Input& input) override {
    matmul_.route(static_cast<HostRoutes&>(routes), router, input);
  }

  void expert_glu(Buffer& out, std::span<const Expert> experts, const Routes& routes,
                  const Input& input, Gating gating) override {
    matmul_.expert_glu(out, experts, static_cast<const HostRoutes&>(routes), input, gating);
  }

  void expert_project(Buffer& out, std::span<const Expert> experts, const Routes& routes,
                      const Buffer& hidden, bool adds) override {
    matmul_.expert_project(out, experts, static_cast<const HostRoutes&>(routes), hidden, adds);
  }

  void norm_heads(Buffer& x, Range heads, uint64_t head_size, const Buffer* weight, float epsilon,
                  uint64_t tokens) override {
    const bool is_shared = weight == nullptr || host(*weight).columns() == head_size;
    pool_->run(tokens, [&](size_t token, size_t) {
      for (uint64_t head = heads.begin; head < heads.end; ++head) {
        const uint64_t column = head * head_size;
        norm_in_place(kernels_, std::span(host(x).row(token) + column, head_size),
                      weight != nullptr ? host(*weight).row(0) + (is_shared ? 0 : column) : nullptr,
                      epsilon);
      }
    });
  }

  void rotate(Buffer& x, Range heads, uint64_t head_size, RopePairs pairs, const Buffer& angles,
              uint64_t tokens) override {
    pool_->run(tokens, [&](size_t token, size_t) {
      for (uint64_t head = heads.begin; head < heads.end; ++head) {
        rotate_head(std::span(host(x).row(token) + head * head_size, head_size), pairs,
                    {host(angles).row(token), host(angles).columns()});
      }
    });
  }

  void store(KvCache& cache, const PageTables& tables, const Buffer& keys, const Buffer& values,
             std::span<const uint32_t> positions) override {
    attention_.store(cache, tables, host(keys), host(values), positions);
  }

  void copy_page(KvCache& cache, PageCopy copy) override { Attention::copy_page(cache, copy); }

  void copy_entry_page(KvCache& cache, PageCopy copy) override {
    Attention::copy_entry_page(cache, copy);
  }

  void attend(Buffer& out, const Buffer& queries, QueryHeads heads, const KvCache& cache,
              const PageTables& tables, std::span<const uint32_t> positions) override {
    attention_.attend(host(out), host(queries), heads, cache, tables, positions);
  }

  void choose_blocks(Buffer& chosen, const BlockScores& scores, const PageTables& tables,
                     std::span<const uint32_t> positions) override {
    indexer_.choose_blocks(host(chosen), scores, tables, positions);
  }

  void attend_sparsely(Buffer& out, const Buffer& queries, QueryHeads heads, const KvCache& cache,
                       const PageTables& tables, std::span<const uint32_t> positions,
                       const Selection& selection) override {
    attention_.attend_sparsely(host(out), host(queries), heads, cache, tables, positions,
                               selection);
  }

  void pool_keys(Buffer& out, const Pooling& pooling, std::span<const StateRun> runs,
                 std::span<const uint32_t> positions) override {
    recurrence_.pool_keys(host(out), pooling, runs, positions);
  }

  void mix_streams(const StreamMix& mix, uint64_t tokens) override {
    pool_->run(tokens, [&](size_t token, size_t) { mix_row(kernels_, mix, token); });
  }

  void weigh_streams(Buffer& weights, const StreamsConfig& streams, const Buffer& scales,
                     const Buffer& biases, uint64_t tokens) override {
    pool_->run(tokens, [&](size_t token, size_t) {
      weigh_row(host(weights).row(token), streams, host(scales), host(biases));
    });
  }

  void match_streams(Buffer& gates, const Buffer& keys, const Buffer& queries,
                     uint64_t tokens) override {
    const size_t streams = host(gates).columns();
    const size_t width = host(keys).columns() / streams;
    pool_->run(tokens, [&](size_t token, size_t) {
      for (size_t i = 0; i < streams; ++i) {
        host(gates).row(token)[i] = match_gate({host(keys).row(token) + i * width, width},
                                               host(queries).row(token) + i * width);
      }
    });
  }

  void combine(Buffer& x, Range columns, Combination how, const SecondOperand& y,
               uint64_t tokens) override {
    pool_->run(tokens, [&](size_t token, size_t) {
      combine_row(kernels_, host(x).row(token), columns, how, y, token);
    });
  }

  void convolve(std::span<const Convolution> convolutions,
                std::span<const StateRun> runs) override {
    recurrence_.convolve(convolutions, runs);
  }

  void delta_rule(Buffer& out, const DeltaRule& rule, std::span<const StateRun> runs) override {
    recurrence_.delta_rule(host(out), rule, runs);
  }

  void selective_scan(Buffer& out, const SelectiveScan& scan,
                      std::span<const StateRun> runs) override {
    recurrence_.selective_scan(host(out), scan, runs);
  }

  void cap_logits(Buffer& logits, uint64_t tokens, uint64_t vocabulary, float cap) override {
    constexpr size_t each = 4096;
    const size_t parts = divide_up(vocabulary, each);
    pool_->run(tokens * parts, [&](size_t task, size_t) {
      const size_t first = task % parts * each;
      cap_row({host(logits).row(task / parts) + first, std::min<size_t>(each, vocabulary - first)},
              cap, kernels_);
    });
  }

  Result<std::vector<RowSummary>> summarize_logits(const Buffer& logits, uint64_t token,
                                                   uint64_t vocabulary,
                                                   std::span<const LogitsQuery> queries) override {
    return summarize_row(std::span(host(logits).row(token), vocabulary), queries, kernels_,
                         pool_.get());
  }

 private:
  Isa isa_;
  const KernelSet& kernels_;
  Precision precision_;
  std::unique_ptr<ThreadPool> pool_;
  WeightArena arena_;
  const std::byte* prefetched_from_ = nullptr;
  std::span<const std::byte> to_prefetch_;
  Matmul matmul_;
  Attention attention_;
  Indexer indexer_;
  Recurrence recurrence_;
};

}  // namespace

Result<std::unique_ptr<Device>> open_device(const DeviceOptions& options) {
  TRY(test_vector_kernels(options.isa));
  auto pool = TRY(ThreadPool::create(options.threads));
  return std::make_unique<CpuDevice>(options, std::move(pool));
}

}  // namespace plumb::cpu
