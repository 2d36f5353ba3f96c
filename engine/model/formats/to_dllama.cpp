#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "model/formats/dllama_settings.h"

namespace plumb {
namespace {

Finding beyond_dllama(std::string_view what, Evidence evidence = {}) {
  return failure(Code::unsupported_feature, fmt::format("a .m file cannot hold {}", what),
                 std::move(evidence), "write a GGUF file instead");
}

bool fits_dllama_key(double value) {
  return value >= 1 && value <= INT32_MAX && value == std::floor(value);
}

bool explains_divisors(const Llama3Scaling& scaling, const Rope& rope) {
  // Other converters compute divisors in f32, which leaves them a few last bits from ours.
  const auto close = [](float a, float b) { return std::abs(a - b) <= 1e-5F * a; };
  return std::ranges::equal(llama3_divisors(rope.base, rope.divisors.size(), scaling),
                            rope.divisors, close);
}

// GGUF keeps only the divisors, so the numbers behind them are looked for, Llama's own first.
std::optional<Llama3Scaling> llama3_scaling_of(const Rope& rope) {
  constexpr size_t most_pairs = 1024;
  if (rope.llama3 || rope.divisors.size() > most_pairs) return rope.llama3;
  const double slowest = std::round(rope.divisors.back());
  std::vector<double> contexts = {8192};
  for (int bits = 3; bits <= 20; ++bits) contexts.push_back(1 << bits);
  constexpr std::pair<double, double> bands[] = {{1, 4}, {1, 2}, {1, 8}, {2, 4}, {2, 8}, {1, 32}};
  for (const double factor : {slowest, 2., 4., 8., 16., 32.}) {
    for (const auto& [low, high] : bands) {
      for (const double context : contexts) {
        const Llama3Scaling scaling{factor, low, high, context};
        if (explains_divisors(scaling, rope)) return scaling;
      }
    }
  }
  return std::nullopt;
}

Status put_dllama_rope(const Hyperparameters& keys, dllama::Header& header) {
  using dllama::Key;
  const Rope& rope = keys.rope;
  if (rope.factor != 1 || rope.gain != 1 || !rope.long_divisors.empty() || keys.unrotated != 0) {
    return beyond_dllama("linear, YaRN, long or partial rope", {{"factor", rope.factor}});
  }
  if (!fits_dllama_key(rope.base)) {
    return beyond_dllama("a rope base that is not a 32-bit integer", {{"base", rope.base}});
  }
  header[Key::rope_base] = static_cast<int32_t>(rope.base);
  if (std::ranges::all_of(rope.divisors, [](float divisor) { return divisor == 1; })) return {};

  const auto scaling = llama3_scaling_of(rope);
  if (!scaling || header[Key::architecture] != dllama::llama) {
    return beyond_dllama("rope factors other than those of Llama 3");
  }
  header[Key::rope_type] = dllama::rope_of_llama3;
  for (const auto& [key, value] : {std::pair(Key::rope_factor, scaling->factor),
                                   {Key::rope_low_factor, scaling->low_frequency_factor},
                                   {Key::rope_high_factor, scaling->high_frequency_factor},
                                   {Key::rope_original_context, scaling->original_context}}) {
    if (!fits_dllama_key(value)) {
      return beyond_dllama("rope factors that are not integers", {{"value", value}});
    }
    header[key] = static_cast<int32_t>(value);
  }
  return {};
}

Status refuse_what_dllama_lacks(const Model& model) {
  const Hyperparameters& keys = model.keys;
  for (const auto& [key, tensor] : model.tensors) {
    if (key.part == Part::bias) return beyond_dllama("biases", {{"tensor", tensor.name}});
  }
  if (keys.experts.count != 0 && model.architecture->experts != Architecture::Mixture::always) {
    return beyond_dllama("a Llama with experts", {{"experts", keys.experts.count}});
  }
  if (!keys.experts.renormalize) return beyond_dllama("experts whose weights do not sum to 1");
  if (keys.logit_cap != 0) return beyond_dllama("a cap on the logits");
  if (keys.score_scale() != inverse_root(static_cast<double>(keys.head_size))) {
    return beyond_dllama("a scale of the attention scores", {{"scale", keys.score_scale()}});
  }
  return {};
}

// A sliding window has no effect on a context that fits it, so shortening the context is exact.
uint64_t dllama_context(const Hyperparameters& keys, Findings& warnings) {
  const bool slides = std::ranges::count(keys.window.sliding, true) != 0;
  if (!slides || keys.window.size >= keys.context) return keys.context;
  warnings.push_back(warning(Code::context_overflow,
                             "a .m file has no sliding window, so its context ends with the window",
                             {{"context", keys.window.size}, {"model_context", keys.context}},
                             "write a GGUF file to keep the whole context"));
  return keys.window.size;
}

// Sets `key` to the number that `table` has for `wanted`, if it has one.
template <class Table, class Item>
bool put_listed(const Table& table, Item wanted, std::optional<int32_t>& key) {
  for (const auto& [number, item] : table) {
    if (item == wanted) key = number;
  }
  return key.has_value();
}

}  // namespace

Result<dllama::Header> dllama_header_for(const Model& model, const TensorType& type,
                                         Findings& warnings) {
  using dllama::Key;
  const Hyperparameters& keys = model.keys;
  dllama::Header header;
  if (!put_listed(dllama_architectures, model.architecture->name, header[Key::architecture])) {
    return beyond_dllama("this architecture",
                         {{"architecture", model.architecture->name},
                          {"supported", comma_list(dllama_architectures,
                                                   [](auto& known) { return known.second; })}});
  }
  const auto* listed = std::ranges::find(dllama::weight_types, static_cast<TypeId>(type.id));
  if (listed == std::end(dllama::weight_types)) {
    return failure(Code::unsupported_tensor_type, "a .m file cannot hold this type",
                   {{"type", type.name}}, "use --type q40, q80, f16 or f32");
  }
  header[Key::weight_type] = static_cast<int32_t>(listed - dllama::weight_types);
  if (!put_listed(dllama_epsilons, keys.norm_epsilon, header[Key::norm_epsilon])) {
    return beyond_dllama("a norm epsilon other than 1e-5 or 1e-6",
                         {{"epsilon", keys.norm_epsilon}});
  }
  TRY(refuse_what_dllama_lacks(model));
  TRY(put_dllama_rope(keys, header));

  const auto put = [&](Key key, uint64_t count) { header[key] = static_cast<int32_t>(count); };
  put(Key::version, 0);
  put(Key::width, keys.d_model);
  put(Key::hidden, keys.d_ffn);
  put(Key::layers, keys.layers);
  put(Key::heads, keys.heads);
  put(Key::kv_heads, keys.kv_heads);
  put(Key::head_size, keys.head_size);
  put(Key::experts, keys.experts.count);
  put(Key::used_experts, keys.experts.used);
  put(Key::vocabulary, keys.vocabulary);
  put(Key::context, dllama_context(keys, warnings));
  put(Key::activation, dllama::silu);
  if (keys.experts.count != 0) put(Key::expert_hidden, keys.d_ffn);
  header.bytes = dllama::header_bytes(header).size();
  return header;
}

}  // namespace plumb
