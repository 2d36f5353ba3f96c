#include "conformance/replay/mistakes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/limits.h"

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

void add_rope_mistakes(const ModelConfig& config, std::vector<Mistake>& mistakes) {
  const Rope& rope = config.rope;
  const char* scale_fix = "remove the engine's own rope scaling, such as --rope-scale";
  mistakes.push_back({"rope-base",
                      "remove the engine's own rope base, such as --rope-freq-base",
                      instead_of("a rope base", rope.base),
                      reshaping(config, [](ModelConfig& s, float base) { s.rope.base = base; }),
                      {1e4, 1e6, 5e5, 1e5, 5e4, 1e3, 1e2, 1e7},
                      rope.base});
  mistakes.push_back(
      {"rope-scale",
       scale_fix,
       instead_of("a rope scale factor", rope.factor),
       reshaping(config, [](ModelConfig& s, float factor) { s.rope.factor = factor; }),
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
                     s.rope.original_context = s.context;
                   }),
         {2, 4}});
  }
  const uint64_t run = 2 * config.rope_pairs;
  mistakes.push_back(
      {"rope-pairing",
       "convert the model with the engine's own converter, which orders the rows of q and k for it",
       always("rope that pairs the wrong elements of a head: neighbours against halves"),
       [=](double backwards) {
         const auto place = [=](uint64_t i) {
           return backwards != 0 ? i / 2 + i % 2 * (run / 2)
                                 : Transposition::of_halves(run).place(i);
         };
         return rotating(config, place, std::identity());
       },
       {0, 1}});
  if (rope.divisors.empty() && rope.long_divisors.empty() && !rope.yarn) return;
  mistakes.push_back({"rope-scaling-ignored", "update the engine",
                      always("plain rope, without the scaling that the model asks for"),
                      reshaping(config, [](ModelConfig& s, float) { s.rope = {s.rope.base}; })});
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
  for (LayerConfig& layer : config.layers) {
    auto* attention = layer.block<AttentionConfig>();
    if (attention != nullptr && attention->window != 0) attention->window = size;
  }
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

Variation rotating(const ModelConfig& config, std::function<uint64_t(uint64_t)> place,
                   std::function<uint64_t(uint64_t)> seen) {
  const uint64_t pairs = config.rope_pairs;
  const RopeAngles full(config.rope, pairs, 0);
  const RopeAngles sliding(config.sliding_rope.value_or(config.rope), pairs, 0);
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
    std::vector<float> angles(2 * pairs);
    for (size_t head = 0; head < from.size(); head += own.head_size) {
      if (head % at.width == 0) {
        (own.window != 0 ? sliding : full).at(seen(at.positions[head / at.width]), angles);
      }
      for (uint64_t j = 0; j < pairs; ++j) {
        const size_t a = head + place(j);
        const size_t b = head + place(pairs + j);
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
  return mistakes;
}

}  // namespace plumb
