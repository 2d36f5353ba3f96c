#include <algorithm>

#include "base/limits.h"
#include "model/binding.h"
#include "model/contradictions.h"
#include "model/formats/hadamard_keys.h"
#include "model/formats/rope_settings.h"
#include "model/formats/setting_account.h"
#include "model/formats/size_settings.h"
#include "model/formats/window_settings.h"
#include "model/model.h"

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
Status check_value_size(const Settings& settings, const Hyperparameters& keys,
                        const TensorBinder& binder) {
  constexpr std::string_view key = "attention.value_length";
  const uint64_t size = TRY(settings.count(key, limits::width, keys.head_size));
  if (size == keys.head_size) return {};
  const std::vector<bool>& recurrent = keys.ssm.layers;
  const std::string layer = layer_prefix(
      std::find(recurrent.begin(), recurrent.end(), false) - recurrent.begin(), Dialect::gguf);
  const StoredTensor* of_keys = binder.find(layer + "attn_k.weight");
  const StoredTensor* values = binder.find(layer + "attn_v.weight");
  if (of_keys == nullptr || values == nullptr || of_keys->sizes != values->sizes ||
      values->sizes.size() != 2) {
    return settings.unsupported(key, "values of another size than its keys");
  }
  // Otherwise the head size is wrong, which binding shows.
  if (values->sizes[1] != keys.kv_heads * keys.head_size) return {};
  Finding finding = settings.bad(key, "does not fit " + values->name);
  finding.add_evidence("implied_value", keys.head_size);
  finding.add_evidence("tensor", values->name);
  settings.note(finding);
  return {};
}

// Running a model without something that it asks for would give garbage silently.
Status refuse_unsupported(const Settings& settings, const Architecture& architecture,
                          const Hyperparameters& keys, const TensorBinder& binder) {
  TRY(check_value_size(settings, keys, binder));
  for (const char* key : {"attention.key_length_swa", "attention.value_length_swa"}) {
    const uint64_t size = keys.sliding_head_size != 0 ? keys.sliding_head_size : keys.head_size;
    if (TRY(settings.count(key, limits::width, size)) != size)
      return settings.unsupported(key, "a size that differs from layer to layer");
  }
  TRY(check_activation(settings, "hidden_activation", architecture));
  const bool mixture = TRY(settings.count_or_zero("expert_count", limits::experts)) != 0;
  if (architecture.experts ==
      (mixture ? Architecture::Mixture::never : Architecture::Mixture::always)) {
    return settings.bad("expert_count", "does not suit the architecture");
  }
  const bool routed = binder.find("blk.0.ffn_gate_inp.weight") != nullptr;
  const bool dense = binder.find("blk.0.ffn_gate.weight") != nullptr;
  if (routed != dense && routed != mixture && keys.dense_layers.empty()) {
    return settings.bad("expert_count", routed ? "gives no experts, but the tensors have some"
                                               : "gives experts, but the tensors have none");
  }
  return {};
}

constexpr std::string_view score_scale_key = "attention.scale";
constexpr std::string_view logit_cap_key = "final_logit_softcapping";

float implied_score_scale(const Architecture& architecture, const Hyperparameters& keys) {
  const auto width = architecture.gguf_score_width;
  return inverse_root(static_cast<double>(width != nullptr ? width(keys) : keys.head_size));
}

// The token list decides; without one, the key; without that, the embedding.
Result<uint64_t> vocabulary_size(const GgufFile& file, const Settings& settings,
                                 const TensorBinder& binder) {
  const Value* tokens = file.metadata.find("tokenizer.ggml.tokens");
  settings.skip({"vocab_size"});
  if (tokens != nullptr && tokens->is_array && tokens->size() != 0) return tokens->size();
  const std::string name = outer_spec(Role::embedding).name(Dialect::gguf);
  const StoredTensor* embedding = binder.find(name);
  if (embedding == nullptr) return binder.missing(name);
  const uint64_t rows = embedding->sizes.size() > 1 ? embedding->sizes[1] : 1;
  return settings.count("vocab_size", limits::vocabulary,
                        std::clamp<uint64_t>(rows, 1, limits::vocabulary));
}

Result<Model> describe_gguf(const GgufFile& file, Findings& found) {
  const Architecture& architecture = *TRY(architecture_of(file));
  Settings settings(file.metadata, architecture.name, file.name, found);
  TensorBinder binder(file.tensors, file.name);
  Hyperparameters keys;
  if (architecture.read_keys != nullptr) TRY(architecture.read_keys(settings, binder, keys));
  TRY(refuse_unsupported_settings(settings));
  TRY(read_sizes(settings, true, keys));
  TRY(refuse_unsupported(settings, architecture, keys, binder));
  keys.vocabulary = TRY(vocabulary_size(file, settings, binder));
  keys.window = settings.noting(gguf_window(settings, architecture, keys.layers), {});
  const auto score_scale =
      static_cast<float>(settings.noting(settings.real(score_scale_key, 0, 0), 0));
  keys.own_score_scale = score_scale != 0 ? score_scale : implied_score_scale(architecture, keys);
  keys.logit_cap = static_cast<float>(settings.noting(settings.real(logit_cap_key, 0, 0), 0));
  const Status ropes = read_gguf_ropes(settings, binder, architecture, keys);
  if (architecture.read_last_keys != nullptr) TRY(architecture.read_last_keys(settings, keys));
  if (!ropes.ok()) discard_gguf_rope_tensors(binder);
  if (ropes.ok() && first_error(found).ok()) report_unread_settings(settings);
  report_foreign_keys(file.metadata, architecture.name, file.name, found);
  const uint64_t head_size = keys.head_size;
  const size_t after_keys = found.size();
  Model model =
      TRY(binder.bind(architecture, keys, Dialect::gguf, found,
                      {.has_token_list = file.metadata.find("tokenizer.ggml.tokens") != nullptr,
                       .rotated_size = settings.get("rope.dimension_count").count().value_or(0),
                       .settings = &settings}));
  // If binding corrected the head size, the rope error came from the wrong one, so drop it.
  if (!ropes.ok() && keys.head_size == head_size)
    found.insert(found.begin() + after_keys, ropes.finding());
  // After an error, some tensors have not been bound.
  if (first_error(found).ok()) TRY(read_hadamard_keys(file, model, found));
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
  const Hyperparameters& keys = model.keys;
  metadata.set(std::string(gguf_architecture_key), Value::of(std::string(architecture.name)));
  const SettingsWriter set(metadata, architecture.name);
  write_sizes(keys, set);
  write_gguf_ropes(keys, set);
  if (keys.score_scale() != implied_score_scale(architecture, keys))
    set(score_scale_key, keys.score_scale());
  if (keys.logit_cap != 0) set(logit_cap_key, keys.logit_cap);
  write_window(keys, architecture.global_layer_period, set);
  if (architecture.write_keys != nullptr) architecture.write_keys(keys, set);
}

void restate_gguf_settings(const Model& model, Metadata& metadata) {
  const Architecture& architecture = *model.architecture;
  if (architecture.write_keys == nullptr) return;
  const Hyperparameters& keys = model.keys;
  const SettingsWriter set(metadata, architecture.name);
  write_sizes(keys, set);
  architecture.write_keys(keys, set);
}

}  // namespace plumb
