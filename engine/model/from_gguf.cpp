#include <algorithm>

#include "base/limits.h"
#include "model/binding.h"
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
  return architecture;
}

// Running a model without something that it asks for would give garbage without a word.
Status refuse_unsupported(const Settings& settings, const Shape& shape) {
  if (settings.get("expert_count").number().value_or(0) != 0) {
    return settings.unsupported("expert_count", "a mixture of experts");
  }
  for (const std::string_view key : {"attention.value_length", "rope.dimension_count"}) {
    if (TRY(settings.count(key, limits::width, shape.head_size)) != shape.head_size) {
      return settings.unsupported(key, "a value or rotary size other than its head size");
    }
  }
  if (settings.get("rope.scaling.type").text() == "none") return {};
  for (const std::string_view key : {"rope.scaling.factor", "rope.scale_linear"}) {
    const double factor = TRY(settings.real(key, 0, 1));
    if (factor != 0 && factor != 1) return settings.unsupported(key, "linear or YaRN rope scaling");
  }
  return {};
}

// The token list decides; without one, the key; without that, the embedding.
Result<uint64_t> vocabulary_size(const GgufFile& file, const Settings& settings,
                                 const TensorBinder& binder) {
  const Value* tokens = file.metadata.find("tokenizer.ggml.tokens");
  if (tokens != nullptr && tokens->is_array && tokens->size() != 0) return tokens->size();
  const std::string name = TensorSlot{{.role = Role::embedding}}.name(Dialect::gguf);
  const StoredTensor* embedding = binder.find(name);
  if (embedding == nullptr) return binder.missing(name);
  const uint64_t rows = embedding->sizes.size() > 1 ? embedding->sizes[1] : 1;
  return settings.count("vocab_size", limits::vocabulary,
                        std::clamp<uint64_t>(rows, 1, limits::vocabulary));
}

Result<Rope> rope_of(const Settings& settings, uint64_t pairs, TensorBinder& binder) {
  Rope rope;
  rope.base = static_cast<float>(TRY(settings.real("rope.freq_base", 1, rope.base)));
  if (binder.find(gguf_rope_divisors) == nullptr) return rope;
  const Tensor tensor =
      TRY(binder.take(std::string(gguf_rope_divisors), {.columns = pairs, .rows = 1}));
  rope.divisors = TRY(tensor.read_floats());
  if (!std::ranges::all_of(rope.divisors, [](float d) { return d > 1e-3F && d < 1e38F; })) {
    return failure(Code::bad_metadata, "the rope factors are not all positive, finite numbers",
                   {{"file", settings.file()}, {"tensor", tensor.name}});
  }
  return rope;
}

}  // namespace

Result<Model> model_from_gguf(const GgufFile& file, Findings& warnings) {
  if (const Value* parts = file.metadata.find("split.count"); parts && parts->integer() > 1) {
    return failure(Code::unsupported_feature, "the file is one part of a split model",
                   {{"file", file.name}, {"parts", *parts->integer()}},
                   "join the parts with llama-gguf-split --merge");
  }
  Model model;
  model.architecture = TRY(architecture_of(file));
  const Settings settings(file.metadata, model.architecture->name, file.name);
  TensorBinder binder(file.tensors, file.name);
  model.shape = TRY(read_shape(settings));
  TRY(refuse_unsupported(settings, model.shape));
  model.shape.vocabulary = TRY(vocabulary_size(file, settings, binder));
  model.shape.rope = TRY(rope_of(settings, model.shape.rope_pairs(), binder));
  TRY(binder.bind(model, Dialect::gguf, warnings));
  return model;
}

}  // namespace plumb
