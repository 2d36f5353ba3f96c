#include "conformance/replay/mistakes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/limits.h"
#include "conformance/replay/reordering.h"

namespace plumb {
namespace {

template <class Change>
auto reshaping(const ModelConfig& config, Change change) {
  return [=](double value) {
    ModelConfig other = config;
    change(other, static_cast<float>(value));
    return Variation{.config = std::move(other)};
  };
}

auto instead_of(const char* what, double right) {
  return [=](double value) {
    return fmt::format("{} of {:.7g}, where the model has {:.7g}", what, value, right);
  };
}

auto always(const char* words) {
  return [=](double) { return std::string(words); };
}

auto editing(TokenEdit edit) {
  return [=](double) { return Variation{.edit = edit}; };
}

template <class Block, class Change>
void change_blocks(ModelConfig& config, Change change) {
  for (LayerConfig& layer : config.layers) {
    if (auto* block = layer.block<Block>()) change(*block);
  }
}

template <class Block, class Change>
auto in_blocks(const ModelConfig& config, Change change) {
  return reshaping(config, [=](ModelConfig& s, float) { change_blocks<Block>(s, change); });
}

template <class Block>
void add_lost_sinks(const ModelConfig& config, std::vector<Mistake>& mistakes) {
  const auto* attention = config.first<Block>();
  if (attention == nullptr || !attention->sinks) return;
  mistakes.push_back({"sinks-ignored", "update the engine, or try another of its attention kernels",
                      always("attention without the model's sinks"),
                      in_blocks<Block>(config, [](Block& own) { own.sinks = false; })});
}

// Where YaRN's gain is cancelled, or has moved to the scores of latent attention, an engine works
// that out from its own factor.
void set_rope_factor(ModelConfig& config, float factor) {
  Rope& rope = config.rope;
  const double own = std::exchange(rope.factor, factor);
  if (!rope.yarn || own <= 1) return;
  if (std::abs(rope.gain * yarn_gain(own) - 1) < 1e-4)
    rope.gain = static_cast<float>(1 / yarn_gain(factor));
  change_blocks<LatentAttentionConfig>(config, [&](LatentAttentionConfig& latent) {
    const double plain = inverse_root(static_cast<double>(latent.query_size()));
    const double strength = (std::sqrt(latent.score_scale / plain) - 1) / (yarn_gain(own) - 1);
    latent.score_scale = static_cast<float>(plain * std::pow(yarn_gain(factor, strength), 2));
  });
}

void drop_rope_scaling(ModelConfig& config, float /*value*/) {
  set_rope_factor(config, 1);
  // Queries that grow with the position count in original contexts.
  config.rope = {.base = config.rope.base, .original_context = config.rope.original_context};
}

// With a period, every such layer has no rope; with 0, all have.
bool set_rotating_layers(ModelConfig& config, uint64_t period) {
  const std::vector<bool> rotates = layer_pattern(config.layers.size(), period);
  bool has_changed = false;
  for (size_t layer = 0; layer < rotates.size(); ++layer) {
    if (auto* attention = config.layers[layer].block<AttentionConfig>())
      has_changed |= std::exchange(attention->rotates, rotates[layer]) != rotates[layer];
  }
  return has_changed;
}

void add_rope_layer_mistakes(const ModelConfig& config, std::vector<Mistake>& mistakes) {
  if (ModelConfig copy = config; !set_rotating_layers(copy, 0)) return;
  mistakes.push_back({"rope-layers",
                      "update the engine",
                      [](double period) {
                        return std::string(
                            period == 0 ? "rope in layers where the model has none"
                                        : "rope in all but every fourth layer, unlike the model");
                      },
                      reshaping(config,
                                [](ModelConfig& s, float period) {
                                  set_rotating_layers(s, static_cast<uint64_t>(period));
                                }),
                      {0, 4}});
}

bool has_rope(const LayerConfig& layer) {
  const auto* attention = layer.block<AttentionConfig>();
  return attention != nullptr ? attention->rotates
                              : layer.block<LatentAttentionConfig>() != nullptr ||
                                    layer.block<CompressedAttentionConfig>() != nullptr;
}

void add_rope_mistakes(const ModelConfig& config, std::vector<Mistake>& mistakes) {
  if (std::ranges::none_of(config.layers, has_rope)) return;
  const Rope& rope = config.rope;
  if (rope.yarn) {
    mistakes.push_back(
        {"yarn-rounding", "report it to the engine's authors, with this command",
         always(rope.truncate
                    ? "a YaRN ramp whose ends are not rounded, where the model rounds them"
                    : "a YaRN ramp whose ends are rounded, where the model's are not"),
         reshaping(config, [](ModelConfig& s, float) { s.rope.truncate = !s.rope.truncate; })});
  }
  const char* scale_fix = "remove the engine's own rope scaling, such as --rope-scale";
  mistakes.push_back({"rope-base",
                      "remove the engine's own rope base, such as --rope-freq-base",
                      instead_of("a rope base", rope.base),
                      reshaping(config, [](ModelConfig& s, float base) { s.rope.base = base; }),
                      {1e4, 1e6, 5e5, 1e5, 5e4, 1e3, 1e2, 1e7},
                      rope.base});
  mistakes.push_back({"rope-scale",
                      scale_fix,
                      instead_of("a rope scale factor", rope.factor),
                      reshaping(config, set_rope_factor),
                      {2, 4, 1, 0.5, 8, 0.25, 1.25, 0.8, 32},
                      rope.factor});
  if (!rope.yarn) {
    mistakes.push_back(
        {"rope-scale",
         scale_fix,
         [](double factor) { return fmt::format("a YaRN rope scale factor of {:g}", factor); },
         reshaping(config,
                   [](ModelConfig& s, float factor) {
                     s.rope.yarn = true;
                     s.rope.factor = factor;
                     if (s.query_growth == 0) s.rope.original_context = s.context;
                   }),
         {2, 4}});
  }
  const bool is_latent = config.first<LatentAttentionConfig>() != nullptr;
  mistakes.push_back(
      {"rope-pairing",
       "convert the model with the engine's own converter, which orders the rows of q and k for it",
       always("rope that pairs the wrong elements of a head: neighbours against halves"),
       [=](double backwards) {
         if (is_latent) return pairing_latent_halves();
         const auto place = [=](uint64_t i, uint64_t run) {
           return backwards != 0 ? i / 2 + i % 2 * (run / 2)
                                 : Transposition::of_halves(run).place(i);
         };
         return rotating(config, place, std::identity());
       },
       is_latent ? std::vector{0.} : std::vector{0., 1.}});
  if (rope.divisors.empty() && rope.long_divisors.empty() && !rope.yarn) return;
  mistakes.push_back({"rope-scaling-ignored", "update the engine",
                      always("plain rope, without the scaling that the model asks for"),
                      reshaping(config, drop_rope_scaling)});
}

void add_router_mistakes(const ModelConfig& config, std::vector<Mistake>& mistakes) {
  const auto* mixture = config.first<MoeConfig>();
  if (mixture == nullptr) return;
  const Routing& routing = mixture->routing;
  const char* fix = "update the engine, or convert the model again";
  const auto add = [&](const char* name, const char* words, void (*change)(MoeConfig&)) {
    mistakes.push_back({name, fix, always(words), in_blocks<MoeConfig>(config, change)});
  };
  if (routing.scoring == Scoring::sigmoid) {
    add("router-function", "a softmax in its routers, where the model has a sigmoid",
        [](MoeConfig& own) { own.routing.scoring = Scoring::softmax; });
  } else {
    add("router-function",
        routing.scoring == Scoring::softmax
            ? "a sigmoid in its routers, where the model has a softmax"
            : "a sigmoid in its routers, where the model has the root of a softplus",
        [](MoeConfig& own) { own.routing.scoring = Scoring::sigmoid; });
  }
  // Layers whose experts a table names have none.
  const auto has_bias = [](const LayerConfig& layer) {
    const auto* own = layer.block<MoeConfig>();
    return own != nullptr && own->choice_bias;
  };
  if (std::ranges::any_of(config.layers, has_bias)) {
    add("router-bias-ignored", "routers that choose experts without the model's bias",
        [](MoeConfig& own) { own.choice_bias = false; });
    add("router-bias-weighed",
        "the routers' bias in the experts' weights, not only in their choice",
        [](MoeConfig& own) { own.routing.weighs_choice_bias = true; });
  }
  if (routing.used_groups < routing.groups) {
    add("router-groups-ignored", "experts from all groups, where the model takes only the best",
        [](MoeConfig& own) { own.routing.used_groups = own.routing.groups; });
  }
  if (routing.weight_scale != 1) {
    add("router-scale-ignored", "expert weights without the model's scale",
        [](MoeConfig& own) { own.routing.weight_scale = 1; });
  }
  const auto flip = [](Model& model) {
    change_blocks<MoeConfig>(
        model.config, [](MoeConfig& own) { own.experts.renormalize = !own.experts.renormalize; });
  };
  mistakes.push_back(
      {"router-renormalization", fix,
       always(mixture->experts.renormalize
                  ? "expert weights that are not divided by their sum, where the model's are"
                  : "expert weights that are divided by their sum, where the model's are not"),
       [=](double) { return Variation{.before_loading = flip}; }});
}

void add_head_order_mistakes(const ModelConfig& config, std::vector<Mistake>& mistakes) {
  const auto add = [&](const char* name, const char* words, SharedHeads kind, HeadOrder order) {
    if (const auto variation = regrouping_heads(config, kind, order)) {
      mistakes.push_back({name, "update the engine, or convert the model with its own converter",
                          always(words), [=](double) { return *variation; }});
    }
  };
  const auto* delta = config.first<DeltaNetConfig>();
  add("recurrent-head-order",
      delta != nullptr ? "recurrent value heads that read the wrong key heads: in turn, not in runs"
                       : "Mamba-2 heads that read the wrong groups: in turn, not in runs",
      SharedHeads::recurrent, HeadOrder::modulo);
  if (delta != nullptr && delta->key_heads != delta->values_per_key()) {
    add("recurrent-head-order",
        "recurrent value heads that read the wrong key heads: tiled ones are taken in runs",
        SharedHeads::recurrent, HeadOrder::as_tiled);
  }
  add("kv-head-order", "query heads that read the wrong KV heads: in turn, not in runs",
      SharedHeads::attention, HeadOrder::modulo);
}

void add_token_mistakes(const Circumstances& around, std::vector<Mistake>& mistakes) {
  const bool has_bos = around.bos == around.ids.front();
  if (around.bos) {
    mistakes.push_back(
        {has_bos ? "doubled-bos" : "added-bos", "turn off the engine's own BOS, or the template's",
         always(has_bos ? "a doubled BOS token" : "a BOS that the model has no use for"),
         editing({.prepended = around.bos})});
  }
  const char* drop_fix = "report it to the engine's authors, with this command";
  mistakes.push_back({has_bos ? "missing-bos" : "dropped-token",
                      has_bos ? "turn on the engine's BOS" : drop_fix,
                      always(has_bos ? "a missing BOS token" : "a dropped token: the first"),
                      editing({.dropped = 0})});
  mistakes.push_back({"dropped-token", drop_fix, always("a dropped token: the last of each prompt"),
                      editing({.drops_last = true})});
  constexpr uint64_t most_guesses = 6;
  std::vector<double> indices;
  for (uint64_t end = around.first_wrong.end;
       end > std::max<uint64_t>(around.first_wrong.begin, 1) && indices.size() < most_guesses;
       --end) {
    indices.push_back(static_cast<double>(end - 1));
  }
  mistakes.push_back(
      {"dropped-token", drop_fix,
       [](double index) { return fmt::format("a dropped token at position {:g}", index); },
       [](double index) { return Variation{.edit = {.dropped = static_cast<uint64_t>(index)}}; },
       indices});
}

}  // namespace

void set_window(ModelConfig& config, uint64_t size) {
  change_blocks<AttentionConfig>(config, [=](AttentionConfig& attention) {
    if (attention.window != 0) attention.window = size;
  });
  change_blocks<CompressedAttentionConfig>(config,
                                           [=](auto& attention) { attention.window = size; });
}

Variation overflowing_f16(bool saturates) {
  return {.tap = [saturates](const Tapped& tapped) -> Status {
    constexpr float largest = 65504;
    for (float& value : tapped.values) {
      if (std::abs(value) > largest) value = std::copysign(saturates ? largest : INFINITY, value);
    }
    return {};
  }};
}

Variation rotating(const ModelConfig& config, RopePlace place,
                   std::function<uint64_t(uint64_t)> seen) {
  const uint64_t sliding_pairs =
      config.sliding_rope ? config.sliding_rope_pairs : config.rope_pairs;
  const RopeAngles full(config.rope, config.rope_pairs, 0);
  const RopeAngles sliding(config.sliding_rope.value_or(config.rope), sliding_pairs, 0);
  const auto unturned = std::make_shared<std::array<std::vector<float>, 2>>();  // q, and k.
  return {.tap = [=, place = std::move(place), seen = std::move(seen)](const Tapped& at) -> Status {
    using enum TapPoint;
    if (at.point < q || at.point > k_rope || at.point == v) return {};
    std::vector<float>& from =
        (*unturned)[at.point == k || at.point == k_norm || at.point == k_rope];
    if (at.point < q_rope) {
      from.assign(at.values.begin(), at.values.end());
      return {};
    }
    const AttentionConfig& own = *config.layers[at.layer].block<AttentionConfig>();
    const uint64_t pairs = own.window != 0 ? sliding_pairs : config.rope_pairs;
    std::vector<float> angles(2 * pairs);
    for (size_t head = 0; head < from.size(); head += own.head_size) {
      if (head % at.width == 0) {
        (own.window != 0 ? sliding : full).at(seen(at.positions[head / at.width]), angles);
      }
      for (uint64_t j = 0; j < pairs; ++j) {
        const size_t a = head + place(j, 2 * pairs);
        const size_t b = head + place(pairs + j, 2 * pairs);
        at.values[a] = from[a] * angles[j] - from[b] * angles[pairs + j];
        at.values[b] = from[a] * angles[pairs + j] + from[b] * angles[j];
      }
    }
    return {};
  }};
}

std::vector<Mistake> usual_mistakes(const ModelConfig& config, const Circumstances& circumstances) {
  std::vector<Mistake> mistakes;
  add_rope_mistakes(config, mistakes);
  add_rope_layer_mistakes(config, mistakes);
  mistakes.push_back(
      {"norm-epsilon",
       "remove the engine's own epsilon, or convert the model again",
       instead_of("a norm epsilon", config.norm_epsilon),
       reshaping(config, [](ModelConfig& s, float epsilon) { s.norm_epsilon = epsilon; }),
       {1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 1e-12},
       config.norm_epsilon});
  add_token_mistakes(circumstances, mistakes);
  mistakes.push_back({"f16-overflow",
                      "run this model in bf16 or f32 arithmetic",
                      always("f16 overflow: this model's activations pass 65504"),
                      [](double saturates) { return overflowing_f16(saturates != 0); },
                      {0, 1}});
  if (const uint64_t window = config.widest_window();
      window != 0 && window < circumstances.ids.size()) {
    mistakes.push_back(
        {"window-ignored", "update the engine, or stay within the window",
         always("attention over all positions, where the model has a sliding window"),
         reshaping(config, [](ModelConfig& s, float) { set_window(s, limits::context); })});
    const auto size = static_cast<double>(window);
    mistakes.push_back(
        {"window-size",
         "report it to the engine's authors, with this command",
         instead_of("a sliding window", size),
         reshaping(config, [](ModelConfig& s,
                              float other) { set_window(s, static_cast<uint64_t>(other)); }),
         {size + 1, std::max(size - 1, 1.0)}});
  }
  if (config.logit_cap != 0) {
    mistakes.push_back({"logit-cap-ignored", "update the engine",
                        always("logits without the model's soft cap"),
                        reshaping(config, [](ModelConfig& s, float) { s.logit_cap = 0; })});
  }
  add_lost_sinks<AttentionConfig>(config, mistakes);
  add_lost_sinks<CompressedAttentionConfig>(config, mistakes);
  // The last of these have the model loaded again.
  add_router_mistakes(config, mistakes);
  add_head_order_mistakes(config, mistakes);
  return mistakes;
}

}  // namespace plumb
