#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "model/binding.h"
#include "model/model.h"

namespace plumb {
namespace {

Result<const Architecture*> architecture_of(const Settings& settings) {
  const Json model_type = settings.get("model_type");
  if (!model_type.text()) return settings.bad("model_type", "is missing");
  const Architecture* architecture = find_architecture(*model_type.text(), Dialect::hugging_face);
  if (architecture == nullptr) return unknown_architecture(*model_type.text(), settings.file());
  return architecture;
}

// Running a model without something that it asks for would give garbage without a word.
Status refuse_unsupported(const Settings& settings) {
  if (!settings.get("quantization_config").is_null()) {
    return settings.unsupported("quantization_config", "weights quantized for another library");
  }
  const Json activation = settings.get("hidden_act");
  if (!activation.is_null() && activation.text() != "silu" && activation.text() != "swish") {
    return settings.unsupported("hidden_act", "an activation other than SiLU");
  }
  return {};
}

// transformers 5 writes `rope_parameters`; before that, `rope_theta` and `rope_scaling`.
Result<Rope> rope_of(const Settings& settings, const Shape& shape) {
  for (const std::string_view spelling : {"rope_scaling", "rope_parameters"}) {
    const Json value = settings.get(spelling);
    if (!value.is_null() && !value.is_object()) return settings.bad(spelling, "is not an object");
  }
  const std::string_view group =
      settings.get("rope_scaling").members().empty() ? "rope_parameters" : "rope_scaling";
  const auto key = [&](std::string_view name) { return fmt::format("{}.{}", group, name); };

  Rope rope;
  const double outer_base = TRY(settings.real("rope_theta", 1, rope.base));
  rope.base = static_cast<float>(TRY(settings.real(key("rope_theta"), 1, outer_base)));
  for (const std::string& name : {key("partial_rotary_factor"), {"partial_rotary_factor"}}) {
    if (TRY(settings.real(name, 0, 1)) != 1) return settings.unsupported(name, "partial rotation");
  }

  const std::string type_key = key(settings.get(key("rope_type")).is_null() ? "type" : "rope_type");
  const Json type = settings.get(type_key);
  if (type.is_null() || type.text() == "default") return rope;
  if (type.text() != "llama3") return settings.unsupported(type_key, "this kind of rope scaling");

  Llama3Scaling scaling{};
  scaling.factor = TRY(settings.real(key("factor"), 1));
  scaling.low_frequency_factor = TRY(settings.real(key("low_freq_factor"), 0));
  scaling.high_frequency_factor =
      TRY(settings.real(key("high_freq_factor"), scaling.low_frequency_factor));
  scaling.original_context = static_cast<double>(
      TRY(settings.count(key("original_max_position_embeddings"), limits::context, shape.context)));
  rope.divisors = llama3_divisors(rope.base, shape.rope_pairs(), scaling);
  return rope;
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
  if (!settings.get("tie_word_embeddings").boolean().value_or(false)) {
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

}  // namespace

Result<Model> model_from_hugging_face(const Json& config, const std::string& config_name,
                                      const std::vector<StoredTensor>& tensors,
                                      Findings& warnings) {
  const Settings settings(config, config_name);
  Model model;
  model.architecture = TRY(architecture_of(settings));
  TRY(refuse_unsupported(settings));
  model.shape = TRY(read_shape(settings));
  model.shape.vocabulary = TRY(settings.count("vocab_size", limits::vocabulary));
  model.shape.rope = TRY(rope_of(settings, model.shape));

  TensorBinder binder(tensors, config_name);
  for (const StoredTensor& tensor : tensors) {
    if (tensor.name.ends_with("rotary_emb.inv_freq")) {
      binder.discard(tensor.name);  // Old checkpoints store what transformers now computes.
    } else if (!tensor.name.starts_with("model.") && !tensor.name.starts_with("lm_head.")) {
      binder.alias(tensor.name, "model." + tensor.name);  // Saved without its head.
    }
  }
  TRY(resolve_tying(settings, binder));
  TRY(binder.bind(model, Dialect::hugging_face, warnings));
  return model;
}

}  // namespace plumb
