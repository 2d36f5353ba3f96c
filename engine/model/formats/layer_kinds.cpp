#include "model/formats/layer_kinds.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb {
namespace {

constexpr std::string_view interval_key = "full_attention_interval";
constexpr std::string_view recurrent_key = "attention.recurrent_layers";
constexpr std::string_view kv_key = "attention.head_count_kv";
constexpr uint64_t usual_interval = 4;

// Which layers are recurrent, and the key that says so.
struct LayerKinds {
  std::vector<bool> recurrent;
  std::string_view key;
};

Result<LayerKinds> kinds_by_interval(const Settings& settings, uint64_t layers) {
  const uint64_t interval = TRY(settings.count(interval_key, UINT32_MAX, usual_interval));
  return LayerKinds{layer_pattern(layers, interval), interval_key};
}

Result<LayerKinds> kinds_in_config(Settings& settings, uint64_t layers,
                                   const RecurrentNames& names) {
  const Json listed = settings.get("layer_types");
  if (listed.is_null() && names.has_interval) return kinds_by_interval(settings, layers);
  LayerKinds kinds{{}, "layer_types"};
  for (const Json& kind : listed.items()) {
    kinds.recurrent.push_back(kind.text() == "linear_attention" || kind.text() == names.layer_type);
    if (!kinds.recurrent.back() && kind.text() != "full_attention" && kind.text() != "attention")
      return settings.unsupported(kinds.key, "a kind of layer other than full or linear attention");
  }
  return kinds;
}

// Some files list the KV heads of each layer, with 0 for a recurrent one.
Result<LayerKinds> kinds_in_gguf(Settings& settings, uint64_t layers, const RecurrentNames& names) {
  LayerKinds by_heads{{}, kv_key};
  std::vector<Json> counts;
  const Json kv_heads = settings.get(kv_key);
  for (const Json& count : kv_heads.items()) {
    by_heads.recurrent.push_back(count.number() == 0);
    if (count.number() != 0 && (counts.empty() || counts.back().number() != count.number()))
      counts.push_back(count);
  }
  if (counts.size() == 1) settings.restate(kv_key, counts.front());
  if (!names.has_interval) {
    if (kv_heads.number() == 0) settings.restate(kv_key, 1);
    if (!kv_heads.is_array()) by_heads.recurrent.assign(layers, kv_heads.number() == 0);
    return by_heads;
  }
  const Json listed = settings.get(recurrent_key);
  if (listed.is_null()) return counts.size() == 1 ? by_heads : kinds_by_interval(settings, layers);
  const auto is_true = [](const Json& flag) { return flag.boolean().value_or(flag.number() != 0); };
  if (!listed.is_array()) return LayerKinds{std::vector(layers, is_true(listed)), recurrent_key};
  LayerKinds kinds{{}, recurrent_key};
  for (const Json& flag : listed.items()) kinds.recurrent.push_back(is_true(flag));
  return kinds;
}

Json as_value_of(std::string_view key, const std::vector<bool>& recurrent, const Json& kv_heads,
                 std::string_view layer_type) {
  if (key == interval_key) return period_of(recurrent).value();
  Json::Array items;
  for (const bool is_recurrent : recurrent) {
    if (key == kv_key) {
      items.push_back(is_recurrent ? Json(0) : kv_heads);
    } else if (key == recurrent_key) {
      items.emplace_back(is_recurrent);
    } else {
      items.emplace_back(is_recurrent ? layer_type : "full_attention");
    }
  }
  return items;
}

Finding wrong_layer_kinds(const Settings& settings, std::string_view key,
                          const std::vector<bool>& shown, uint64_t layer,
                          std::string_view layer_type) {
  // If no interval fits, it is the list that is missing.
  if (key == interval_key && !period_of(shown))
    key = settings.dialect() == Dialect::gguf ? recurrent_key : "layer_types";
  Finding finding = settings.bad(
      key,
      fmt::format("{} layer {}, whose tensors are those of {}",
                  settings.get(key).is_null() ? "is missing, and is needed for" : "does not fit",
                  layer, shown[layer] ? "a recurrent layer" : "attention"));
  finding.add_evidence("layer", layer);
  finding.add_evidence("implied_value", as_value_of(key, shown, settings.get(kv_key), layer_type));
  return finding;
}

}  // namespace

Result<std::vector<bool>> read_layer_kinds(Settings& settings, const TensorBinder& binder,
                                           uint64_t layers, const RecurrentNames& names) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  settings.skip({interval_key});
  const LayerKinds said = TRY((gguf ? kinds_in_gguf : kinds_in_config)(settings, layers, names));
  std::vector<bool> shown = said.recurrent;
  shown.resize(layers);
  std::optional<uint64_t> first_wrong;
  uint64_t present = 0;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = layer_prefix(layer, settings.dialect());
    const bool recurs =
        binder.has_prefix(prefix + std::string(gguf ? names.gguf : names.hugging_face));
    if (recurs == binder.has_prefix(prefix + (gguf ? "attn_output." : "self_attn."))) continue;
    if (layer >= said.recurrent.size() || shown[layer] != recurs)
      first_wrong = first_wrong.value_or(layer);
    shown[layer] = recurs;
    present = layer + 1;
  }
  if (first_wrong) {
    settings.note(wrong_layer_kinds(settings, said.key, {shown.begin(), shown.begin() + present},
                                    *first_wrong, names.layer_type));
  }
  settings.erase("layer_types");
  return shown;
}

void write_layer_kinds(const std::vector<bool>& recurrent, const SettingsWriter& set) {
  const std::optional<uint64_t> interval = period_of(recurrent);
  set(interval_key, interval.value_or(usual_interval));
  if (interval) {
    set.erase(recurrent_key);
  } else {
    set.flags(recurrent_key, recurrent);
  }
}

void write_kv_heads_by_layer(const Hyperparameters& keys, const SettingsWriter& set) {
  std::vector<uint64_t> heads(keys.layers, keys.kv_heads);
  for (uint64_t layer = 0; layer < keys.layers; ++layer) {
    if (is_set(keys.ssm.layers, layer) || is_set(keys.mixerless_layers, layer)) heads[layer] = 0;
  }
  set.counts(kv_key, heads);
}

}  // namespace plumb
