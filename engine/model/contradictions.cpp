#include "model/contradictions.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"

namespace plumb {
namespace {

struct SizeKey {
  uint64_t& (*field)(ModelConfig&);
  std::string_view gguf;
  std::string_view hugging_face;
};
// Likeliest culprit first, which breaks ties between keys.
constexpr SizeKey size_keys[] = {
    {[](ModelConfig& s) -> uint64_t& { return s.d_model; }, "embedding_length", "hidden_size"},
    {[](ModelConfig& s) -> uint64_t& { return s.d_ffn; }, "feed_forward_length",
     "intermediate_size"},
    {[](ModelConfig& s) -> uint64_t& { return s.vocabulary; }, "vocab_size", "vocab_size"},
    {[](ModelConfig& s) -> uint64_t& { return s.kv_heads; }, "attention.head_count_kv",
     "num_key_value_heads"},
    {[](ModelConfig& s) -> uint64_t& { return s.heads; }, "attention.head_count",
     "num_attention_heads"},
    {[](ModelConfig& s) -> uint64_t& { return s.head_size; }, "attention.key_length", "head_dim"},
    {[](ModelConfig& s) -> uint64_t& { return s.experts.count; }, "expert_count", "num_experts"},
};

struct Misfit {
  const StoredTensor* tensor;
  std::vector<uint64_t> expected;
};

struct Hypothesis {
  const SizeKey* key;
  ModelConfig config;
  size_t misfits;
};

class Contradictions {
 public:
  Contradictions(Model& model, const StoredView& stored, Findings& found)
      : model_(model), stored_(stored), found_(found) {}

  void settle() {
    settle_layers();
    constexpr int most_keys = 3;
    for (int round = 0; round < most_keys && blame_a_key(); ++round) {
    }
    constexpr size_t most_reported = 8;
    const std::vector<Misfit> rest = misfits(model_.config);
    if (rest.empty()) return;
    const std::vector<Misfit> sample = misfits(sampled(model_.config));
    for (const Misfit& misfit : std::span(rest).first(std::min(most_reported, rest.size()))) {
      found_.push_back(wrong_shape(*misfit.tensor, misfit.expected));
      // Beyond the sample, nothing shows whether a hypothesis makes it fit.
      const bool is_sampled = std::ranges::count(sample, misfit.tensor, &Misfit::tensor) != 0;
      if (const auto best = is_sampled ? best_hypothesis(misfit) : std::nullopt)
        add_key(found_.back(), *best);
      if (rest.size() > most_reported) found_.back().add_evidence("count", rest.size());
    }
  }

 private:
  std::string key_name(std::string_view gguf, std::string_view hugging_face) const {
    if (stored_.dialect == Dialect::hugging_face) return std::string(hugging_face);
    return fmt::format("{}.{}", model_.architecture->name, gguf);
  }

  std::string first_tensor_of(uint64_t layer) const {
    return TensorSpec{{layer, Role::attention_norm}}.name(stored_.dialect);
  }

  void settle_layers() {
    const uint64_t given = model_.config.layers;
    uint64_t layers = given;
    while (layers < limits::layers && stored_.find(first_tensor_of(layers)) != nullptr) ++layers;
    while (layers > 0 && !stored_.has_prefix(layer_prefix(layers - 1, stored_.dialect))) --layers;
    if (layers == given || layers == 0) return;
    const std::string key = key_name("block_count", "num_hidden_layers");
    found_.push_back(
        failure(layers < given ? Code::missing_tensor : Code::bad_metadata,
                fmt::format("{} says {} layers, but there are tensors for {}", key, given, layers),
                {{"file", stored_.file},
                 {"key", key},
                 {"value", given},
                 {"implied_value", layers},
                 {"tensor", first_tensor_of(std::min(given, layers))}}));
    model_.config.layers = std::min(given, layers);
  }

  std::vector<Misfit> misfits(const ModelConfig& config) const {
    std::vector<Misfit> all;
    for (const FusedTensor& bundle :
         bundles(tensor_slots(*model_.architecture, config), stored_.dialect, stored_.packing)) {
      const StoredTensor* tensor = stored_.find(bundle.name);
      std::vector<uint64_t> expected = bundle.sizes(config);
      if (tensor != nullptr && !same_shape(tensor->sizes, expected))
        all.push_back({tensor, std::move(expected)});
    }
    return all;
  }

  // Enough layers to tell, and few enough to try many hypotheses on.
  static ModelConfig sampled(ModelConfig config) {
    config.layers =
        std::min(config.layers, std::max<uint64_t>(1, 256 / (config.experts.count + 1)));
    return config;
  }

  // Configs with `key` scaled by the ratio between an actual and an expected axis of `misfit`.
  std::vector<ModelConfig> candidates(const SizeKey& key, const Misfit& misfit) const {
    std::vector<ModelConfig> shapes;
    const auto add = [&](uint64_t times, uint64_t over) {
      ModelConfig config = model_.config;
      uint64_t& field = key.field(config);
      const uint64_t product = checked_multiply(field, times).value_or(0);
      if (product == 0 || over == 0 || product % over != 0 || product / over > limits::vocabulary)
        return;
      const bool head_size_follows =
          config.head_size == config.d_model / config.heads && &field != &config.head_size;
      field = product / over;
      if (check_config(config, "").ok()) shapes.push_back(config);
      config.head_size = config.d_model / config.heads;
      if (head_size_follows && check_config(config, "").ok()) shapes.push_back(config);
    };
    for (size_t axis = 0; axis < std::min(misfit.expected.size(), misfit.tensor->sizes.size());
         ++axis) {
      if (misfit.tensor->sizes[axis] == misfit.expected[axis]) continue;
      add(misfit.tensor->sizes[axis], misfit.expected[axis]);
      add(misfit.expected[axis], misfit.tensor->sizes[axis]);
    }
    return shapes;
  }

  // Of the changes to one key that make `misfit` fit, the one that leaves the fewest others.
  std::optional<Hypothesis> best_hypothesis(const Misfit& misfit) const {
    std::optional<Hypothesis> best;
    for (const SizeKey& key : size_keys) {
      for (ModelConfig& config : candidates(key, misfit)) {
        const std::vector<Misfit> left = misfits(sampled(config));
        if (std::ranges::count(left, misfit.tensor, &Misfit::tensor) != 0) continue;
        const auto rank = [&](size_t misfits, const ModelConfig& tried) {
          return std::pair(misfits, tried.head_size != stored_.clues.rotated_size);
        };
        if (!best || rank(left.size(), config) < rank(best->misfits, best->config))
          best = Hypothesis{&key, std::move(config), left.size()};
      }
    }
    return best;
  }

  void add_key(Finding& finding, Hypothesis hypothesis) const {
    const SizeKey& key = *hypothesis.key;
    const bool by_tokens = stored_.dialect == Dialect::gguf && key.gguf == "vocab_size" &&
                           stored_.clues.has_token_list;
    const std::string name =
        by_tokens ? "tokenizer.ggml.tokens" : key_name(key.gguf, key.hugging_face);
    finding.message += fmt::format(": {} gives {}, and the tensor {}", name,
                                   key.field(model_.config), key.field(hypothesis.config));
    finding.add_evidence("key", name);
    finding.add_evidence("value", key.field(model_.config));
    finding.add_evidence("implied_value", key.field(hypothesis.config));
  }

  bool blame_a_key() {
    const std::vector<Misfit> before = misfits(sampled(model_.config));
    if (before.empty()) return false;
    const std::optional<Hypothesis> best = best_hypothesis(before.front());
    if (!best || best->misfits >= before.size()) return false;
    Finding finding = wrong_shape(*before.front().tensor, before.front().expected);
    add_key(finding, *best);
    const size_t all = misfits(model_.config).size();
    finding.add_evidence("count", all - std::min(all, misfits(best->config).size()));
    found_.push_back(std::move(finding));
    model_.config = best->config;
    return true;
  }

  Model& model_;
  const StoredView& stored_;
  Findings& found_;
};

}  // namespace

bool same_shape(std::span<const uint64_t> a, std::span<const uint64_t> b) {
  while (!a.empty() && a.back() == 1) a = a.first(a.size() - 1);
  while (!b.empty() && b.back() == 1) b = b.first(b.size() - 1);
  return std::ranges::equal(a, b);
}

Finding wrong_shape(const StoredTensor& tensor, std::span<const uint64_t> expected) {
  return failure(Code::shape_mismatch,
                 fmt::format("{} does not have the shape that the settings call for", tensor.name),
                 {{"file", tensor.source->name()},
                  {"tensor", tensor.name},
                  {"shape", Json::list(tensor.sizes)},
                  {"expected_shape", Json::list(expected)}});
}

Status check_keys_are_under(const GgufFile& file, std::string_view name) {
  constexpr std::string_view telling = ".block_count";
  std::string_view other;
  for (const auto& [key, value] : file.metadata.entries()) {
    if (key.starts_with(std::string(name) + ".")) return {};
    const size_t dot = key.find('.');
    if (key.ends_with(telling) && dot == key.size() - telling.size())
      other = std::string_view(key).substr(0, dot);
  }
  if (other.empty()) return {};
  return failure(
      Code::bad_metadata,
      fmt::format("the file names the architecture {}, but its keys are those of {}", name, other),
      {{"file", file.name},
       {"key", gguf_architecture_key},
       {"value", name},
       {"implied_value", other}},
      "get the file as it was converted; another name does not make an engine run it");
}

void settle_contradictions(Model& model, const StoredView& stored, Findings& found) {
  Contradictions(model, stored, found).settle();
}

}  // namespace plumb
