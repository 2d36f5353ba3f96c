#include "model/architecture.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"

namespace plumb {
namespace {

enum class Size : uint8_t { one, width, hidden, queries, keys, vocabulary };

struct RoleFacts {
  Role role;
  std::string_view gguf;
  std::string_view hugging_face;
  Size columns;
  Size rows;
};

// clang-format off
constexpr RoleFacts roles[] = {
  {Role::embedding,        "token_embd",  "model.embed_tokens",       Size::width,   Size::vocabulary},
  {Role::output_norm,      "output_norm", "model.norm",               Size::width,   Size::one},
  {Role::output,           "output",      "lm_head",                  Size::width,   Size::vocabulary},
  {Role::attention_norm,   "attn_norm",   "input_layernorm",          Size::width,   Size::one},
  {Role::query,            "attn_q",      "self_attn.q_proj",         Size::width,   Size::queries},
  {Role::key,              "attn_k",      "self_attn.k_proj",         Size::width,   Size::keys},
  {Role::value,            "attn_v",      "self_attn.v_proj",         Size::width,   Size::keys},
  {Role::attention_output, "attn_output", "self_attn.o_proj",         Size::queries, Size::width},
  {Role::ffn_norm,         "ffn_norm",    "post_attention_layernorm", Size::width,   Size::one},
  {Role::gate,             "ffn_gate",    "mlp.gate_proj",            Size::width,   Size::hidden},
  {Role::up,               "ffn_up",      "mlp.up_proj",              Size::width,   Size::hidden},
  {Role::down,             "ffn_down",    "mlp.down_proj",            Size::hidden,  Size::width},
};
// clang-format on

const RoleFacts& facts_of(Role role) {
  return *std::find_if(std::begin(roles), std::end(roles),
                       [role](const RoleFacts& facts) { return facts.role == role; });
}

bool in_layer(Role role) { return role >= Role::attention_norm; }

uint64_t measure(Size size, const Shape& shape) {
  switch (size) {
    case Size::width: return shape.width;
    case Size::hidden: return shape.hidden;
    case Size::queries: return shape.query_width();
    case Size::keys: return shape.kv_width();
    case Size::vocabulary: return shape.vocabulary;
    case Size::one: break;
  }
  return 1;
}

}  // namespace

std::span<const Architecture> architectures() {
  using enum Role;
  static const Architecture table[] = {
      {.name = "llama",
       .model_types = {"llama"},
       .layer_roles = {attention_norm, query, key, value, attention_output, ffn_norm, gate, up,
                       down},
       .gguf_interleaves_rope = true},
  };
  return table;
}

const Architecture* find_architecture(std::string_view name, Dialect dialect) {
  for (const Architecture& known : architectures()) {
    const bool is_model_type = std::ranges::count(known.model_types, name) != 0;
    if (dialect == Dialect::gguf ? known.name == name : is_model_type) return &known;
  }
  return nullptr;
}

Finding unknown_architecture(std::string_view name, std::string_view file) {
  return failure(
      Code::unknown_architecture, "Plumbline does not run this architecture",
      {{"file", file},
       {"architecture", name},
       {"supported", comma_list(architectures(), [](const auto& known) { return known.name; })}});
}

std::string TensorSlot::name(Dialect dialect) const {
  const bool gguf = dialect == Dialect::gguf;
  const RoleFacts& facts = facts_of(key.role);
  const std::string layer =
      in_layer(key.role) ? fmt::format("{}.{}.", gguf ? "blk" : "model.layers", key.layer) : "";
  return fmt::format("{}{}.{}", layer, gguf ? facts.gguf : facts.hugging_face,
                     key.part == Part::weight ? "weight" : "bias");
}

std::vector<uint64_t> TensorSlot::sizes() const {
  if (is_matrix) return {columns, rows};
  return {columns * rows};
}

std::vector<TensorSlot> tensor_slots(const Architecture& architecture, const Shape& shape) {
  std::vector<TensorSlot> slots;
  const auto add = [&](uint64_t layer, Role role) {
    const RoleFacts& facts = facts_of(role);
    const bool rotated = role == Role::query || role == Role::key;
    TensorSlot slot{.key = {layer, role},
                    .columns = measure(facts.columns, shape),
                    .rows = measure(facts.rows, shape),
                    .required = role != Role::output,
                    .is_matrix = facts.rows != Size::one,
                    .gguf_interleaved_rows =
                        rotated && architecture.gguf_interleaves_rope ? shape.head_size : 0};
    slots.push_back(slot);
    if (slot.is_matrix && in_layer(role)) {
      slot.key.part = Part::bias;
      slot.columns = 1;
      slot.required = slot.is_matrix = false;
      slots.push_back(slot);
    }
  };
  add(0, Role::embedding);
  for (uint64_t layer = 0; layer < shape.layers; ++layer) {
    for (const Role role : architecture.layer_roles) add(layer, role);
  }
  add(0, Role::output_norm);
  add(0, Role::output);
  return slots;
}

}  // namespace plumb
