#include "diagnose/adapter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "diagnose/model_traits.h"

namespace plumb {
namespace {

// How a format names the two factors of an update.
struct FactorNames {
  std::string_view a;
  std::string_view b;
};

constexpr FactorNames factor_names[] = {
    {".weight.lora_a", ".weight.lora_b"},
    {".lora_A.weight", ".lora_B.weight"},
    {".lora_A.default.weight", ".lora_B.default.weight"},
    {".lora_embedding_A", ".lora_embedding_B"},
};

const FactorNames* factor_names_of(std::string_view name) {
  const auto* found = std::ranges::find_if(factor_names, [&](const FactorNames& names) {
    return name.ends_with(names.a) || name.ends_with(names.b);
  });
  return found == std::end(factor_names) ? nullptr : found;
}

// The change to one matrix, which is b times a.
struct LoraUpdate {
  std::string stem;  // What the names of the factors start with.
  const FactorNames* names = nullptr;
  const StoredTensor* a = nullptr;
  const StoredTensor* b = nullptr;

  bool is_whole() const { return a != nullptr && b != nullptr; }
  // GGUF stores this one's first factor transposed.
  size_t rank_axis() const { return stem == "token_embd" ? 0 : 1; }
  bool ranks_agree() const { return axis_size(*a, rank_axis()) == axis_size(*b, 0); }

  std::string base_name() const {
    constexpr std::string_view peft_prefix = "base_model.model.";
    return stem.substr(stem.starts_with(peft_prefix) ? peft_prefix.size() : 0) + ".weight";
  }

  std::vector<uint64_t> base_sizes() const {
    std::vector<uint64_t> sizes = {axis_size(*a, 1 - rank_axis()), axis_size(*b, 1)};
    if (rank_axis() == 0 || a->name.ends_with("embedding_A")) std::swap(sizes[0], sizes[1]);
    if (axis_size(*a, 2) > 1) sizes.push_back(axis_size(*a, 2));  // Experts.
    return sizes;
  }
};

std::vector<LoraUpdate> updates_of(const InspectedModel& adapter) {
  std::vector<LoraUpdate> updates;
  std::map<std::string, size_t> places;
  for (const StoredTensor& tensor : adapter.tensors) {
    const FactorNames* names = factor_names_of(tensor.name);
    if (names == nullptr) continue;
    const std::string stem = tensor.name.substr(0, tensor.name.size() - names->a.size());
    const auto [place, is_new] = places.emplace(stem, updates.size());
    if (is_new) updates.push_back({stem, names});
    LoraUpdate& update = updates[place->second];
    (tensor.name.ends_with(names->a) ? update.a : update.b) = &tensor;
  }
  return updates;
}

// One finding for each kind of fault: the first case, with the count of all.
void report_first_case(Findings cases, Findings& found) {
  if (cases.empty()) return;
  cases[0].add_evidence("count", cases.size());
  found.push_back(std::move(cases[0]));
}

void check_gguf_adapter(const InspectedModel& adapter, Findings& found) {
  for (const auto& [key, expected] :
       {std::pair("general.type", "adapter"), std::pair("adapter.type", "lora")}) {
    if (gguf_text(adapter, key) == expected) continue;
    found.push_back(failure(Code::bad_metadata,
                            fmt::format("an adapter's key {} must be \"{}\"", key, expected),
                            {{"file", adapter.name},
                             {"key", key},
                             {"expected", expected},
                             {"found", shortened(gguf_text(adapter, key), 80)}},
                            "convert the adapter again"));
  }
  Findings strays;
  for (const StoredTensor& tensor : adapter.tensors) {
    if (factor_names_of(tensor.name) != nullptr || tensor.name.ends_with("_norm.weight")) continue;
    strays.push_back(
        failure(Code::unused_tensor,
                "the adapter has a tensor that is no LoRA factor, which engines refuse",
                {{"file", adapter.name}, {"tensor", tensor.name}},
                "merge the adapter into its base model, and convert that"));
  }
  report_first_case(std::move(strays), found);
}

struct LayerName {
  uint64_t layer;
  std::string_view rest;
};

// Of the text model only: the encoders of images and audio have layers of their own.
std::optional<LayerName> split_layer_name(std::string_view name) {
  for (const std::string_view prefix :
       {"blk.", "model.layers.", "language_model.model.layers.", "model.language_model.layers."}) {
    if (!name.starts_with(prefix)) continue;
    name.remove_prefix(prefix.size());
    const size_t dot = name.find('.');
    const auto layer = parse_count(name.substr(0, dot));
    if (!layer || dot == std::string_view::npos) break;
    return LayerName{*layer, name.substr(dot + 1)};
  }
  return std::nullopt;
}

// The name by which tensors of different formats are matched: GGUF's, where we know it.
std::string common_tensor_name(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> renamed[] = {
      {"model.embed_tokens.weight", "token_embd.weight"},
      {"lm_head.weight", "output.weight"},
      {"self_attn.q_proj.weight", "attn_q.weight"},
      {"self_attn.k_proj.weight", "attn_k.weight"},
      {"self_attn.v_proj.weight", "attn_v.weight"},
      {"self_attn.qkv_proj.weight", "attn_qkv.weight"},
      {"self_attn.o_proj.weight", "attn_output.weight"},
      {"linear_attn.in_proj_qkv.weight", "attn_qkv.weight"},
      {"linear_attn.in_proj_z.weight", "attn_gate.weight"},
      {"linear_attn.out_proj.weight", "ssm_out.weight"},
      {"mlp.gate_proj.weight", "ffn_gate.weight"},
      {"mlp.up_proj.weight", "ffn_up.weight"},
      {"mlp.down_proj.weight", "ffn_down.weight"},
  };
  const auto in_layer = split_layer_name(name);
  std::string_view rest = in_layer ? in_layer->rest : name;
  for (const auto& [theirs, ours] : renamed) {
    if (rest == theirs) rest = ours;
  }
  return in_layer ? fmt::format("blk.{}.{}", in_layer->layer, rest) : std::string(rest);
}

// Whether a base model that lacks this tensor is the wrong one. Between formats a matrix may be
// renamed, fused or tied, so there only the layer count can be relied on.
bool base_must_have(const InspectedModel& base, const InspectedModel& adapter,
                    std::string_view name, uint64_t base_layers) {
  if (!base.complete) return false;
  if (base.gguf != nullptr && adapter.gguf != nullptr) return true;
  const auto in_layer = split_layer_name(name);
  return in_layer && base_layers != 0 && in_layer->layer >= base_layers;
}

bool update_fits(const LoraUpdate& update, const StoredTensor& matrix,
                 const InspectedModel& adapter) {
  std::vector<uint64_t> sizes = update.base_sizes();
  sizes.resize(3, 1);
  if (adapter.config["fan_in_fan_out"].boolean() == true && sizes[0] == axis_size(matrix, 1)) {
    std::swap(sizes[0], sizes[1]);
  }
  if (sizes == std::vector{axis_size(matrix, 0), axis_size(matrix, 1), axis_size(matrix, 2)}) {
    return true;
  }
  // PEFT saves an embedding that training resized. It also adapts convolutions and stacks of
  // experts, by rules of its own.
  return adapter.gguf == nullptr &&
         (matrix.sizes.size() != 2 ||
          tensor_named(adapter, update.stem + ".base_layer.weight") != nullptr);
}

}  // namespace

bool has_only_lora_tensors(const InspectedModel& inspected) {
  const auto is_factor = [](const StoredTensor& tensor) {
    return factor_names_of(tensor.name) != nullptr;
  };
  return !inspected.tensors.empty() && std::ranges::all_of(inspected.tensors, is_factor);
}

Findings check_adapter(const InspectedModel& adapter) {
  if (const auto method = adapter.config["peft_type"].text(); method && method != "LORA") {
    return {note(Code::unsupported_feature, "the adapter is no plain LoRA, so it is not checked",
                 {{"file", adapter.name}, {"peft_type", shortened(*method, 80)}},
                 "merge it into its base model with PEFT, and check the result")};
  }
  Findings found;
  if (adapter.gguf != nullptr) check_gguf_adapter(adapter, found);
  constexpr const char* again = "download or convert the adapter again";
  const std::vector<LoraUpdate> updates = updates_of(adapter);
  if (updates.empty() && adapter.complete && found.empty()) {
    return {failure(Code::missing_tensor, "the adapter holds no LoRA factors",
                    {{"file", adapter.name}, {"tensors", adapter.tensors.size()}}, again)};
  }
  Findings halves;
  Findings ranks;
  for (const LoraUpdate& update : updates) {
    if (!update.is_whole() && adapter.complete) {
      const std::string name =
          update.stem + std::string(update.a == nullptr ? update.names->a : update.names->b);
      halves.push_back(failure(Code::missing_tensor, "half of a LoRA pair is missing: " + name,
                               {{"file", adapter.name}, {"tensor", name}}, again));
    } else if (update.is_whole() && update.a->sizes.size() < 4 && !update.ranks_agree()) {
      ranks.push_back(failure(Code::shape_mismatch, "the factors of a LoRA pair differ in rank",
                              {{"file", adapter.name},
                               {"tensor", update.a->name},
                               {"a_shape", Json::list(update.a->sizes)},
                               {"b_shape", Json::list(update.b->sizes)}},
                              again));
    }
  }
  report_first_case(std::move(halves), found);
  report_first_case(std::move(ranks), found);
  return found;
}

Findings check_adapter_pair(const InspectedModel& base, const InspectedModel& adapter) {
  const auto mismatch = [&](std::string message, Evidence evidence) {
    evidence.insert(evidence.begin(), {{"adapter", adapter.name}, {"model", base.name}});
    if (const auto trained_on = adapter.config["base_model_name_or_path"].text()) {
      evidence.emplace_back("trained_on", shortened(*trained_on, 200));
    }
    return failure(Code::adapter_mismatch, std::move(message), std::move(evidence));
  };
  const ModelTraits traits = traits_of(base);
  const std::string_view architecture = gguf_text(adapter, gguf_architecture_key);
  if (adapter.gguf != nullptr && !traits.architecture.empty() &&
      architecture != traits.architecture) {
    return {mismatch("the adapter is for another architecture than the model's",
                     {{"adapter_architecture", shortened(architecture, 80)},
                      {"model_architecture", shortened(traits.architecture, 80)}})};
  }
  // Quantized safetensors are packed into other shapes.
  if (base.config["quantization_config"].is_object()) return {};

  std::map<std::string, const StoredTensor*> matrices;
  for (const StoredTensor& tensor : base.tensors)
    matrices[common_tensor_name(tensor.name)] = &tensor;
  Findings shapes;
  Findings absent;
  for (const LoraUpdate& update : updates_of(adapter)) {
    if (!update.is_whole() || !update.ranks_agree()) continue;
    const std::string name = update.base_name();
    const auto matrix = matrices.find(common_tensor_name(name));
    if (matrix == matrices.end()) {
      if (!base_must_have(base, adapter, name, traits.layers)) continue;
      absent.push_back(mismatch("the adapter changes " + name + ", which the model does not have",
                                {{"tensor", name}, {"model_layers", traits.layers}}));
    } else if (!update_fits(update, *matrix->second, adapter)) {
      shapes.push_back(mismatch("the adapter was made for another shape of " + matrix->second->name,
                                {{"tensor", matrix->second->name},
                                 {"adapter_shape", Json::list(update.base_sizes())},
                                 {"model_shape", Json::list(matrix->second->sizes)}}));
    }
  }
  // Wrong shapes and absent tensors both mean a wrong base model, so only one is reported.
  Findings found;
  report_first_case(shapes.empty() ? std::move(absent) : std::move(shapes), found);
  return found;
}

}  // namespace plumb
