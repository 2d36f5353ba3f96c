#include "conformance/scenarios/engine_faults/fault_table.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "conformance/replay/arithmetic.h"
#include "conformance/replay/mistakes.h"
#include "conformance/replay/reordering.h"
#include "load/synth.h"
#include "model/tensor_views.h"

namespace plumb {
namespace {

using Inject = std::function<void(Injection&)>;
using RowEdit = std::function<void(std::span<float> row, uint64_t position)>;

constexpr std::string_view llama = R"({})";
constexpr std::string_view llama3 = R"({"rope_base": 500000, "llama3_context": 128})";
constexpr std::string_view loud = R"({"down_deviation": 10000})";
constexpr std::string_view qwen2 = R"({"architecture": "qwen2"})";
constexpr std::string_view qwen3 = R"({"architecture": "qwen3"})";
constexpr std::string_view mixture = R"({"architecture": "qwen3moe", "experts": 4})";
constexpr std::string_view hybrid = R"({"architecture": "qwen35", "attention_interval": 2})";
constexpr std::string_view gemma = R"({"architecture": "gemma3", "window": 8})";
constexpr std::string_view capped_gemma =
    R"({"architecture": "gemma3", "window": 8, "logit_cap": 5})";
constexpr std::string_view deep_gemma =  // Only its last layer has full attention.
    R"({"architecture": "gemma3", "window": 8, "layers": 6, "rope_base": 1000000})";
constexpr std::string_view gemma4 =  // Its last two layers read the keys of the first two.
    R"({"architecture": "gemma4", "layers": 4, "ffn": 96, "window": 8, "global_interval": 2})";
constexpr std::string_view gpt_oss =
    R"({"architecture": "gpt-oss", "ffn": 96, "window": 8, "experts": 4, "yarn_context": 64})";
constexpr std::string_view deepseek = R"({"architecture": "deepseek2", "ffn": 96, "layers": 4,
    "experts": 8, "expert_groups": 4, "expert_scale": 2.5, "yarn_context": 256})";
constexpr std::string_view nemotron =
    R"({"architecture": "nemotron_h", "ffn": 96, "layers": 4, "attention_interval": 3})";

Inject in_config(void (*change)(Hyperparameters&)) {
  return [=](Injection& into) {
    Hyperparameters keys = into.model.keys;
    change(keys);
    into.model.config = into.model.architecture->configure(keys);
  };
}

Inject in_routers(void (*change)(Routing&)) {
  return [=](Injection& into) {
    for (LayerConfig& layer : into.model.config.layers) {
      if (auto* mixture = layer.block<MoeConfig>()) change(mixture->routing);
    }
  };
}

Inject in_attention(void (*change)(AttentionConfig&)) {
  return [=](Injection& into) {
    for (LayerConfig& layer : into.model.config.layers) {
      if (auto* attention = layer.block<AttentionConfig>()) change(*attention);
    }
  };
}

Inject in_tokens(TokenEdit edit) {
  return [=](Injection& into) { into.variation.edit = edit; };
}

Inject in_rows(TapPoint point, uint64_t layer, const RowEdit& edit) {
  return [=](Injection& into) {
    into.variation.tap = [=](const Tapped& at) -> Status {
      if (at.point != point || at.layer != layer) return {};
      for (size_t i = 0; i < at.positions.size(); ++i) edit(at.row(i), at.positions[i]);
      return {};
    };
  };
}

Inject in_cache(void (*edit)(std::span<float> row, uint64_t head_size)) {
  return [=](Injection& into) {
    into.variation.tap = [=, head_size = into.model.keys.head_size](const Tapped& at) -> Status {
      if (at.point != TapPoint::k_rope && at.point != TapPoint::v) return {};
      for (size_t i = 0; i < at.positions.size(); ++i) edit(at.row(i), head_size);
      return {};
    };
  };
}

Inject in_positions(uint64_t (*seen)(uint64_t)) {
  return [=](Injection& into) {
    into.variation = rotating(into.model.config, [](uint64_t i, uint64_t) { return i; }, seen);
  };
}

Inject in_pairs(uint64_t (*place)(uint64_t i, uint64_t run)) {
  return [=](Injection& into) {
    into.variation = rotating(into.model.config, place, std::identity());
  };
}

Inject overflowing(bool saturates) {
  return [=](Injection& into) { into.variation = overflowing_f16(saturates); };
}

void use_gelu(Injection& into) {
  for (LayerConfig& layer : into.model.config.layers)
    layer.block<DenseConfig>()->activation = Activation::gelu;
}

uint64_t interleaved_place(uint64_t i, uint64_t run) {
  return Transposition::of_halves(run).place(i);
}

void untile_heads(Injection& into) {
  into.model.config.layers[0].block<DeltaNetConfig>()->tiled_output = false;
}

// It takes the file's tiled heads as they lie.
void ignore_tiling(Injection& into) {
  untile_heads(into);
  for (auto& [key, tensor] : into.model.tensors) tensor.order.transposed = {};
}

// Of four heads on two KV heads, the middle two change places for attention.
void read_kv_heads_in_turn(Injection& into) {
  into.variation.tap = [](const Tapped& at) -> Status {
    if (at.point != TapPoint::q_rope && at.point != TapPoint::attention) return {};
    const auto size = static_cast<size_t>(at.width / 4);
    for (size_t i = 0; i < at.positions.size(); ++i)
      std::ranges::swap_ranges(at.row(i).subspan(size, size), at.row(i).subspan(2 * size, size));
    return {};
  };
}

void read_groups_in_turn(Injection& into) {
  into.variation =
      regrouping_heads(into.model.config, SharedHeads::recurrent, HeadOrder::modulo).value();
  into.variation.before_loading(into.model);
}

void pair_latent_halves(Injection& into) { pairing_latent_halves().before_loading(into.model); }

void scale_latent_rope(Hyperparameters& keys) {
  keys.rope.factor = 2;
  keys.rope.gain = static_cast<float>(1 / yarn_gain(2));
}

void fill(Tensor& tensor, float value) {
  tensor.source = seeded_weights(tensor.rows * tensor.columns, 0, value, 0);
  tensor.offset = 0;
}

uint64_t as_bf16(uint64_t position) {
  float value[] = {static_cast<float>(position)};
  round_to(FloatFormat::bf16, value);
  return static_cast<uint64_t>(value[0]);
}

void stretch_by_yarn(Hyperparameters& config) {
  config.rope.yarn = true;
  config.rope.factor = 4;
  config.rope.original_context = config.context;
}

void to_four_bits(std::span<float> row, uint64_t head_size) {
  for (; !row.empty(); row = row.subspan(head_size)) {
    float step = 0;
    for (const float value : row.first(head_size)) step = std::max(step, std::abs(value) / 7);
    for (float& value : row.first(head_size)) value = step * std::round(value / step);
  }
}

void read_first_head(std::span<float> row, uint64_t head_size) {
  for (size_t i = head_size; i < row.size(); ++i) row[i] = row[i % head_size];
}

void zero_row(std::span<float> row, uint64_t /*position*/) { std::ranges::fill(row, 0.F); }
void zero_tail(std::span<float> row, uint64_t position) { zero_row(row.last(32), position); }

void zero_second_half(std::span<float> row, uint64_t position) {
  zero_row(row.last(row.size() / 2), position);
}

void flip_exponent_bit(std::span<float> row, uint64_t position) {
  if (position == 7) row[3] = std::bit_cast<float>(std::bit_cast<uint32_t>(row[3]) ^ (1U << 30));
}

void late_nan(std::span<float> row, uint64_t position) {
  if (position >= 20) row[0] = NAN;
}

// Each token gets what was copied for the one before.
void deliver_stale_rows(Injection& into) {
  const auto before = std::make_shared<std::vector<float>>();
  in_rows(TapPoint::ffn_residual, 0, [=](std::span<float> row, uint64_t position) {
    if (position == 0) before->assign(row.begin(), row.end());
    std::ranges::swap_ranges(row, *before);
  })(into);
}

void skip_query_norm(Injection& into) {
  const auto plain = std::make_shared<std::vector<float>>();
  into.variation.tap = [=](const Tapped& at) -> Status {
    if (at.point == TapPoint::q) plain->assign(at.values.begin(), at.values.end());
    if (at.point == TapPoint::q_norm) std::ranges::copy(*plain, at.values.begin());
    return {};
  };
}

void drop_query_bias(Injection& into) {
  for (uint64_t layer = 0; layer < into.model.config.layers.size(); ++layer)
    fill(into.model.tensors.at({layer, Role::query, Part::bias}), 0);
}

void swap_gate_and_up(Injection& into) {
  for (uint64_t layer = 0; layer < into.model.config.layers.size(); ++layer)
    std::swap(into.model.tensors.at({layer, Role::gate}), into.model.tensors.at({layer, Role::up}));
}

void add_one_to_norms(Injection& into) {
  for (auto& [key, tensor] : into.model.tensors) {
    if (tensor.rows == 1) tensor = mapped(tensor, [](float weight) { return weight + 1; });
  }
}

void skip_second_layer(Injection& into) {
  for (const Role role : {Role::attention_output, Role::down})
    fill(into.model.tensors.at({1, role}), 0);
}

}  // namespace

std::span<const NumericalFault> numerical_faults() {
  using enum TapPoint;
  constexpr TokenId bos = 1022;
  constexpr NumericalFault::Place first_turn{"q_rope", 0, 1};  // Rope leaves position 0 unchanged.
  constexpr std::nullopt_t none = std::nullopt;
  // clang-format off
  static const NumericalFault table[] = {
    {"rope-base", llama, in_config([](Hyperparameters& s) { s.rope.base = 5e5; }), first_turn, "rope-base", 5e5},
    {"rope-base-between-guesses", llama, in_config([](Hyperparameters& s) { s.rope.base = 23000; }), first_turn, "rope-base", 23000},
    {"rope-base-of-global-layers", deep_gemma, in_config([](Hyperparameters& s) { s.rope.base = 1e4; }), {"q_rope", 5, 1}, "rope-base", 1e4},
    {"rope-base-of-sliding-layers", deep_gemma, in_config([](Hyperparameters& s) { s.window.rope = s.rope; }), first_turn},
    {"rope-base-after-recurrence", hybrid, in_config([](Hyperparameters& s) { s.rope.base = 1e3; }), {"q_rope", 1, 1}, "rope-base", 1e3},
    {"rope-scale", llama, in_config([](Hyperparameters& s) { s.rope.factor = 4; }), first_turn, "rope-scale", 4},
    {"rope-scale-between-guesses", llama, in_config([](Hyperparameters& s) { s.rope.factor = 3; }), first_turn, "rope-scale", 3},
    {"rope-yarn", llama, in_config(stretch_by_yarn), {"q_rope", 0, 0}, "rope-scale"},
    {"rope-pairing", qwen2, in_pairs(interleaved_place), first_turn, "rope-pairing"},
    {"rope-sign", llama, in_pairs([](uint64_t i, uint64_t run) { return (i + run / 2) % run; }), first_turn},
    {"rope-on-half-a-head", llama, in_config([](Hyperparameters& s) { s.unrotated = s.head_size / 2; }), first_turn},
    {"rope-llama3-scaling-ignored", llama3, in_config([](Hyperparameters& s) { s.rope = {s.rope.base}; }), first_turn, "rope-scaling-ignored"},
    {"rope-pairing-of-two-head-sizes", gemma4, in_pairs(interleaved_place), first_turn, "rope-pairing"},
    {"rope-pairing-in-latent-attention", deepseek, pair_latent_halves, {"attention", 0, 1}, "rope-pairing"},
    {"rope-scale-in-latent-attention", deepseek, in_config(scale_latent_rope), {"attention", 0, 1}, "rope-scale", 2},
    {"yarn-rounded", gpt_oss, in_config([](Hyperparameters& s) { s.rope.truncate = true; }), first_turn, "yarn-rounding"},
    {"rope-where-there-is-none", nemotron, in_attention([](AttentionConfig& a) { a.rotates = true; }), {"attention", 2, 1}, "rope-layers"},
    {"positions-in-a-byte", llama, in_positions([](uint64_t p) { return p % 256; }), {"q_rope", 0, 256}, "", 0, "logits/late"},
    {"positions-in-bf16", llama, in_positions(as_bf16), {"q_rope", 0, 257}, "", 0, "logits/late"},

    {"epsilon", llama, in_config([](Hyperparameters& s) { s.norm_epsilon = 1e-3F; }), {"attention_norm", 0, 0}, "norm-epsilon", 1e-3},
    {"epsilon-between-guesses", llama, in_config([](Hyperparameters& s) { s.norm_epsilon = 4e-3F; }), {"attention_norm", 0, 0}, "norm-epsilon", 4e-3},
    // Smaller than the rounding of f16.
    {"epsilon-of-another-model", llama, in_config([](Hyperparameters& s) { s.norm_epsilon = 1e-6F; }), {"attention_norm", 0, 0}, "norm-epsilon", 1e-6, "logits/early", "f32"},
    {"norm-weight-plus-one", llama, add_one_to_norms, {"attention_norm", 0, 0}},
    {"output-norm-without-weight", llama, [](Injection& i) { fill(i.model.tensors.at({0, Role::output_norm}), 1); }, {"output_norm", none, 0}},
    {"query-norm-skipped", qwen3, skip_query_norm, {"q_norm", 0, 0}},

    {"doubled-bos", llama, in_tokens({.prepended = bos}), {"tokens", none, 1}, "doubled-bos"},
    {"missing-bos", llama, in_tokens({.dropped = 0}), {"tokens", none, 0}, "missing-bos"},
    {"dropped-token", llama, in_tokens({.dropped = 9}), {"tokens", none, 9}, "dropped-token"},

    {"f16-overflow", loud, overflowing(false), {"ffn_residual", 0, 0}, "f16-overflow"},
    {"f16-saturation", loud, overflowing(true), {"ffn_residual", 0, 0}, "f16-overflow"},
    {"four-bit-cache", llama, in_cache(to_four_bits), {"v", 0, 0}},
    {"nan-in-attention", llama, in_rows(attention, 1, late_nan), {"attention", 1, 20}},

    {"scores-unscaled", llama, in_config([](Hyperparameters& s) { s.own_score_scale = 1; }), {"attention", 0, 1}},
    {"scores-scaled-by-width", llama, in_config([](Hyperparameters& s) { s.own_score_scale = inverse_root(static_cast<double>(s.d_model)); }), {"attention", 0, 1}},
    {"window-ignored", gemma, in_config([](Hyperparameters& s) { s.window.size = s.context; }), {"attention", 0, 8}, "window-ignored"},
    {"window-one-too-wide", gemma, in_config([](Hyperparameters& s) { ++s.window.size; }), {"attention", 0, 8}, "window-size"},
    {"window-one-too-narrow", gemma, in_config([](Hyperparameters& s) { --s.window.size; }), {"attention", 0, 7}, "window-size"},
    {"wrong-kv-head", llama, in_cache(read_first_head), {"v", 0, 0}},
    {"window-of-shared-keys", gemma4, in_config([](Hyperparameters& s) { ++s.window.size; }), {"attention", 0, 8}, "window-size"},
    {"sinks-ignored", gpt_oss, in_attention([](AttentionConfig& a) { a.sinks = false; }), {"attention", 0, 0}, "sinks-ignored"},
    {"kv-heads-in-turn", llama, read_kv_heads_in_turn, {"q_rope", 0, 0}, "kv-head-order"},
    {"mamba-groups-in-turn", nemotron, read_groups_in_turn, {"scan", 0, 0}, "recurrent-head-order"},
    {"tiled-heads-in-runs", hybrid, ignore_tiling, {"delta_conv", 0, 0}, "recurrent-head-order"},
    {"recurrent-outputs-untiled", hybrid, untile_heads, {"attention_residual", 0, 0}},
    {"query-bias-dropped", qwen2, drop_query_bias, {"q", 0, 0}},

    {"embedding-unscaled", gemma, [](Injection& i) { i.model.config.embedding_scale = 1; }, {"embedding", none, 0}},
    {"gelu-for-silu", llama, use_gelu, {"ffn_hidden", 0, 0}},
    {"gate-and-up-swapped", llama, swap_gate_and_up, {"ffn_hidden", 0, 0}},
    {"layer-skipped", llama, skip_second_layer, {"attention_residual", 1, 0}},
    {"output-tied", llama, [](Injection& i) { i.model.tensors.erase({0, Role::output}); }, {"logits", none, 0}},
    {"logit-cap-ignored", capped_gemma, in_config([](Hyperparameters& s) { s.logit_cap = 0; }), {"logits", none, 0}, "logit-cap-ignored"},
    {"experts-not-renormalized", mixture, in_config([](Hyperparameters& s) { s.experts.renormalize = false; }), {"ffn_residual", 0, 0}, "router-renormalization"},
    {"sigmoid-for-softmax", gpt_oss, in_routers([](Routing& r) { r.scoring = Scoring::sigmoid; }), {"ffn_residual", 0, 0}, "router-function"},
    {"softmax-for-sigmoid", deepseek, in_routers([](Routing& r) { r.scoring = Scoring::softmax; }), {"ffn_residual", 1, 0}, "router-function"},
    {"choice-bias-ignored", deepseek, in_config([](Hyperparameters& s) { s.choice_bias = false; }), {"ffn_residual", 1, 2}, "router-bias-ignored"},
    {"choice-bias-weighed", deepseek, in_routers([](Routing& r) { r.weighs_choice_bias = true; }), {"ffn_residual", 1, 0}, "router-bias-weighed"},
    {"expert-groups-ignored", deepseek, in_routers([](Routing& r) { r.groups = r.used_groups = 1; }), {"ffn_residual", 1, 2}, "router-groups-ignored"},
    {"expert-scale-ignored", deepseek, in_routers([](Routing& r) { r.weight_scale = 1; }), {"ffn_residual", 1, 0}, "router-scale-ignored"},
    {"too-few-experts", mixture, in_config([](Hyperparameters& s) { s.experts.used = 1; }), {"ffn_residual", 0, 0}},

    {"copy-zeroed", llama, in_rows(ffn_residual, 0, zero_row), {"ffn_residual", 0, 0}},
    {"copy-stale", llama, deliver_stale_rows, {"ffn_residual", 0, 1}},
    {"heads-of-one-device-lost", llama, in_rows(attention, 1, zero_second_half), {"attention", 1, 0}},
    {"bit-flipped", llama, in_rows(attention_residual, 1, flip_exponent_bit), {"attention_residual", 1, 7}},
    {"matrix-tail-dropped", llama, in_rows(ffn_hidden, 1, zero_tail), {"ffn_hidden", 1, 0}},
  };
  // clang-format on
  return table;
}

}  // namespace plumb
