#include "diagnose/memory_estimate.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "base/strings.h"
#include "diagnose/file_role.h"
#include "diagnose/model_traits.h"
#include "diagnose/verdict.h"
#include "model/settings.h"

namespace plumb {
namespace {

// One layer in `period` is global, and the others slide.
struct SlidingPattern {
  std::string_view architecture;
  uint64_t period = 0;
  bool global_first = false;
};
// What llama.cpp assumes where a file does not say.
constexpr SlidingPattern usual_sliding_patterns[] = {
    {"afmoe", 4},        {"cohere2", 4}, {"cohere2moe", 4, true}, {"exaone-moe", 4},
    {"exaone4", 4},      {"gemma2", 2},  {"gemma3", 6},           {"gemma3n", 5},
    {"gpt-oss", 2},      {"gptoss", 2},  {"laguna", 4, true},     {"mellum", 4},
    {"muse-glimmer", 4}, {"olmo2", 4},   {"plamo3", 8},           {"smallthinker", 4, true}};

Settings stated_settings(const InspectedModel& inspected, Findings& faults) {
  if (inspected.gguf == nullptr) return {inspected.config, inspected.name, faults};
  return {inspected.gguf->metadata, architecture_name(*inspected.gguf), inspected.name, faults};
}

// A key that has one value for all layers, or one for each.
class PerLayer {
 public:
  PerLayer(const Settings& settings, std::string_view key)
      : settings_(settings), key_(key), value_(settings.get(key)) {}

  const Json& value() const { return value_; }

  Result<Json> at(uint64_t layer) const {
    if (!value_.is_array()) return value_;
    if (layer >= value_.items().size()) return settings_.bad(key_, "has too few items");
    return value_.items()[layer];
  }

  Result<uint64_t> size(uint64_t layer, std::optional<uint64_t> fallback = {}) const {
    const Json item = TRY(at(layer));
    if (item.is_null() && fallback) return *fallback;
    const std::optional<uint64_t> count = item.count();
    if (!count || *count > limits::width) return settings_.bad(key_, "is missing, or no size");
    return *count;
  }

 private:
  const Settings& settings_;
  std::string_view key_;
  Json value_;
};

// Some architectures have attention beside the recurrent block, in the same layer.
std::set<uint64_t> only_recurrent_layers(const GgufFile& file) {
  std::set<uint64_t> recurrent;
  std::set<uint64_t> attending;
  for (const StoredTensor& tensor : file.tensors) {
    const std::string_view name = tensor.name;
    const size_t dot = name.find('.', 4);
    if (!name.starts_with("blk.") || dot == std::string_view::npos) continue;
    const std::optional<uint64_t> layer = parse_count(name.substr(4, dot - 4));
    if (!layer) continue;
    const std::string_view part = name.substr(dot + 1);
    if (part.starts_with("attn_out")) attending.insert(*layer);
    if (part.starts_with("ssm_") || part.starts_with("shortconv") || part.starts_with("time_mix"))
      recurrent.insert(*layer);
  }
  std::erase_if(recurrent, [&](uint64_t layer) { return attending.contains(layer); });
  return recurrent;
}

// Nothing if neither the file nor the architecture says.
Result<std::optional<bool>> layer_slides(const PerLayer& stated, std::string_view architecture,
                                         uint64_t layer) {
  const Json item = TRY(stated.at(layer));
  if (item.boolean()) return item.boolean();
  if (stated.value().is_array()) return std::optional(item.integer().value_or(0) != 0);
  const auto* usual =
      std::ranges::find(usual_sliding_patterns, architecture, &SlidingPattern::architecture);
  const bool is_usual = usual != std::end(usual_sliding_patterns);
  if (!is_usual && !item.count()) return std::optional<bool>();
  const SlidingPattern pattern = is_usual ? *usual : SlidingPattern();
  const uint64_t period = item.count().value_or(pattern.period);
  return std::optional(period == 0 || layer % period != (pattern.global_first ? 0 : period - 1));
}

Result<CacheOutline> outline_gguf_cache(const GgufFile& file, const Settings& settings) {
  const uint64_t blocks = TRY(settings.count("block_count", limits::layers));
  CacheOutline outline{blocks - TRY(settings.count_or_zero("nextn_predict_layers", blocks))};
  if (!TRY(settings.flag("attention.causal", true))) return outline;
  // Files from before this key hold MLA too, but are run with a cache of whole heads.
  outline.is_latent = !settings.get("attention.key_length_mla").is_null();
  const uint64_t shared = TRY(settings.count_or_zero("attention.shared_kv_layers", outline.layers));
  const uint64_t window = TRY(settings.count_or_zero("attention.sliding_window", limits::context));
  const uint64_t d_model = TRY(settings.count("embedding_length", limits::width));
  const PerLayer heads(settings, "attention.head_count");
  const PerLayer kv_heads(settings, "attention.head_count_kv");
  const PerLayer pattern(settings, "attention.sliding_window_pattern");
  const PerLayer key_length(settings, "attention.key_length");
  const PerLayer value_length(settings, "attention.value_length");
  const PerLayer sliding_key_length(settings, "attention.key_length_swa");
  const PerLayer sliding_value_length(settings, "attention.value_length_swa");
  const std::set<uint64_t> recurrent = only_recurrent_layers(file);
  for (uint64_t layer = 0; layer < outline.layers - shared; ++layer) {
    if (recurrent.contains(layer)) continue;
    const uint64_t queries = TRY(heads.size(layer));
    const uint64_t cached = TRY(kv_heads.size(layer, queries));
    if (queries == 0 || cached == 0) continue;
    uint64_t keys = TRY(key_length.size(layer, d_model / queries));
    uint64_t values = TRY(value_length.size(layer, d_model / queries));
    std::optional<bool> slides = false;
    if (window != 0) slides = TRY(layer_slides(pattern, architecture_name(file), layer));
    if (!slides.has_value()) outline.ignores_window = true;
    if (slides == true) {
      keys = TRY(sliding_key_length.size(layer, keys));
      values = TRY(sliding_value_length.size(layer, values));
    }
    outline.caches.push_back(
        {cached * keys, outline.is_latent ? 0 : cached * values, slides == true ? window : 0});
  }
  return outline;
}

// In the words of `layer_types`. Older configs have other keys for it. Empty if none says.
Result<std::string> layer_type(const Settings& settings, const PerLayer& types, uint64_t layer) {
  const Json stated = TRY(types.at(layer));
  if (stated.text()) return std::string(*stated.text());
  for (const auto& [key, others] : {std::pair{"full_attention_interval", "linear_attention"},
                                    {"sliding_window_pattern", "sliding_attention"}}) {
    const uint64_t period = TRY(settings.count_or_zero(key, limits::layers));
    if (period != 0) return std::string((layer + 1) % period == 0 ? "full_attention" : others);
  }
  return std::string();
}

Result<CacheOutline> outline_config_cache(const Settings& settings) {
  CacheOutline outline{TRY(settings.count("num_hidden_layers", limits::layers))};
  const uint64_t shared = TRY(settings.count_or_zero("num_kv_shared_layers", outline.layers));
  const uint64_t window = TRY(settings.flag("use_sliding_window", true))
                              ? TRY(settings.count_or_zero("sliding_window", limits::context))
                              : 0;
  const uint64_t latent = TRY(settings.count_or_zero("kv_lora_rank", limits::width));
  const uint64_t turned = TRY(settings.count_or_zero("qk_rope_head_dim", limits::width));
  outline.is_latent = latent != 0;
  const uint64_t heads = TRY(settings.count("num_attention_heads", limits::width));
  const uint64_t d_model = TRY(settings.count("hidden_size", limits::width));
  const uint64_t head_dim = TRY(settings.count("head_dim", limits::width, d_model / heads));
  const uint64_t global_dim = TRY(settings.count("global_head_dim", limits::width, head_dim));
  const PerLayer kv_heads(settings, "num_key_value_heads");
  const PerLayer global_kv_heads(settings, "num_global_key_value_heads");
  const PerLayer types(settings,
                       settings.get("layer_types").is_null() ? "layers_block_type" : "layer_types");
  const Json hybrid = settings.get("hybrid_override_pattern");  // A letter a layer.
  const std::string_view letters = hybrid.text().value_or("");
  for (uint64_t layer = 0; layer < outline.layers - shared; ++layer) {
    const std::string type = TRY(layer_type(settings, types, layer));
    const bool attends = type.empty() || type == "hybrid" ||
                         (type.ends_with("attention") && type != "linear_attention");
    if (!attends || (layer < letters.size() && letters[layer] != '*')) continue;
    const bool slides = type == "sliding_attention";
    if (window != 0 && type.empty()) outline.ignores_window = true;
    uint64_t cached = TRY(kv_heads.size(layer, heads));
    if (!slides) cached = TRY(global_kv_heads.size(layer, cached));
    const uint64_t width = cached * (slides ? head_dim : global_dim);
    outline.caches.push_back({outline.is_latent ? latent + turned : width,
                              outline.is_latent ? 0 : width, slides ? window : 0});
  }
  return outline;
}

}  // namespace

bool can_estimate(const InspectedModel& inspected, const Findings& findings) {
  // The tokenizer has no bearing on the sizes.
  const auto is_damage = [](const Finding& f) {
    return f.severity == Severity::error && !is_unsupported(f) && f.code != Code::bad_tokenizer;
  };
  return !inspected.model && inspected.dllama_file == nullptr && inspected.complete &&
         role_of(inspected) == FileRole::model && !inspected.tensors.empty() &&
         std::ranges::none_of(inspected.tensors, &StoredTensor::faulty) &&
         std::ranges::any_of(findings, is_unsupported) && std::ranges::none_of(findings, is_damage);
}

std::optional<uint64_t> trained_context(const InspectedModel& inspected) {
  Findings unused;
  const Result<uint64_t> context =
      stated_settings(inspected, unused)
          .count(inspected.gguf != nullptr ? "context_length" : "max_position_embeddings",
                 limits::context);
  return context.ok() ? std::optional(*context) : std::nullopt;
}

Result<CacheOutline> outline_cache(const InspectedModel& inspected) {
  Findings unused;
  const Settings settings = stated_settings(inspected, unused);
  return inspected.gguf != nullptr ? outline_gguf_cache(*inspected.gguf, settings)
                                   : outline_config_cache(settings);
}

std::optional<uint64_t> estimate_cache_bytes(const CacheOutline& outline, const TensorType& type,
                                             uint64_t context, uint64_t batch) {
  std::optional<uint64_t> total = 0;
  for (const LayerCache& cache : outline.caches) {
    // A width is the product of two sizes within limits::width, so a position cannot overflow.
    const uint64_t blocks = divide_up(cache.key_width, type.block_elements) +
                            divide_up(cache.value_width, type.block_elements);
    const uint64_t positions =
        cache.window == 0 ? context : std::min(context, cache.window + std::min(batch, context));
    const std::optional<uint64_t> bytes = checked_multiply(blocks * type.block_bytes, positions);
    total = total && bytes ? checked_add(*total, *bytes) : std::nullopt;
  }
  return total;
}

std::optional<uint64_t> stored_weight_bytes(const InspectedModel& inspected) {
  std::optional<uint64_t> total = 0;
  for (const StoredTensor& tensor : inspected.tensors) {
    if (total) total = checked_add(*total, tensor.bytes.size());
  }
  return total;
}

}  // namespace plumb
