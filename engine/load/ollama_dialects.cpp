#include "load/ollama_dialects.h"

#include <algorithm>
#include <unordered_set>

#include "diagnose/model_traits.h"
#include "formats/key_patterns.h"
#include "load/ollama_gemma.h"

namespace plumb {
namespace {

constexpr std::string_view tower_tensors = "v.* a.* mm.* model.vision_tower.*";
constexpr const char* ollama_pre_key = "tokenizer.ggml.pre";

// Edits a copy of a file. Keys are given without their architecture.
class Translation {
 public:
  explicit Translation(const GgufFile& file) : file_(file) {}

  GgufFile finish() && { return std::move(file_); }

  const Value* find(std::string_view key) const { return file_.metadata.find(full_name(key)); }
  void set(std::string_view key, Value value) {
    file_.metadata.set(full_name(key), std::move(value));
  }
  void assume(std::string_view key, Value value) {
    if (find(key) == nullptr) set(key, std::move(value));
  }
  void erase(std::string_view patterns) {
    const std::string prefix = full_name("");
    file_.metadata.erase_if([&](const Metadata::Entry& entry) {
      return entry.key.starts_with(prefix) &&
             matches_any(patterns, entry.key.substr(prefix.size()));
    });
  }
  void rename_key(std::string_view from, std::string_view to) {
    if (const Value* value = find(from)) assume(to, *value);
    erase(from);
  }

  void rename_architecture(const std::string& name) {
    const std::string prefix = full_name("");
    Metadata renamed;
    for (const auto& [key, value] : file_.metadata.entries())
      renamed.set(key.starts_with(prefix) ? name + "." + key.substr(prefix.size()) : key, value);
    renamed.set(std::string(gguf_architecture_key), Value::of(name));
    file_.metadata = std::move(renamed);
  }

  // The size of an axis of the first such tensor, if there is one, replaces what the key says.
  void measure(std::string_view key, std::string_view pattern, size_t axis) {
    const auto found = std::ranges::find_if(
        file_.tensors, [&](const StoredTensor& each) { return matches_any(pattern, each.name); });
    if (found != file_.tensors.end() && axis_size(*found, axis) <= UINT32_MAX)
      set(key, Value::of(static_cast<uint32_t>(axis_size(*found, axis))));
  }

  // A file that has both names keeps both, and so gets a finding for the one that nothing reads.
  void rename_tensors(std::string_view ending, std::string_view by) {
    std::unordered_set<std::string> names;
    for (const StoredTensor& tensor : file_.tensors) names.insert(tensor.name);
    for (StoredTensor& tensor : file_.tensors) {
      if (!tensor.name.ends_with(ending)) continue;
      std::string name = tensor.name.substr(0, tensor.name.size() - ending.size()).append(by);
      if (!names.contains(name)) tensor.name = std::move(name);
    }
  }
  void drop_tensors(std::string_view patterns) {
    std::erase_if(file_.tensors,
                  [&](const StoredTensor& each) { return matches_any(patterns, each.name); });
  }

  std::string_view text(const char* full_key) const {
    const Value* value = file_.metadata.find(full_key);
    return value != nullptr ? value->text().value_or("") : "";
  }
  Metadata& metadata() { return file_.metadata; }

  // ollama's engine has the rules built in, so its files often do not name them.
  void assume_pre_tokenizer(const char* name) {
    const std::string_view given = text(ollama_pre_key);
    if (text("tokenizer.ggml.model") == "gpt2" && (given.empty() || given == "default"))
      file_.metadata.set(ollama_pre_key, Value::of(name));
  }

 private:
  std::string full_name(std::string_view key) const {
    return std::string(architecture_name(file_)).append(".").append(key);
  }

  GgufFile file_;
};

void translate_gpt_oss(Translation& file) {
  file.rename_architecture("gpt-oss");
  file.assume("rope.scaling.type", Value::of("yarn"));
  file.measure("expert_feed_forward_length", "*.ffn_down_exps.weight", 0);
  file.rename_tensors(".attn_out.weight", ".attn_output.weight");
  file.rename_tensors(".attn_out.bias", ".attn_output.bias");
  file.rename_tensors(".attn_sinks", ".attn_sinks.weight");
  file.rename_tensors(".ffn_norm.weight", ".post_attention_norm.weight");
  file.assume_pre_tokenizer("gpt-4o");
}

// Its plain keys have the sizes of a head, and its keys for latent attention those of the cache:
// the other way round than in llama.cpp. Without the latter, it reads as the first DeepSeek files
// do.
void translate_glm4moelite(Translation& file) {
  file.rename_architecture("deepseek2");
  file.erase("attention.key_length_mla attention.value_length_mla");
  file.assume("expert_gating_func", Value::of(uint32_t{2}));
  file.assume_pre_tokenizer("glm4");
  // llama.cpp does not read ollama's list of stop tokens.
  const Value* listed = file.metadata().find("tokenizer.ggml.eos_token_ids");
  const Value stops = listed != nullptr ? *listed : Value();
  for (const auto& [index, key] :
       {std::pair(size_t{1}, "tokenizer.ggml.eot_token_id"), {2, "tokenizer.ggml.eom_token_id"}}) {
    const int64_t id = stops.integer(index).value_or(-1);
    if (id >= 0 && id <= INT32_MAX && file.metadata().find(key) == nullptr)
      file.metadata().set(key, Value::of(static_cast<uint32_t>(id)));
  }
}

// Its feed-forward width may be the config's, which is half as large again.
void translate_lfm2(Translation& file) {
  file.rename_tensors("output_norm.weight", "token_embd_norm.weight");
  file.measure("feed_forward_length", "blk.0.ffn_gate.weight", 1);
  file.assume_pre_tokenizer("lfm2");
}

void translate_mistral3(Translation& file) {
  file.rename_key("rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast");
  file.rename_key("rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow");
  file.rename_key("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
  file.rename_key("rope.scaling_beta", "attention.temperature_scale");
  if (const Value* mscale = file.find("rope.scaling.mscale");
      mscale != nullptr && mscale->real() == 1)
    file.erase("rope.scaling.mscale");
  // Without scaling, its converter writes these empty.
  if (const Value* type = file.find("rope.scaling.type"); type != nullptr && type->text() == "")
    file.erase("rope.scaling.type rope.scaling.factor rope.scaling.yarn_beta_*");
  file.erase("image_token_index spatial_merge_size");
  file.assume_pre_tokenizer("tekken");
}

void translate_gemma4(Translation& file) {
  file.rename_tensors(".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale");
  if (file.text(ollama_pre_key) == "gemma4" && file.text("tokenizer.ggml.model") == "llama")
    file.metadata().set("tokenizer.ggml.model", Value::of("gemma4"));
}

void translate_nemotron(Translation& file) {
  const Value* experts = file.find("expert_count");
  const bool has_experts = experts != nullptr && experts->integer() != 0;
  file.rename_architecture(has_experts ? "nemotron_h_moe" : "nemotron_h");
  file.measure("moe_latent_size", "*.ffn_latent_in.weight", 1);
  file.rename_tensors(".ffn_latent_in.weight", ".ffn_latent_down.weight");
  file.rename_tensors(".ffn_latent_out.weight", ".ffn_latent_up.weight");
  file.drop_tensors("mtp.*");
}

struct OllamaDialect {
  std::string_view architectures;
  void (*translate)(Translation& file);
  // Where the architecture has llama.cpp's name: what tells the file apart, besides towers.
  std::string_view own_tensors = {};
  std::string_view own_keys = {};
};

constexpr OllamaDialect ollama_dialects[] = {
    {"gptoss", translate_gpt_oss, "*"},
    {"gpt-oss", translate_gpt_oss, "*.attn_sinks *.attn_out.weight"},
    {"glm4moelite", translate_glm4moelite, "*"},
    {"lfm2 lfm2moe", translate_lfm2, "output_norm.weight"},
    {"mistral3", translate_mistral3, "",
     "*.rope.scaling.beta_fast *.rope.scaling.mscale* *.rope.scaling_beta"},
    {"gemma4", translate_gemma4, "*.per_expert_scale"},
    {"nemotron_h_omni", translate_nemotron, "*"},
    {"nemotron_h_moe", translate_nemotron, "*.ffn_latent_in.weight mtp.*"}};

bool is_written_in(const OllamaDialect& dialect, const GgufFile& file) {
  if (!matches_any(dialect.architectures, architecture_name(file))) return false;
  const auto is_own_tensor = [&](const StoredTensor& tensor) {
    return matches_any(dialect.own_tensors, tensor.name) || matches_any(tower_tensors, tensor.name);
  };
  const auto is_own_key = [&](const Metadata::Entry& entry) {
    return matches_any(dialect.own_keys, entry.key);
  };
  const Value* tokenizer = file.metadata.find("tokenizer.ggml.model");
  return std::ranges::any_of(file.tensors, is_own_tensor) ||
         std::ranges::any_of(file.metadata.entries(), is_own_key) ||
         (architecture_name(file) == "gemma4" && tokenizer != nullptr &&
          tokenizer->text() == "llama");
}

}  // namespace

std::optional<GgufFile> standardized_ollama_file(const GgufFile& file) {
  for (const OllamaDialect& dialect : ollama_dialects) {
    if (!is_written_in(dialect, file)) continue;
    Translation translation(file);
    translation.drop_tensors(tower_tensors);
    dialect.translate(translation);
    return std::move(translation).finish();
  }
  return standardized_ollama_gemma(file);
}

}  // namespace plumb
