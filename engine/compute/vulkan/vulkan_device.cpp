#include <algorithm>

#include "compute/vulkan/attention.h"
#include "compute/vulkan/norms.h"
#include "compute/vulkan/probe.h"
#include "compute/vulkan/products.h"
#include "compute/vulkan/recurrence.h"

namespace plumb::vulkan {
namespace {

template <class Word, class Value>
std::span<Word> as_words(std::span<Value> values) {
  return {reinterpret_cast<Word*>(values.data()), values.size()};
}

Ending ending_for(Activation activation) {
  return activation == Activation::silu ? Ending::times_silu : Ending::times_gelu;
}

class VulkanDevice final : public Device {
 public:
  VulkanDevice(std::shared_ptr<Context> context, const GpuOptions& options,
               std::unique_ptr<ThreadPool> pool)
      : context_(std::move(context)),
        batch_(options.batch),
        precision_(options.precision),
        pool_(std::move(pool)),
        arena_(*context_, options.budget_bytes),
        stream_(*context_, arena_, options.path),
        products_(*context_, arena_, stream_, *pool_),
        attention_(*context_, arena_, stream_),
        scratch_(stream_) {}

  Status start() {
    TRY(stream_.start());
    indices_ = TRY(arena_.take(4 * batch_));
    return {};
  }

  Result<Forms> probe() { return probe_forms(context_->gpu, arena_, stream_); }

  std::string name() const override { return context_->label; }

  Result<std::unique_ptr<Buffer>> make_buffer(uint64_t tokens, uint64_t columns) override {
    TRY(context_->check_buffer(4 * tokens * GpuBuffer::stride_for(columns)));
    return std::make_unique<GpuBuffer>(TRY(new_buffer(stream_, tokens, columns)));
  }

  Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape) override {
    return attention_.make_cache(shape);
  }

  Result<std::unique_ptr<Routes>> make_routes(uint64_t tokens, const Experts& experts) override {
    auto routes = std::make_unique<GpuRoutes>();
    routes->experts = experts;
    routes->scores = TRY(new_buffer(stream_, tokens, experts.count));
    routes->first_choice = experts.count + tokens * experts.used;
    routes->lists = TRY(arena_.take(16 * (routes->first_choice + tokens * experts.used)));
    return routes;
  }

  Result<std::unique_ptr<Matrix>> load_matrix(const Tensor& weights, const Tensor* bias,
                                              Range rows) override {
    return TRY(products_.load(weights, bias, rows));
  }

  uint64_t input_block(const Matrix& matrix) const override {
    return input_block_of(*on_gpu(matrix).format.type, precision_);
  }

  // A driver resets a GPU that stays busy for a few seconds, so a prompt goes layer by layer.
  Status enter(std::optional<uint64_t> layer, uint64_t tokens) override {
    stream_.set_layer(layer);
    constexpr uint64_t few_tokens = 8;
    return tokens > few_tokens ? stream_.finish() : stream_.health();
  }

  Status finish() override { return stream_.finish(); }

  void write(Buffer& out, Range tokens, Range columns, std::span<const float> values) override {
    stream_.upload(on_gpu(out).block(tokens, columns), as_words<const uint32_t>(values));
  }

  Status read(const Buffer& x, Range tokens, Range columns, std::span<float> values) override {
    return stream_.download(on_gpu(x).block(tokens, columns), as_words<uint32_t>(values));
  }

  void look_up(Buffer& out, const Matrix& table, std::span<const TokenId> ids,
               float scale) override {
    const GpuMatrix& matrix = on_gpu(table);
    const Span list = listed(ids);
    for (const GpuMatrix::Piece& piece : matrix.pieces) {
      stream_.dispatch({"embedding", matrix.name},
                       {Shader::look_up, matrix.format.shader_constants()},
                       {piece.span, list, on_gpu(out).span},
                       {piece.rows.begin, piece.rows.size(), matrix.runs(),
                        matrix.format.panel_words(matrix.columns), on_gpu(out).stride, scale},
                       {divide_up(matrix.runs(), group_threads), ids.size(), 1});
    }
  }

  void keep_tokens(Buffer& x, std::span<const uint32_t> tokens) override {
    if (tokens.empty() || tokens.back() + 1 == tokens.size()) return;
    const GpuBuffer& buffer = on_gpu(x);
    stream_.dispatch({"keep"}, {Shader::keep_tokens}, {listed(tokens), buffer.span},
                     {tokens.size(), buffer.stride, buffer.rows - 1},
                     {divide_up(buffer.stride, group_threads), 1, 1});
  }

  void project(std::span<const Projection> projections, const Input& input) override {
    Operands in = operands(input);
    for (const Projection& each : projections) in.prepare_for(on_gpu(each.matrix));
    stream_.side_by_side([&] {
      for (const Projection& each : projections) {
        products_.multiply(on_gpu(each.matrix), {"projection", in, in.tokens(), on_gpu(each.out)});
      }
    });
  }

  void project_add(Buffer& out, const Matrix& matrix, const Input& input) override {
    const Operands in = operands(input).prepare_for(on_gpu(matrix));
    products_.multiply(on_gpu(matrix), {"projection", in, in.tokens(), on_gpu(out), Ending::add});
  }

  void glu(Buffer& out, const Matrix& gate, const Matrix& up, const Input& input,
           Activation activation) override {
    const Operands in = operands(input).prepare_for(on_gpu(gate)).prepare_for(on_gpu(up));
    products_.multiply(on_gpu(gate), {"glu", in, in.tokens(), on_gpu(out)});
    products_.multiply(on_gpu(up), {"glu", in, in.tokens(), on_gpu(out), ending_for(activation)});
  }

  void add_normed(Buffer& out, const Input& input) override {
    rms_norm(stream_, on_gpu(out), input, {0, 1}, NormKind::added_rms);
  }

  void route(Routes& routes, const Matrix& router, const Input& input) override {
    auto& own = static_cast<GpuRoutes&>(routes);
    const Experts& experts = own.experts;
    const Operands in =
        Operands(stream_, scratch_, input, Precision::exact).prepare_for(on_gpu(router));
    own.tokens = in.tokens();
    products_.multiply(on_gpu(router), {"router", in, own.tokens, own.scores});
    stream_.dispatch(
        {"router"}, {Shader::route, {static_cast<uint32_t>(experts.used)}},
        {own.scores.span, own.lists},
        {experts.count, own.first_choice, own.scores.stride, experts.renormalize ? 1U : 0U},
        {own.tokens, 1, 1});
    const uint64_t choices = own.tokens * experts.used;
    stream_.dispatch({"router"}, {Shader::sort_by_expert}, {own.lists},
                     {experts.count, own.first_choice, choices, experts.used},
                     {divide_up(std::max(choices, experts.count), group_threads), 1, 1});
  }

  void expert_glu(Buffer& out, std::span<const Expert> experts, const Routes& routes,
                  const Input& input, Activation activation) override {
    Operands in = operands(input);
    for (const Expert& expert : experts)
      in.prepare_for(on_gpu(*expert.gate)).prepare_for(on_gpu(*expert.up));
    Product product{.name = "experts",
                    .in = in,
                    .tokens = in.tokens(),
                    .out = on_gpu(out),
                    .routes = &on_gpu(routes)};
    products_.multiply(experts, &Expert::gate, product);
    product.ending = ending_for(activation);
    products_.multiply(experts, &Expert::up, product);
  }

  void expert_project_add(Buffer& out, std::span<const Expert> experts, const Routes& routes,
                          const Buffer& hidden) override {
    const GpuRoutes& own = on_gpu(routes);
    const Range columns = on_gpu(*experts.front().down).rows;
    const GpuBuffer& by_slot =
        scratch_.get(Scratch::Use::by_slot, batch_ * own.experts.used, columns.size());
    Operands in = operands({hidden, {0, own.tokens * own.experts.used}});
    for (const Expert& expert : experts) in.prepare_for(on_gpu(*expert.down));
    products_.multiply(experts, &Expert::down,
                       {"experts", in, own.tokens, by_slot, Ending::store, true, &own, true});
    stream_.dispatch({"experts"}, {Shader::mix_experts},
                     {own.lists, by_slot.span, on_gpu(out).span},
                     {own.first_choice, own.experts.used, columns.begin, columns.size(),
                      by_slot.stride, on_gpu(out).stride},
                     {divide_up(columns.size(), group_threads), own.tokens, 1});
  }

  void norm_heads(Buffer& x, Range heads, const Buffer& weight, float epsilon,
                  uint64_t tokens) override {
    rms_norm(stream_, on_gpu(x), {x, {0, tokens}, &weight, epsilon}, heads);
  }

  void rotate(Buffer& x, Range heads, uint64_t head_size, const Buffer& angles,
              uint64_t tokens) override {
    const uint64_t pairs = on_gpu(angles).columns / 2;
    stream_.dispatch(
        {"rope"}, {Shader::rotate}, {on_gpu(angles).span, on_gpu(x).span},
        {heads.begin, heads.size(), head_size, pairs, on_gpu(x).stride, on_gpu(angles).stride},
        {divide_up(heads.size() * pairs, group_threads), tokens, 1});
  }

  void store(KvCache& cache, const PageTables& tables, const Buffer& keys, const Buffer& values,
             std::span<const uint32_t> positions) override {
    for_each_run(tables, positions, [&](Span list, CachedRun run, auto of_run) {
      for (const GpuCache::Piece& piece : on_gpu(cache).pieces)
        attention_.store(piece, on_gpu(keys), on_gpu(values), list, run, of_run);
    });
  }

  void copy_page(KvCache& cache, PageCopy copy) override {
    for (const GpuCache::Piece& piece : on_gpu(cache).pieces) attention_.copy_page(piece, copy);
  }

  void attend(Buffer& out, const Buffer& queries, QueryHeads heads, const KvCache& cache,
              const PageTables& tables, std::span<const uint32_t> positions) override {
    for_each_run(tables, positions, [&](Span list, CachedRun run, auto of_run) {
      for (const GpuCache::Piece& piece : on_gpu(cache).pieces)
        attention_.attend(on_gpu(out), on_gpu(queries), heads, piece, list, run, of_run);
    });
  }

  Status prepare(const DeltaNetConfig& /*config*/) override { return {}; }

  void sigmoid_gate(Buffer& x, Range columns, const Buffer& gates, uint64_t tokens) override {
    vulkan::sigmoid_gate(stream_, on_gpu(x), columns, on_gpu(gates), tokens);
  }

  void convolve(std::span<const Convolution> convolutions,
                std::span<const StateRun> runs) override {
    vulkan::convolve(stream_, convolutions, runs);
  }

  void delta_rule(Buffer& out, const DeltaRule& rule, std::span<const StateRun> runs) override {
    vulkan::delta_rule(stream_, scratch_, on_gpu(out), rule, runs);
  }

 private:
  template <class Work>
  void for_each_run(const PageTables& tables, std::span<const uint32_t> positions,
                    const Work& work) {
    std::vector<uint32_t> both(positions.begin(), positions.end());
    both.insert(both.end(), tables.pages.begin(), tables.pages.end());
    const Span list = listed(both);
    for (CachedRun run : tables.runs) {
      run.table += static_cast<uint32_t>(positions.size());
      work(list, run, positions.subspan(run.tokens.begin, run.tokens.size()));
    }
  }

  // Layer after layer has the same positions and pages, so they are uploaded once.
  Span listed(std::span<const uint32_t> values) {
    if (4 * values.size() > indices_.bytes) {
      const Result<Span> larger = arena_.take(8 * values.size());
      stream_.fail(larger.status());
      if (!larger.ok()) return indices_;
      indices_ = *larger;
    }
    if (!std::ranges::equal(values, on_device_)) {
      on_device_.assign(values.begin(), values.end());
      stream_.upload({indices_, 0, values.size()}, values);
    }
    return indices_;
  }

  Operands operands(const Input& input) { return {stream_, scratch_, input, precision_}; }

  std::shared_ptr<Context> context_;
  uint64_t batch_;
  Precision precision_;
  std::unique_ptr<ThreadPool> pool_;
  Arena arena_;
  Stream stream_;
  Products products_;
  Attention attention_;
  Scratch scratch_;
  Span indices_;  // Token ids, or positions and page tables.
  std::vector<uint32_t> on_device_;
};

}  // namespace

Result<std::unique_ptr<Device>> Context::open_device(const GpuOptions& options) {
  auto pool = TRY(ThreadPool::create(options.threads));
  auto opened = std::make_unique<VulkanDevice>(shared_from_this(), options, std::move(pool));
  TRY(opened->start());
  const std::lock_guard lock(probe_mutex_);
  if (!forms_) forms_ = TRY(opened->probe());
  return opened;
}

}  // namespace plumb::vulkan
