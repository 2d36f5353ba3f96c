#include "model/slots.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

namespace plumb {
namespace {

enum class Size : uint8_t { one, width, hidden, head, queries, keys, experts, vocabulary };
enum class When : uint8_t { always, if_listed, dense, mixture };

struct RoleFacts {
  Role role;
  std::string_view gguf;  // {} stands for the expert.
  std::string_view hugging_face;
  Size columns;
  Size rows;
  When when = When::always;
};

// clang-format off
constexpr RoleFacts roles[] = {
  {Role::embedding,           "token_embd",          "model.embed_tokens",         Size::width,   Size::vocabulary},
  {Role::output_norm,         "output_norm",         "model.norm",                 Size::width,   Size::one},
  {Role::output,              "output",              "lm_head",                    Size::width,   Size::vocabulary},
  {Role::attention_norm,      "attn_norm",           "input_layernorm",            Size::width,   Size::one},
  {Role::query,               "attn_q",              "self_attn.q_proj",           Size::width,   Size::queries},
  {Role::key,                 "attn_k",              "self_attn.k_proj",           Size::width,   Size::keys},
  {Role::value,               "attn_v",              "self_attn.v_proj",           Size::width,   Size::keys},
  {Role::query_norm,          "attn_q_norm",         "self_attn.q_norm",           Size::head,    Size::one,     When::if_listed},
  {Role::key_norm,            "attn_k_norm",         "self_attn.k_norm",           Size::head,    Size::one,     When::if_listed},
  {Role::attention_output,    "attn_output",         "self_attn.o_proj",           Size::queries, Size::width},
  {Role::post_attention_norm, "post_attention_norm", "post_attention_layernorm",   Size::width,   Size::one,     When::if_listed},
  {Role::ffn_norm,            "ffn_norm",            "post_attention_layernorm",   Size::width,   Size::one},
  {Role::gate,                "ffn_gate",            "mlp.gate_proj",              Size::width,   Size::hidden,  When::dense},
  {Role::up,                  "ffn_up",              "mlp.up_proj",                Size::width,   Size::hidden,  When::dense},
  {Role::down,                "ffn_down",            "mlp.down_proj",              Size::hidden,  Size::width,   When::dense},
  {Role::router,              "ffn_gate_inp",        "mlp.gate",                   Size::width,   Size::experts, When::mixture},
  {Role::post_ffn_norm,       "post_ffw_norm",       "post_feedforward_layernorm", Size::width,   Size::one,     When::if_listed},
  {Role::expert_gate,         "ffn_gate.{}",         "mlp.experts.{}.gate_proj",   Size::width,   Size::hidden,  When::mixture},
  {Role::expert_up,           "ffn_up.{}",           "mlp.experts.{}.up_proj",     Size::width,   Size::hidden,  When::mixture},
  {Role::expert_down,         "ffn_down.{}",         "mlp.experts.{}.down_proj",   Size::hidden,  Size::width,   When::mixture},
};
// clang-format on

const RoleFacts& facts_of(Role role) { return *std::ranges::find(roles, role, &RoleFacts::role); }

bool in_layer(Role role) { return role >= Role::attention_norm; }
bool of_expert(Role role) { return role >= Role::expert_gate; }
bool is_query_key_value(Role role) { return role >= Role::query && role <= Role::value; }

uint64_t measure(Size size, const ModelConfig& config) {
  switch (size) {
    case Size::width: return config.d_model;
    case Size::hidden: return config.d_ffn;
    case Size::head: return config.head_size;
    case Size::queries: return config.query_width();
    case Size::keys: return config.kv_width();
    case Size::experts: return config.experts.count;
    case Size::vocabulary: return config.vocabulary;
    case Size::one: break;
  }
  return 1;
}

bool has_role(const Architecture& architecture, const ModelConfig& config, const RoleFacts& facts) {
  if (facts.when == When::if_listed) {
    return std::ranges::count(architecture.extra_roles, facts.role) != 0;
  }
  return facts.when != (config.experts.count == 0 ? When::mixture : When::dense);
}

std::string full_name(const TensorKey& key, Dialect dialect, std::string_view stem) {
  return (in_layer(key.role) ? layer_prefix(key.layer, dialect) : "") +
         fmt::format(fmt::runtime(stem), key.expert) +
         (key.part == Part::weight ? ".weight" : ".bias");
}

void add_slots(std::vector<TensorSpec>& slots, const Architecture& architecture,
               const ModelConfig& config, TensorKey key) {
  const RoleFacts& facts = facts_of(key.role);
  if (!has_role(architecture, config, facts)) return;
  const bool rotated = key.role == Role::query || key.role == Role::key;
  TensorSpec slot{.key = key,
                  .columns = measure(facts.columns, config),
                  .rows = measure(facts.rows, config),
                  .required = key.role != Role::output,
                  .is_matrix = facts.rows != Size::one,
                  .gguf_interleaved_rows =
                      rotated && architecture.gguf_interleaves_rope ? config.head_size : 0};
  for (const Renamed& renamed : architecture.renamed) {
    if (renamed.role == key.role) slot.hugging_face_stem = renamed.hugging_face;
  }
  slots.push_back(slot);
  if (!slot.is_matrix || !in_layer(key.role) || facts.when == When::mixture) return;
  slot.key.part = Part::bias;
  slot.columns = 1;
  slot.is_matrix = false;
  slot.required = architecture.requires_qkv_biases && is_query_key_value(key.role);
  slots.push_back(slot);
}

}  // namespace

std::string layer_prefix(uint64_t layer, Dialect dialect) {
  return fmt::format("{}.{}.", dialect == Dialect::gguf ? "blk" : "model.layers", layer);
}

std::string TensorSpec::name(Dialect dialect) const {
  const RoleFacts& facts = facts_of(key.role);
  if (dialect == Dialect::gguf) return full_name(key, dialect, facts.gguf);
  return full_name(key, dialect,
                   hugging_face_stem.empty() ? facts.hugging_face : hugging_face_stem);
}

std::vector<uint64_t> TensorSpec::sizes() const {
  if (is_matrix) return {columns, rows};
  return {columns * rows};
}

std::vector<TensorSpec> tensor_slots(const Architecture& architecture, const ModelConfig& config) {
  std::vector<TensorSpec> slots;
  const auto add = [&](TensorKey key) { add_slots(slots, architecture, config, key); };
  add({0, Role::embedding});
  for (uint64_t layer = 0; layer < config.layers; ++layer) {
    for (const RoleFacts& facts : roles) {
      if (in_layer(facts.role) && !of_expert(facts.role)) add({layer, facts.role});
    }
    for (uint64_t expert = 0; expert < config.experts.count; ++expert) {
      for (const Role role : {Role::expert_gate, Role::expert_up, Role::expert_down}) {
        add({layer, role, Part::weight, expert});
      }
    }
  }
  add({0, Role::output_norm});
  add({0, Role::output});
  return slots;
}

Packing usual_packing(const Architecture& architecture, Dialect dialect) {
  return {architecture.fuses_matrices, architecture.fuses_matrices, dialect == Dialect::gguf};
}

std::string stored_name(const TensorSpec& slot, Dialect dialect, Packing packing) {
  const bool gguf = dialect == Dialect::gguf;
  const Role role = slot.key.role;
  if (packing.query_key_value && is_query_key_value(role)) {
    return full_name(slot.key, dialect, gguf ? "attn_qkv" : "self_attn.qkv_proj");
  }
  if (packing.gate_and_up && (role == Role::gate || role == Role::up)) {
    return full_name(slot.key, dialect, gguf ? "ffn_up" : "mlp.gate_up_proj");
  }
  if (!packing.experts || !of_expert(role)) return slot.name(dialect);
  std::string_view stem = role == Role::expert_gate ? "gate" : "up";
  if (packing.gate_and_up) stem = "gate_up";
  if (role == Role::expert_down) stem = "down";
  return layer_prefix(slot.key.layer, dialect) + (gguf ? fmt::format("ffn_{}_exps.weight", stem)
                                                       : fmt::format("mlp.experts.{}_proj", stem));
}

std::vector<uint64_t> FusedTensor::sizes(const ModelConfig& config) const {
  TensorSpec whole = slots.front();
  for (const TensorSpec& slot : std::span(slots).subspan(1)) whole.rows += slot.rows;
  if (!of_expert(whole.key.role) || name == whole.name(Dialect::gguf) ||
      name == whole.name(Dialect::hugging_face)) {
    return whole.sizes();
  }
  return {whole.columns, whole.rows / config.experts.count, config.experts.count};
}

std::vector<FusedTensor> bundles(std::span<const TensorSpec> slots, Dialect dialect,
                                 Packing packing) {
  std::vector<FusedTensor> all;
  std::unordered_map<std::string, size_t> places;
  for (const TensorSpec& slot : slots) {
    const auto [place, is_new] = places.emplace(stored_name(slot, dialect, packing), all.size());
    if (is_new) all.push_back({place->first});
    all[place->second].slots.push_back(slot);
  }
  return all;
}

}  // namespace plumb
