#include "compute/selftest/operations.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "base/strings.h"
#include "compute/selftest/logits.h"
#include "compute/selftest/seeded.h"

namespace plumb {
namespace {

using Floats = Result<std::vector<float>>;

constexpr float test_epsilon = 1e-5F;
constexpr Range some_rows = {3, 150};  // Starts and ends in the middle of a tile.
constexpr uint64_t tall_rows = 8200;   // As for logits.

// Several blocks of any type; for float types, the last run of 32 is partial.
uint64_t columns_for(const TensorType& type) { return round_up(555, type.block_elements); }

Floats read_out(Device& device, const Buffer& buffer, uint64_t tokens, uint64_t columns) {
  std::vector<float> values(tokens * columns);
  TRY(device.read(buffer, {0, tokens}, {0, columns}, values));
  return values;
}

Result<std::unique_ptr<Matrix>> seeded_matrix(Device& device, const TensorType& type, Range rows,
                                              uint64_t columns, uint64_t seed, bool biased = true) {
  const Tensor weights =
      seeded_tensor(type, rows.end, columns, seed, 2 / std::sqrt(static_cast<double>(columns)));
  const Tensor bias = seeded_tensor(tensor_type(TypeId::f32), rows.end, 1, seed + 2, 0.5);
  return device.load_matrix(weights, biased ? &bias : nullptr, rows);
}

Floats try_product(Device& device, uint64_t tokens, const TensorType& type, Range rows,
                   uint64_t columns) {
  const auto matrix = TRY(seeded_matrix(device, type, rows, columns, 1));
  const auto x = TRY(seeded_buffer(device, tokens + 1, columns, 2));
  const auto out = TRY(seeded_buffer(device, tokens, rows.end + 5, 3));
  device.project_add(*out, *matrix, {*x, {1, tokens + 1}});
  return read_out(device, *out, tokens, rows.end + 5);
}

// Without the floors under operands these sums would be subnormal, which some devices flush.
Floats try_tiny_product(Device& device, uint64_t tokens, const TensorType& type) {
  const uint64_t columns = columns_for(type);
  const auto x = TRY(spread_buffer(device, tokens + 4, columns, 42, -149, -20));
  const auto out = TRY(device.make_buffer(tokens + 4, 64));
  for (const auto& [rows, size] : {std::pair(Range{0, 32}, 0x1p-120), {Range{32, 64}, 0x1p-12}}) {
    const Tensor weights = seeded_tensor(type, rows.end, columns, 43, size);
    const auto matrix = TRY(device.load_matrix(weights, nullptr, rows));
    device.project_add(*out, *matrix, {*x, {0, tokens + 4}});
    TRY(device.finish());
  }
  return read_out(device, *out, tokens + 4, 64);
}

// Many roots and divisions, of every size.
Floats try_spread_norms(Device& device, uint64_t tokens) {
  constexpr uint64_t heads = 64;
  const auto x = TRY(spread_buffer(device, tokens + 4, 3 * heads, 44, -50, 50));
  const auto weight = TRY(seeded_buffer(device, 1, 3, 45));
  device.norm_heads(*x, {0, heads}, 3, weight.get(), 0x1p-90F, tokens + 4);
  return read_out(device, *x, tokens + 4, 3 * heads);
}

Floats try_look_up(Device& device, uint64_t tokens, const TensorType& type) {
  const uint64_t columns = columns_for(type);
  const auto table = TRY(seeded_matrix(device, type, some_rows, columns, 4, false));
  const auto out = TRY(device.make_buffer(tokens, columns));
  std::vector<TokenId> ids(tokens);
  for (size_t i = 0; i < tokens; ++i) ids[i] = static_cast<TokenId>((37 * i + 149) % 160);
  device.look_up(*out, *table, ids, 1.5F);
  return read_out(device, *out, tokens, columns);
}

// Without an activation, three projections side by side.
Floats try_normed_products(Device& device, uint64_t tokens, const TensorType& type,
                           std::optional<Activation> activation) {
  const uint64_t columns = columns_for(type);
  constexpr uint64_t width = 180;
  const auto first = TRY(seeded_matrix(device, type, some_rows, columns, 5));
  const auto second =
      TRY(seeded_matrix(device, type, activation ? some_rows : Range{150, 159}, columns, 8));
  const auto third = TRY(seeded_matrix(device, type, {160, width}, columns, 46));
  const auto x = TRY(seeded_buffer(device, tokens, columns, 11));
  const auto weight = TRY(seeded_buffer(device, 1, columns, 12));
  if (activation == Activation::clamped_silu)  // So that some values reach the limits.
    device.combine(*weight, {0, columns}, Combination::copy, {*weight, 12}, 1);
  const auto out = TRY(device.make_buffer(tokens, width));
  const Input input{*x, {0, tokens}, weight.get(), test_epsilon};
  const Projection all[] = {{*out, *first}, {*out, *second}, {*out, *third}};
  if (activation) {
    device.glu(*out, is_gated(*activation) ? first.get() : nullptr, *second, input, *activation);
  } else {
    device.project(all, input);
  }
  return read_out(device, *out, tokens, width);
}

Floats try_add_normed(Device& device, uint64_t tokens) {
  constexpr uint64_t columns = 333;
  const auto x = TRY(seeded_buffer(device, tokens, columns, 13));
  const auto weight = TRY(seeded_buffer(device, 1, columns, 14));
  const auto out = TRY(seeded_buffer(device, tokens, columns, 15));
  device.add_normed(*out, {*x, {0, tokens}, weight.get(), test_epsilon});
  return read_out(device, *out, tokens, columns);
}

Floats try_keep_tokens(Device& device, uint64_t tokens) {
  constexpr uint64_t columns = 70;
  const auto x = TRY(seeded_buffer(device, 2 * tokens, columns, 16));
  std::vector<uint32_t> kept(tokens);
  for (uint32_t i = 0; i < tokens; ++i) kept[i] = 2 * i + 1;
  device.keep_tokens(*x, kept);
  return read_out(device, *x, tokens, columns);
}

Floats try_heads(Device& device, uint64_t tokens, uint64_t size, bool rotates) {
  constexpr Range heads = {1, 4};
  const auto x = TRY(seeded_buffer(device, tokens, 5 * size, 17));
  const auto operand = TRY(seeded_buffer(device, tokens, rotates ? size / 8 * 6 : size, 18));
  if (rotates) {
    device.rotate(*x, heads, size, RopePairs::leading_halves, *operand, tokens);
    device.rotate(*x, {3, 5}, size, RopePairs::trailing_neighbours, *operand, tokens);
  } else {
    const auto wide = TRY(seeded_buffer(device, 1, 5 * size, 50));
    device.norm_heads(*x, heads, size, operand.get(), test_epsilon, tokens);
    device.norm_heads(*x, {0, 2}, size, nullptr, test_epsilon, tokens);
    device.norm_heads(*x, {3, 5}, size, wide.get(), test_epsilon, tokens);
  }
  return read_out(device, *x, tokens, 5 * size);
}

struct AttentionTest {
  uint64_t earlier = 70;  // Positions: more than a tile.
  uint64_t window = 0;
  float steepness = 6;  // Three times the spread of the scores.
  bool has_sinks = false;
  uint64_t values_in_keys = 0;
};

// On a shard that has some of the heads, with its pages out of order.
Floats try_attention(Device& device, uint64_t tokens, uint64_t size, CacheType type,
                     AttentionTest how) {
  const auto [earlier, window, steepness, has_sinks, values_in_keys] = how;
  const uint64_t pages = pages_for(earlier + tokens);
  const auto cache = TRY(device.make_cache({{1, 3}, size, earlier + tokens, type, pages + 1, values_in_keys}));
  PageTables tables{std::vector<uint32_t>(pages)};
  std::iota(tables.pages.rbegin(), tables.pages.rend(), 1);
  std::vector<uint32_t> positions;
  for (const Range stretch : {Range{0, earlier}, Range{earlier, earlier + tokens}}) {
    positions.resize(stretch.size());
    std::iota(positions.begin(), positions.end(), stretch.begin);
    tables.runs = {{{0, stretch.size()}}};
    const auto keys = TRY(seeded_buffer(device, stretch.size(), 3 * size, 19 + stretch.begin));
    const auto values = TRY(seeded_buffer(device, stretch.size(), 3 * size, 20 + stretch.begin));
    device.store(*cache, tables, *keys, *values, positions);
  }
  // As when a sequence branches off another.
  device.copy_page(*cache, {std::exchange(tables.pages[earlier / page_positions], 0), 0});
  const auto queries = TRY(seeded_buffer(device, tokens, 6 * size, 21));
  const auto out = TRY(device.make_buffer(tokens, 6 * size));
  const float scale = steepness / std::sqrt(static_cast<float>(size));
  const auto sinks = TRY(seeded_buffer(device, 1, 6, 51));
  device.attend(*out, *queries, {{3, 6}, 2, scale, window, has_sinks ? sinks.get() : nullptr}, *cache, tables, positions);
  return read_out(device, *out, tokens, 6 * size);
}

// Sequences that branch off one prompt, and then each run two tokens, over the end of a page.
Floats try_decoding(Device& device, uint64_t sequences, uint64_t size, CacheType type) {
  constexpr uint32_t earlier = page_positions - 1;
  const auto cache = TRY(device.make_cache({{1, 3}, size, earlier + 2, type, 2 * sequences + 1}));
  std::vector<uint32_t> positions(earlier);
  std::iota(positions.begin(), positions.end(), 0);
  const auto prompt = TRY(seeded_buffer(device, earlier, 3 * size, 47));
  device.store(*cache, PageTables::of_one_sequence(positions), *prompt, *prompt, positions);
  PageTables tables;
  for (uint32_t i = 0; i < sequences; ++i) {
    device.copy_page(*cache, {0, 2 * i + 2});
    tables.pages.insert(tables.pages.end(), {2 * i + 2, 2 * i + 1});
    tables.runs.push_back({{i, i + 1}, 2 * i});
  }
  const auto angles = TRY(seeded_buffer(device, sequences, size / 8 * 6, 48));
  // The second step's queries are the first one's results.
  auto out = TRY(seeded_buffer(device, sequences, 15 * size, 49));
  for (uint32_t position = earlier; position < earlier + 2; ++position) {
    const auto queries = std::exchange(out, TRY(device.make_buffer(sequences, 15 * size)));
    const auto keys = TRY(seeded_buffer(device, sequences, 3 * size, position));
    const auto values = TRY(seeded_buffer(device, sequences, 3 * size, 2 * position));
    positions.assign(sequences, position);
    device.rotate_store_attend(*out, {*queries, *keys, *values, position == earlier ? angles.get() : nullptr, {1, 3}, size},
                               {{8, 15}, 5, 6 / std::sqrt(static_cast<float>(size))}, *cache,
                               tables, positions);
  }
  return read_out(device, *out, sequences, 15 * size);
}

Floats try_experts(Device& device, uint64_t tokens, const TensorType& type,
                   const MoeConfig& config) {
  const Experts& mixture = config.experts;
  const uint64_t width = round_up(64, type.block_elements);
  std::vector<Expert> experts(mixture.count);
  uint64_t seed = 100;
  for (const auto role : {&Expert::gate, &Expert::up, &Expert::down}) {
    if (role == &Expert::gate && !is_gated(config.activation)) continue;
    for (Expert& expert : experts) {
      const Range rows{role == &Expert::down ? 32U : 0U, width};
      expert.*role = TRY(seeded_matrix(device, type, rows, width, seed += 3, config.biases));
    }
  }
  const auto router =
      TRY(seeded_matrix(device, tensor_type(TypeId::f32), {0, mixture.count}, width, 22, false));
  const auto routes = TRY(device.make_routes(tokens, mixture));
  const auto x = TRY(seeded_buffer(device, tokens, width, 25));
  const auto hidden = TRY(device.make_buffer(tokens * mixture.used, width));
  const Input input{*x, {0, tokens}};
  const auto bias = TRY(seeded_buffer(device, 1, mixture.count, 52));
  const auto scales = TRY(seeded_buffer(device, 1, mixture.count, 53));
  device.route(*routes,
               {*router, config.routing, config.choice_bias ? bias.get() : nullptr,
                config.separate_norms ? scales.get() : nullptr},
               input);
  device.expert_glu(*hidden, experts, *routes, input, config.activation);
  device.expert_project(*x, experts, *routes, *hidden, !config.separate_norms && config.d_latent == 0);
  return read_out(device, *x, tokens, width);
}

// On a shard that has three of four heads.
Floats try_head_products(Device& device, uint64_t tokens, const TensorType& type, uint64_t rows) {
  constexpr Range heads = {1, 4};
  const uint64_t columns = round_up(24, type.block_elements);
  const Tensor weights = seeded_tensor(type, heads.end * rows, columns, 54, 0.25);
  std::vector<std::unique_ptr<Matrix>> matrices;
  for (uint64_t head = heads.begin; head < heads.end; ++head)
    matrices.push_back(TRY(device.load_matrix(weights, nullptr, Range{head, head + 1}.scaled(rows))));
  TRY(device.prepare(LatentAttentionConfig{.kv_rank = columns}));
  const auto x = TRY(seeded_buffer(device, tokens, heads.end * (columns + 6), 55));
  const auto out = TRY(device.make_buffer(tokens, heads.end * (rows + 6)));
  device.project_heads({*out, {0, rows + 6}, *x, {0, columns + 6}, heads, tokens}, matrices);
  device.copy_heads({*out, {rows, rows + 6}, *x, {columns, columns + 6}, heads, tokens}, 6);
  return read_out(device, *out, tokens, heads.end * (rows + 6));
}

// Each kind in columns of its own, and then with one column for all, and with a table.
Floats try_combinations(Device& device, uint64_t tokens) {
  constexpr uint64_t each = 75;
  constexpr uint64_t kinds = static_cast<uint64_t>(Combination::gelu_times) + 1;
  constexpr uint64_t columns = each * (kinds + 2);
  const auto x = TRY(seeded_buffer(device, tokens, columns, 26));
  const auto y = TRY(seeded_buffer(device, tokens, columns, 27));
  const auto one = TRY(seeded_buffer(device, tokens, 1, 56));
  const auto part = [](uint64_t index) { return Range{index * each + 3, (index + 1) * each}; };
  for (uint64_t kind = 0; kind < kinds; ++kind)
    device.combine(*x, part(kind), static_cast<Combination>(kind), {*y, 12, kind}, tokens);
  device.combine(*x, part(kinds), Combination::times_sigmoid, {*one}, tokens);
  device.combine(*x, part(kinds + 1), Combination::multiply, {.buffer = *one, .is_table = true}, tokens);
  return read_out(device, *x, tokens, columns);
}

// A sequence starts in a row that is not clean and leaves a snapshot. The tested tokens then go on
// in place, so their results also show whether the state was right.
constexpr uint64_t earlier_tokens = 5;
constexpr StateRun earlier_runs[] = {{{0, 2}, std::nullopt, 0}, {{2, earlier_tokens}, 0, 1}};

Floats try_convolve(Device& device, uint64_t tokens, uint64_t taps) {
  constexpr uint64_t columns = 155;
  const auto filter = TRY(seeded_buffer(device, taps, columns, 28));
  const auto history = TRY(seeded_buffer(device, 2, (taps - 1) * columns, 29));
  const auto earlier = TRY(seeded_buffer(device, earlier_tokens, columns, 30));
  const auto x = TRY(seeded_buffer(device, tokens, columns, 31));
  const Convolution first[] = {{*earlier, some_rows, *filter, *history}};
  device.convolve(first, earlier_runs);
  const Convolution second[] = {{*x, {3, 60}, *filter, *history},
                                {*x, {60, 150}, *filter, *history, filter.get(), taps % 2 == 0}};
  const StateRun runs[] = {{{0, tokens}, 1, 1}};
  device.convolve(second, runs);
  return read_out(device, *x, tokens, columns);
}

// On a shard that has all key heads but the first.
Floats try_delta_rule(Device& device, uint64_t tokens, const DeltaNetConfig& config) {
  TRY(device.prepare(config));
  const Range key_heads{1, config.key_heads};
  const uint64_t rows = std::max(tokens, earlier_tokens);
  const auto queries = TRY(seeded_buffer(device, rows, config.key_width(), 32));
  const auto keys = TRY(seeded_buffer(device, rows, config.key_width(), 33));
  const auto values = TRY(seeded_buffer(device, rows, config.value_width, 34));
  const auto gates = TRY(seeded_buffer(device, rows, config.value_width, 35));
  const auto beta = TRY(seeded_buffer(device, rows, config.value_heads, 36));
  const auto alpha = TRY(seeded_buffer(device, rows, config.value_heads, 37));
  const auto bias = TRY(seeded_buffer(device, 1, config.value_heads, 38));
  const auto weight = TRY(seeded_buffer(device, 1, config.value_size(), 39));
  const auto states = TRY(seeded_buffer(
      device, 2, key_heads.size() * config.values_per_key() * config.floats_per_state(), 40));
  const auto rates = TRY(device.make_buffer(1, config.value_heads));
  std::vector<float> negative = seeded_floats(config.value_heads, 41);
  for (float& rate : negative) rate = (rate - 1.25F) / 4;
  // The last of several heads forgets at once on some tokens: its decay is then below the least.
  if (key_heads.size() * config.values_per_key() > 1) negative.back() = -60;
  device.write(*rates, {0, 1}, {0, config.value_heads}, negative);
  const auto out = TRY(device.make_buffer(rows, config.value_width));
  const DeltaRule rule{config, key_heads, *queries, *keys,   *values,      *gates, *beta,
                       *alpha, *rates,    *bias,    *weight, test_epsilon, *states};
  device.delta_rule(*out, rule, earlier_runs);
  const StateRun runs[] = {{{0, tokens}, 1, 1}};
  device.delta_rule(*out, rule, runs);
  return read_out(device, *out, tokens, config.value_width);
}

// On a shard that has all heads but the first.
Floats try_selective_scan(Device& device, uint64_t tokens, const MambaConfig& config) {
  TRY(device.prepare(config));
  const Range heads{1, config.heads};
  const uint64_t rows = std::max(tokens, earlier_tokens);
  const auto x = TRY(seeded_buffer(device, rows, config.width, 57));
  const auto b = TRY(seeded_buffer(device, rows, config.group_width(), 58));
  const auto c = TRY(seeded_buffer(device, rows, config.group_width(), 59));
  const auto steps = TRY(seeded_buffer(device, rows, config.heads, 60));
  const auto bias = TRY(seeded_buffer(device, 1, config.heads, 61));
  const auto skip = TRY(seeded_buffer(device, 1, config.heads, 62));
  const auto states = TRY(seeded_buffer(device, 2, heads.size() * config.floats_per_state(), 63));
  const auto rates = TRY(device.make_buffer(1, config.heads));
  std::vector<float> negative = seeded_floats(config.heads, 64);
  for (float& rate : negative) rate = (rate - 1.25F) / 4;
  device.write(*rates, {0, 1}, {0, config.heads}, negative);
  const auto out = TRY(device.make_buffer(rows, config.width));
  const SelectiveScan scan{config, heads, *x, *b, *c, *steps, *rates, *bias, *skip, *states};
  device.selective_scan(*out, scan, earlier_runs);
  const StateRun runs[] = {{{0, tokens}, 1, 1}};
  device.selective_scan(*out, scan, runs);
  return read_out(device, *out, tokens, config.width);
}

class OperationTests {
 public:
  // `attempt` takes a device, a number of tokens, and then the `arguments`.
  template <class Attempt, class... Arguments>
  OperationTest& add(std::string operation, const std::string& variant, Attempt attempt,
                     Arguments... arguments) {
    return tests.emplace_back(OperationTest{
        std::move(operation), lower_case(variant),
        [=](Device& device, uint64_t tokens) { return attempt(device, tokens, arguments...); }});
  }

  std::vector<OperationTest> tests;
};

void add_attention_tests(const SelfTestScope& scope, uint64_t size, OperationTests& list) {
  list.add("norm-heads", std::to_string(size), try_heads, size, false);
  if (size >= 8) list.add("rope", std::to_string(size), try_heads, size, true);
  for (const CacheType cache : scope.caches) {
    const std::string variant = fmt::format("{}/{}", cache_type_name(cache), size);
    const auto add = [&](const char* name, AttentionTest how) -> OperationTest& {
      return list.add(name, variant, try_attention, size, cache, how);
    };
    add("attention", {});
    add("sliding-attention", {.window = 20});
    add("deep-attention", {.earlier = 515, .window = 250}).own_batches = {1, 3};
    // With three spans, the order in which they are added shows.
    add("long-attention", {.earlier = 515}).own_batches = {
        1, std::min<uint64_t>(scope.batches.back() + 1, 9)};
    add("steep-attention", {.steepness = 120});  // Scores 200 apart overflow a careless exp.
    if (scope.has_sinks && size == scope.head_sizes.front()) {
      add("sink-attention", {.window = 20, .has_sinks = true});
      add("long-sink-attention", {.earlier = 260, .has_sinks = true}).own_batches = {1, 3};
    }
    if (size >= 8) list.add("decoding", variant, try_decoding, size, cache).own_batches = {1, 2};
  }
}

void add_latent_tests(const SelfTestScope& scope, const LatentAttentionConfig& latent,
                      OperationTests& list) {
  const uint64_t size = latent.key_size();
  list.add("norm-heads", std::to_string(latent.kv_rank), try_heads, latent.kv_rank, false);
  if (size >= 8) list.add("rope", std::to_string(size), try_heads, size, true);
  for (const CacheType cache : scope.caches) {
    const std::string variant = fmt::format("{}/{}", cache_type_name(cache), size);
    list.add("latent-attention", variant, try_attention, size, cache,
             AttentionTest{.values_in_keys = latent.kv_rank});
    list.add("long-latent-attention", variant, try_attention, size, cache,
             AttentionTest{.earlier = 260, .values_in_keys = latent.kv_rank})
        .own_batches = {1, 3};
  }
}

void add_product_tests(const SelfTestScope& scope, const TensorType& type, OperationTests& list) {
  const auto add = [&](const char* name, Range rows, uint64_t columns) -> OperationTest& {
    OperationTest& test =
        list.add(name, std::string(type.name), try_product, std::cref(type), rows, columns);
    test.has_quantized_matrix = type.quantized();
    return test;
  };
  add("product", some_rows, columns_for(type));
  add("tall-product", {0, tall_rows}, round_up(32, type.block_elements)).own_batches = {1, 3};
  // The most columns that a GPU's workgroups quantize for themselves, and more.
  add("wide-product", {0, 20}, 8192).own_batches = {1};
  add("wider-product", {0, 20}, 8448).own_batches = {1};
  if (scope.batches.back() > 1) {
    add("long-product", {0, 40}, round_up(64, type.block_elements)).own_batches = {
        130, most_test_tokens};
    list.add("tiny-product", std::string(type.name), try_tiny_product, std::cref(type))
        .has_quantized_matrix = type.quantized();
  }
  list.add("look-up", std::string(type.name), try_look_up, std::cref(type));
}

// The operations around a product. Those of the scope's first type do not have it in their names.
void add_fused_tests(const SelfTestScope& scope, const TensorType& type, OperationTests& list) {
  const auto add = [&](const char* name, std::string variant, auto attempt, auto argument) {
    if (&type != scope.types.front())
      variant += fmt::format("{}{}", variant.empty() ? "" : "/", type.name);
    list.add(name, variant, attempt, std::cref(type), argument).has_quantized_matrix =
        type.quantized();
  };
  add("projections", "", try_normed_products, std::nullopt);
  constexpr const char* activations[] = {"silu", "gelu", "clamped-silu", "relu-squared"};
  for (const Activation activation : scope.activations)
    add("glu", activations[static_cast<size_t>(activation)], try_normed_products, activation);
  if (!scope.latents.empty()) add("head-products", "", try_head_products, uint64_t{70});
  for (const MoeConfig& mixture : scope.mixtures) {
    const std::string options = fmt::format(
        "{}{}{}{}", mixture.routing.scoring == Scoring::sigmoid ? "/sigmoid" : "",
        mixture.routing.groups != 1 ? "/grouped" : "", mixture.separate_norms ? "/scaled" : "",
        mixture.activation != Activation::silu
            ? fmt::format("/{}", activations[static_cast<size_t>(mixture.activation)]) : "");
    add("experts", fmt::format("{}-of-{}{}", mixture.experts.used, mixture.experts.count, options),
        try_experts, mixture);
    if (&type != scope.types.front()) break;
  }
}

void add_recurrent_tests(const SelfTestScope& scope, OperationTests& list) {
  for (const uint64_t kernel : scope.conv_kernels) {
    const uint64_t taps = std::max<uint64_t>(kernel, 2);  // So that there is a history.
    list.add("convolve", std::to_string(taps), try_convolve, taps);
  }
  for (const MambaConfig& config : scope.scans) {
    list.add("selective-scan", fmt::format("{}x{}", config.state_size, config.head_size()),
             try_selective_scan, config);
  }
  for (const DeltaNetConfig& config : scope.recurrences) {
    list.add("delta-rule",
             fmt::format("{}x{}{}", config.key_size, config.value_size(),
                         config.tiled_output ? "/tiled" : ""),
             try_delta_rule, config);
  }
}

double relative_error(std::span<const float> found, std::span<const float> expected) {
  double squares = 0;
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(found[i])) return INFINITY;
    squares += double{expected[i]} * expected[i];
    worst = std::max(worst, std::abs(double{found[i]} - expected[i]));
  }
  return worst == 0 ? 0 : worst / std::sqrt(squares / static_cast<double>(expected.size()));
}

}  // namespace

SelfTestScope full_scope() {
  SelfTestScope scope{
      {},
      {CacheType::f32, CacheType::f16, CacheType::q8_0},
      {18, 64, 288},
      {1, 3, 6, 9, 64, 70},
      {{.experts = {4, 2, true}},
       {.experts = {70, 5, false}, .routing = {.groups = 7, .used_groups = 2}},
       {.experts = {12, 3, true}, .activation = Activation::relu_squared,
        .routing = {Scoring::sigmoid, 4, 2, 1, 1e-6F, 2.5F}, .choice_bias = true},
       {.experts = {5, 2, true}, .activation = Activation::clamped_silu,
        .routing = {.logit_scale = 0.5F}, .biases = true, .separate_norms = true}},
      {{.key_heads = 3,
        .value_heads = 6,
        .key_size = 20,
        .value_width = 108,
        .conv_kernel = 3,
        .tiled_output = true},
       {.key_heads = 2, .value_heads = 4, .key_size = 128, .value_width = 512, .conv_kernel = 4}},
      {{.groups = 2, .heads = 6, .state_size = 12, .width = 108}, {.groups = 1, .heads = 3, .state_size = 128, .width = 192}},
      {{.kv_rank = 40, .rope_size = 8}},
      {Activation::silu, Activation::gelu, Activation::clamped_silu, Activation::relu_squared},
      {3, 4},
      true};
  for (const TensorType& type : tensor_types()) {
    if (type.runnable()) scope.types.push_back(&type);
  }
  return scope;
}

std::vector<OperationTest> operation_tests(const SelfTestScope& scope) {
  OperationTests list;
  for (const TensorType* type : scope.types) add_product_tests(scope, *type, list);
  std::set<uint64_t> input_blocks;  // One type serves for all whose inputs are rounded alike.
  for (const TensorType* type : scope.types) {
    if (input_blocks.insert(input_block_of(*type, Precision::fast)).second)
      add_fused_tests(scope, *type, list);
  }
  list.add("add-normed", "", try_add_normed);
  list.add("spread-norms", "", try_spread_norms);
  list.add("keep-tokens", "", try_keep_tokens);
  for (const uint64_t size : scope.head_sizes) add_attention_tests(scope, size, list);
  for (const LatentAttentionConfig& latent : scope.latents) add_latent_tests(scope, latent, list);
  list.add("combine", "", try_combinations);
  add_recurrent_tests(scope, list);
  add_logits_tests(list.tests);
  return std::move(list.tests);
}

Result<std::optional<WrongBits>> run_operation_test(const OperationTest& test,
                                                    std::span<const uint64_t> batches,
                                                    Device& tested, Device& reference) {
  if (!test.own_batches.empty()) batches = test.own_batches;
  const std::vector<float> expected = TRY(test.run(reference, batches.back()));
  for (const uint64_t batch : batches) {
    const std::vector<float> found = TRY(test.run(tested, batch));
    uint64_t wrong = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      // Zeros of either sign are equal: Vulkan need not keep it, and no later result shows it.
      if (found[i] != expected[i] || !std::isfinite(found[i])) ++wrong;
    }
    if (wrong == 0) continue;
    return std::optional(WrongBits{batch, wrong, found.size(),
                                   relative_error(found, std::span(expected).first(found.size()))});
  }
  return std::optional<WrongBits>();
}

}  // namespace plumb
