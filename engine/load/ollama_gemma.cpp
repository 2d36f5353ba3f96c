#include "load/ollama_gemma.h"

#include <algorithm>

#include "model/model.h"

namespace plumb {
namespace {

constexpr const char* global_base_key = "gemma3.rope.global.freq_base";
constexpr const char* local_base_key = "gemma3.rope.local.freq_base";

bool is_ollama_gemma(const Metadata& metadata) {
  const Value* architecture = metadata.find(gguf_architecture_key);
  if (architecture == nullptr || architecture->text() != "gemma3") return false;
  const char* const own_keys[] = {global_base_key, local_base_key, "gemma3.mm.tokens_per_image",
                                  "gemma3.vision.block_count"};
  return std::ranges::any_of(own_keys, [&](auto key) { return metadata.find(key) != nullptr; });
}

void complete_settings(Metadata& metadata) {
  const auto fill = [&](const char* key, Value value) {
    if (metadata.find(key) == nullptr) metadata.set(key, std::move(value));
  };
  const auto stated_or = [&](const char* key, float usual) {
    const Value* value = metadata.find(key);
    return value != nullptr ? *value : Value::of(usual);
  };
  fill("gemma3.attention.layer_norm_rms_epsilon", Value::of(1e-6F));
  fill("gemma3.rope.freq_base", stated_or(global_base_key, 1e6F));
  fill("gemma3.rope.freq_base_swa", stated_or(local_base_key, 1e4F));

  // The 4B, 12B and 27B models use rope scaling, and only their layer count identifies them.
  const auto layers = stated_or("gemma3.block_count", 0).integer();
  if ((layers == 34 || layers == 48 || layers == 62) &&
      metadata.find("gemma3.rope.scaling.type") == nullptr) {
    fill("gemma3.rope.scaling.type", Value::of("linear"));
    fill("gemma3.rope.scaling.factor", Value::of(8.F));
  }

  // The converter that used this rope base key also wrongly added Gemma 2's logit softcap.
  const bool has_false_cap = metadata.find(global_base_key) != nullptr;
  metadata.erase_if([&](const Metadata::Entry& entry) {
    if (entry.key == global_base_key || entry.key == local_base_key) return true;
    return has_false_cap && entry.key == "gemma3.final_logit_softcapping" &&
           entry.value.real() == 30;
  });
}

// The token that stands for an image is listed, though the embedding has no row for it.
void drop_image_token(GgufFile& file) {
  const std::string name = outer_spec(Role::embedding).name(Dialect::gguf);
  const auto embedding = std::ranges::find(file.tensors, name, &StoredTensor::name);
  const Value* tokens = file.metadata.find("tokenizer.ggml.tokens");
  if (embedding == file.tensors.end() || embedding->sizes.size() != 2 || tokens == nullptr) return;
  const uint64_t rows = embedding->sizes[1];
  if (rows >= tokens->size() || tokens->text(rows) != "<image_soft_token>") return;
  for (const char* key :
       {"tokenizer.ggml.tokens", "tokenizer.ggml.scores", "tokenizer.ggml.token_type"}) {
    const Value* list = file.metadata.find(key);
    if (list == nullptr || list->size() != rows + 1) continue;
    Value shorter = *list;
    if (shorter.type == ValueType::string) shorter.strings.pop_back();
    shorter.numbers.resize(rows * value_type_bytes(shorter.type));
    file.metadata.set(key, std::move(shorter));
  }
}

}  // namespace

std::optional<GgufFile> standardized_ollama_gemma(const GgufFile& file) {
  if (!is_ollama_gemma(file.metadata)) return std::nullopt;
  GgufFile standard = file;
  complete_settings(standard.metadata);
  drop_image_token(standard);
  std::erase_if(standard.tensors, [](const StoredTensor& tensor) {  // The vision tower.
    return tensor.name.starts_with("v.") || tensor.name.starts_with("mm.");
  });
  return standard;
}

}  // namespace plumb
