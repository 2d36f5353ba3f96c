#include <algorithm>

#include "base/limits.h"
#include "model/binding.h"
#include "model/contradictions.h"
#include "model/model.h"
#include "model/rope_settings.h"
#include "model/setting_account.h"

namespace plumb {
namespace {

Result<const Architecture*> architecture_of(const GgufFile& file) {
  const Value* value = file.metadata.find(gguf_architecture_key);
  if (value == nullptr || value->is_array || !value->text()) {
    return failure(Code::bad_metadata, "the file does not name its architecture",
                   {{"file", file.name}, {"key", gguf_architecture_key}});
  }
  const Architecture* architecture = find_architecture(*value->text(), Dialect::gguf);
  if (architecture == nullptr) return unknown_architecture(*value->text(), file.name);
  TRY(check_keys_are_under(file, architecture->name));
  return architecture;
}

// If value_length differs from the head size, the tensors show whether V heads really have another
// size, or the metadata is wrong.
Status check_value_size(const Settings& settings, const ModelConfig& config,
                        const TensorBinder& binder) {
  constexpr std::string_view key = "attention.value_length";
  const uint64_t size = TRY(settings.count(key, limits::width, config.head_size));
  if (size == config.head_size) return {};
  const StoredTensor* keys = binder.find("blk.0.attn_k.weight");
  const StoredTensor* values = binder.find("blk.0.attn_v.weight");
  if (keys == nullptr || values == nullptr || keys->sizes != values->sizes ||
      values->sizes.size() != 2) {
    return settings.unsupported(key, "values of another size than its keys");
  }
  // Otherwise the head size is wrong, which binding shows.
  if (values->sizes[1] != config.kv_heads * config.head_size) return {};
  Finding finding = settings.bad(key, "does not fit blk.0.attn_v.weight");
  finding.add_evidence("implied_value", config.head_size);
  finding.add_evidence("tensor", values->name);
  settings.note(finding);
  return {};
}

// Running a model without something that it asks for would give garbage silently.
Status refuse_unsupported(const Settings& settings, const Model& model,
                          const TensorBinder& binder) {
  TRY(check_value_size(settings, model.config, binder));
  for (const char* key : {"attention.key_length_swa", "attention.value_length_swa"}) {
    if (TRY(settings.count(key, limits::width, model.config.head_size)) != model.config.head_size)
      return settings.unsupported(key, "a size that differs from layer to layer");
  }
  TRY(check_activation(settings, "hidden_activation", *model.architecture));
  const bool mixture = TRY(settings.count_or_zero("expert_count", limits::experts)) != 0;
  if (model.architecture->experts ==
      (mixture ? Architecture::Mixture::never : Architecture::Mixture::always)) {
    return settings.bad("expert_count", "does not suit the architecture");
  }
  const bool routed = binder.find("blk.0.ffn_gate_inp.weight") != nullptr;
  const bool dense = binder.find("blk.0.ffn_gate.weight") != nullptr;
  if (routed != dense && routed != mixture) {
    return settings.bad("expert_count", routed ? "gives no experts, but the tensors have some"
                                               : "gives experts, but the tensors have none");
  }
  return {};
}

constexpr std::string_view window_key = "attention.sliding_window";
constexpr std::string_view pattern_key = "attention.sliding_window_pattern";
constexpr std::string_view score_scale_key = "attention.scale";
constexpr std::string_view logit_cap_key = "final_logit_softcapping";

// The pattern is a period, or says of each layer whether it slides.
Result<Window> gguf_window(const Settings& settings, const Model& model) {
  Window window;
  window.size = TRY(settings.count_or_zero(window_key, UINT32_MAX));
  const Json pattern = settings.get(pattern_key);
  if (window.size == 0) return window;
  const uint64_t layers = model.config.layers;
  if (pattern.is_array()) {
    if (pattern.items().size() != layers)
      return settings.bad(pattern_key, "does not list every layer");
    for (const Json& item : pattern.items()) {
      window.sliding.push_back(item.boolean().value_or(item.number() != 0));
    }
  } else if (pattern.boolean()) {
    window.sliding.assign(layers, *pattern.boolean());
  } else {
    const uint64_t given = TRY(settings.count_or_zero(pattern_key, UINT32_MAX));
    window.sliding = sliding_pattern(
        layers, pattern.is_null() ? model.architecture->global_layer_period : given);
  }
  return window;
}

float implied_score_scale(const Model& model) {
  const auto width = model.architecture->gguf_score_width;
  return inverse_root(
      static_cast<double>(width != nullptr ? width(model.config) : model.config.head_size));
}

// The token list decides; without one, the key; without that, the embedding.
Result<uint64_t> vocabulary_size(const GgufFile& file, const Settings& settings,
                                 const TensorBinder& binder) {
  const Value* tokens = file.metadata.find("tokenizer.ggml.tokens");
  settings.skip({"vocab_size"});
  if (tokens != nullptr && tokens->is_array && tokens->size() != 0) return tokens->size();
  const std::string name = TensorSpec{{.role = Role::embedding}}.name(Dialect::gguf);
  const StoredTensor* embedding = binder.find(name);
  if (embedding == nullptr) return binder.missing(name);
  const uint64_t rows = embedding->sizes.size() > 1 ? embedding->sizes[1] : 1;
  return settings.count("vocab_size", limits::vocabulary,
                        std::clamp<uint64_t>(rows, 1, limits::vocabulary));
}

Result<Model> describe_gguf(const GgufFile& file, Findings& found) {
  Model model;
  model.architecture = TRY(architecture_of(file));
  const Settings settings(file.metadata, model.architecture->name, file.name, found);
  TensorBinder binder(file.tensors, file.name);
  ModelConfig& config = model.config;
  TRY(refuse_folded_weights(file.metadata, file.name));
  TRY(refuse_unsupported_settings(settings));
  config = TRY(read_model_config(settings, true));
  TRY(refuse_unsupported(settings, model, binder));
  config.vocabulary = TRY(vocabulary_size(file, settings, binder));
  config.window = settings.noting(gguf_window(settings, model), {});
  const auto score_scale =
      static_cast<float>(settings.noting(settings.real(score_scale_key, 0, 0), 0));
  config.own_score_scale = score_scale != 0 ? score_scale : implied_score_scale(model);
  config.logit_cap = static_cast<float>(settings.noting(settings.real(logit_cap_key, 0, 0), 0));
  const Status ropes = read_gguf_ropes(settings, binder, model);
  if (!ropes.ok()) discard_gguf_rope_tensors(binder);
  if (ropes.ok() && first_error(found).ok()) report_unread_settings(settings);
  report_foreign_keys(file.metadata, model.architecture->name, file.name, found);
  const uint64_t head_size = config.head_size;
  const size_t after_keys = found.size();
  binder.bind(model, Dialect::gguf, found,
              {.has_token_list = file.metadata.find("tokenizer.ggml.tokens") != nullptr,
               .rotated_size = settings.get("rope.dimension_count").count().value_or(0)});
  // If binding corrected the head size, the rope error came from the wrong one, so drop it.
  if (!ropes.ok() && config.head_size == head_size)
    found.insert(found.begin() + after_keys, ropes.finding());
  return model;
}

}  // namespace

Result<Model> model_from_gguf(const GgufFile& file, Findings& warnings) {
  // In a split GGUF, only the first file has the metadata.
  if (!file.complete && file.metadata.find(gguf_architecture_key) == nullptr)
    TRY(first_error(file.faults, warnings));
  return sound_model(file.faults, file.complete, warnings,
                     [&](Findings& found) { return describe_gguf(file, found); });
}

void write_gguf_settings(const Model& model, Metadata& metadata) {
  const Architecture& architecture = *model.architecture;
  const ModelConfig& config = model.config;
  metadata.set(std::string(gguf_architecture_key), Value::of(std::string(architecture.name)));
  const SettingsWriter set(metadata, architecture.name);
  write_model_config(config, set);
  write_gguf_ropes(model, metadata);
  if (config.score_scale() != implied_score_scale(model))
    set(score_scale_key, config.score_scale());
  if (config.logit_cap != 0) set(logit_cap_key, config.logit_cap);
  if (config.window.size == 0) return;
  set(window_key, config.window.size);
  const std::vector<bool>& sliding = config.window.sliding;
  if (sliding == sliding_pattern(config.layers, architecture.global_layer_period)) return;
  const uint64_t period = std::find(sliding.begin(), sliding.end(), false) - sliding.begin() + 1;
  if (sliding == sliding_pattern(config.layers, period)) {
    set(pattern_key, period);
  } else {
    set(pattern_key, Value{ValueType::boolean, true, std::string(sliding.begin(), sliding.end())});
  }
}

}  // namespace plumb
