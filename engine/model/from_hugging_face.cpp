#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/limits.h"
#include "model/binding.h"
#include "model/model.h"
#include "model/rope_settings.h"

namespace plumb {
namespace {

Result<const Architecture*> architecture_of_config(const Settings& settings) {
  const Json model_type = settings.get("model_type");
  if (!model_type.text()) return settings.bad("model_type", "is missing");
  const Architecture* architecture = find_architecture(*model_type.text(), Dialect::hugging_face);
  if (architecture != nullptr) return architecture;
  Finding unknown = unknown_architecture(*model_type.text(), settings.file());
  unknown.add_evidence("key", "model_type");
  return unknown;
}

// The settings as transformers sees them: its defaults, and over them what the file says.
Result<Json> effective_config(const Architecture& architecture, const Json& config) {
  constexpr std::string_view of_some_types[] = {
      "sliding_window",        "use_sliding_window",      "max_window_layers",
      "layer_types",           "norm_topk_prob",          "moe_intermediate_size",
      "query_pre_attn_scalar", "final_logit_softcapping", "hidden_activation"};
  const ModelType& type = *std::ranges::find(architecture.model_types,
                                             config["model_type"].text().value(), &ModelType::name);
  const Json::Object defaults = TRY(parse_json(type.defaults, type.name)).members();
  Json::Object merged = defaults;
  for (const Json* source : {&config, &config["text_config"]}) {
    for (const auto& [key, value] : source->members()) {
      const bool known = std::ranges::count(defaults, key, &Json::Object::value_type::first) != 0;
      if (known || std::ranges::count(of_some_types, key) == 0) merged.emplace_back(key, value);
    }
  }
  merged.emplace_back("has_experts", !Json(defaults)["num_experts"].is_null());
  return Json(std::move(merged));
}

// Running a model without something that it asks for would give garbage without a word.
Status refuse_unsupported(const Settings& settings, const Architecture& architecture) {
  if (!settings.get("quantization_config").is_null()) {
    return settings.unsupported("quantization_config", "weights quantized for another library");
  }
  const bool gelu = architecture.activation == Activation::gelu;
  const std::string_view key = gelu ? "hidden_activation" : "hidden_act";
  const Json given = settings.get(key);
  const bool usual = gelu ? given.text() == "gelu_pytorch_tanh" || given.text() == "gelu_new"
                          : given.text() == "silu" || given.text() == "swish";
  if (!given.is_null() && !usual) {
    return settings.unsupported(key, "another activation than its architecture's");
  }
  if (TRY(settings.flag("use_bidirectional_attention", false))) {
    return settings.unsupported("use_bidirectional_attention", "attention to later tokens");
  }
  const bool sparse = TRY(settings.count("decoder_sparse_step", limits::layers, 1)) != 1;
  if (sparse || !settings.get("mlp_only_layers").items().empty()) {
    return settings.unsupported(sparse ? "decoder_sparse_step" : "mlp_only_layers",
                                "dense layers among those with experts");
  }
  return {};
}

Result<Window> hugging_face_window(const Settings& settings, const Model& model) {
  Window window;
  if (!TRY(settings.flag("use_sliding_window", true))) return window;
  window.size = TRY(settings.count_or_zero("sliding_window", UINT32_MAX));
  if (window.size == 0) return window;
  const uint64_t layers = model.shape.layers;
  if (const Json kinds = settings.get("layer_types"); !kinds.is_null()) {
    for (const Json& kind : kinds.items()) {
      window.sliding.push_back(kind.text() == "sliding_attention");
      if (!window.sliding.back() && kind.text() != "full_attention") {
        return settings.unsupported("layer_types", "a kind of layer other than full or sliding");
      }
    }
    if (window.sliding.size() == layers) return window;
    return settings.bad("layer_types", "does not list every layer");
  }
  uint64_t period = model.architecture->global_layer_period;
  if (period != 0) period = TRY(settings.count("sliding_window_pattern", UINT32_MAX, period));
  window.sliding = sliding_pattern(layers, period);
  const uint64_t full = TRY(settings.count_or_zero("max_window_layers", UINT32_MAX));
  std::fill_n(window.sliding.begin(), std::min(full, layers), false);
  return window;
}

Status read_hugging_face_shape(const Settings& settings, Model& model) {
  Shape& shape = model.shape;
  const bool has_experts = settings.get("has_experts").boolean().value();
  shape = TRY(read_shape(settings, has_experts));
  if (has_experts && shape.experts.count == 0)
    return settings.bad("num_experts", "is not positive");
  shape.vocabulary = TRY(settings.count("vocab_size", limits::vocabulary));
  shape.window = settings.noting(hugging_face_window(settings, model), {});
  const auto head_size = static_cast<double>(shape.head_size);
  shape.own_score_scale =
      inverse_root(TRY(settings.real("query_pre_attn_scalar", 1e-3, head_size)));
  shape.logit_cap = static_cast<float>(TRY(settings.real("final_logit_softcapping", 0, 0)));
  settings.note(read_hugging_face_ropes(settings, model));
  return {};
}

// The name that a plain text model would have for a tensor; empty for one that it has no use for.
std::string plain_name(std::string_view name) {
  // Old checkpoints store what transformers now computes.
  if (name.ends_with("rotary_emb.inv_freq")) return "";
  for (const std::string_view wrapper : {"language_model.", "model.", "language_model."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  if (name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.")) return "";
  return (name.starts_with("lm_head.") ? "" : "model.") + std::string(name);
}

void adopt_plain_names(const Model& model, std::span<const StoredTensor> tensors,
                       TensorBinder& binder) {
  for (const StoredTensor& tensor : tensors) {
    std::string plain = plain_name(tensor.name);
    if (plain.empty()) {
      binder.discard(tensor.name);
    } else {
      binder.alias(tensor.name, std::move(plain));
    }
  }
  if (model.shape.experts.count == 0) return;
  // When transformers 5 stacks Mixtral's experts, it gives the router the usual name too.
  for (const TensorSlot& slot : tensor_slots(*model.architecture, model.shape)) {
    if (slot.key.role != Role::router) continue;
    binder.alias(TensorSlot{slot.key}.name(Dialect::hugging_face),
                 slot.name(Dialect::hugging_face));
  }
}

Result<bool> same_content(const StoredTensor& a, const StoredTensor& b) {
  if (a.type_name != b.type_name || a.sizes != b.sizes || a.bytes.size() != b.bytes.size()) {
    return false;
  }
  constexpr uint64_t chunk = 1 << 20;
  std::vector<std::byte> from_a;
  std::vector<std::byte> from_b;
  for (uint64_t at = 0; at < a.bytes.size() && from_a == from_b; at += chunk) {
    from_a.resize(std::min(chunk, a.bytes.size() - at));
    from_b.resize(from_a.size());
    TRY(a.source->read_at(a.bytes.begin + at, from_a));
    TRY(b.source->read_at(b.bytes.begin + at, from_b));
  }
  return from_a == from_b;
}

// A tied checkpoint may keep the shared matrix under either name, or under both.
Status resolve_tying(const Settings& settings, TensorBinder& binder) {
  const std::string embedding = TensorSlot{{.role = Role::embedding}}.name(Dialect::hugging_face);
  const std::string output = TensorSlot{{.role = Role::output}}.name(Dialect::hugging_face);
  if (!TRY(settings.flag("tie_word_embeddings", false))) {
    if (binder.find(output) == nullptr) return binder.missing(output);
    return {};
  }
  binder.alias(output, embedding);
  if (binder.find(output) != nullptr &&
      TRY(same_content(*binder.find(output), *binder.find(embedding)))) {
    binder.discard(output);
  }
  return {};
}

Result<Model> describe_hugging_face(const Json& config, const std::string& config_name,
                                    const std::vector<StoredTensor>& tensors, Findings& found) {
  Model model;
  model.architecture = TRY(architecture_of_config(Settings(config, config_name, found)));
  const Json effective = TRY(effective_config(*model.architecture, config));
  const Settings settings(effective, config_name, found);
  TRY(refuse_unsupported(settings, *model.architecture));
  TRY(read_hugging_face_shape(settings, model));

  TensorBinder binder(tensors, config_name);
  adopt_plain_names(model, tensors, binder);
  settings.note(resolve_tying(settings, binder));
  binder.bind(model, Dialect::hugging_face, found);
  return model;
}

}  // namespace

Result<Model> model_from_hugging_face(const Json& config, const std::string& config_name,
                                      const std::vector<StoredTensor>& tensors,
                                      Findings& warnings) {
  return sound_model({}, true, warnings, [&](Findings& found) {
    return describe_hugging_face(config, config_name, tensors, found);
  });
}

}  // namespace plumb
