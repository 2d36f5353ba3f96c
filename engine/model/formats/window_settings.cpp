#include "model/formats/window_settings.h"

#include <algorithm>

namespace plumb {
namespace {

constexpr std::string_view window_key = "attention.sliding_window";
constexpr std::string_view pattern_key = "attention.sliding_window_pattern";

Result<std::vector<bool>> listed_sliding_layers(const Settings& settings, uint64_t layers,
                                                bool has_window) {
  const Json kinds = settings.get("layer_types");
  std::vector<bool> sliding;
  for (const Json& kind : kinds.items()) {
    sliding.push_back(kind.text() == "sliding_attention");
    if (!sliding.back() && kind.text() != "full_attention" && kind.text() != "attention")
      return settings.unsupported("layer_types", "a kind of layer other than full or sliding");
  }
  if (kinds.is_null() || sliding.size() == layers) return sliding;
  // Tools that prune or stack layers leave the list as it was. Without a window it says nothing.
  if (!has_window && kinds.is_array() && std::ranges::count(sliding, true) == 0)
    return std::vector<bool>();
  return settings.bad("layer_types", "does not list every layer");
}

}  // namespace

// The pattern is a period, or says of each layer whether it slides.
Result<Window> gguf_window(const Settings& settings, const Architecture& architecture,
                           uint64_t layers) {
  Window window;
  window.size = TRY(settings.count_or_zero(window_key, UINT32_MAX));
  const Json pattern = settings.get(pattern_key);
  if (window.size == 0) return window;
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
    window.sliding =
        layer_pattern(layers, pattern.is_null() ? architecture.global_layer_period : given);
  }
  return window;
}

Result<Window> hugging_face_window(const Settings& settings, const Architecture& architecture,
                                   uint64_t layers, bool obeys_list) {
  uint64_t period = architecture.global_layer_period;
  if (period != 0) period = TRY(settings.count("sliding_window_pattern", UINT32_MAX, period));
  const uint64_t full = TRY(settings.count_or_zero("max_window_layers", UINT32_MAX));
  const uint64_t size = TRY(settings.count_or_zero("sliding_window", UINT32_MAX));
  const bool has_window = TRY(settings.flag("use_sliding_window", true)) && size != 0;
  const std::vector<bool> listed = TRY(listed_sliding_layers(settings, layers, has_window));

  Window window;
  if (has_window) {
    window = {size, layer_pattern(layers, period)};
    std::fill_n(window.sliding.begin(), std::min(full, layers), false);
  }
  if (listed.empty()) return window;
  if (obeys_list) {
    if (window.size != 0) window.sliding = listed;
    return window;
  }
  // transformers masks this type's layers all alike, but sizes their caches by the list.
  if (listed == std::vector(layers, window.size != 0)) return window;
  return settings.unsupported("layer_types", "layers of different kinds in this model type");
}

void write_window(const Hyperparameters& keys, uint64_t usual_period, const SettingsWriter& set) {
  const std::vector<bool>& sliding = keys.window.sliding;
  if (keys.window.size == 0 || std::ranges::count(sliding, true) == 0) return;
  set(window_key, keys.window.size);
  if (sliding == layer_pattern(keys.layers, usual_period)) return;
  if (const auto period = period_of(sliding)) {
    set(pattern_key, *period);
  } else {
    set.flags(pattern_key, sliding);
  }
}

Json sliding_layer_types(const std::vector<bool>& sliding) {
  Json::Array kinds;
  for (const bool slides : sliding)
    kinds.emplace_back(slides ? "sliding_attention" : "full_attention");
  return kinds;
}

}  // namespace plumb
