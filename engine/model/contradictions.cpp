#include "model/contradictions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/limits.h"
#include "model/binding.h"

namespace plumb {
namespace {

using Keys = Hyperparameters;

struct SizeKey {
  uint64_t& (*field)(Keys&);
  std::string_view gguf;
  std::string_view hugging_face;
};

template <auto... Path>
uint64_t& field_at(Keys& keys) {
  return (keys.*....*Path);
}

// Likeliest culprit first, which breaks ties between keys. A field that is 0 came from no key.
constexpr SizeKey size_keys[] = {
    {field_at<&Keys::d_model>, "embedding_length", "hidden_size"},
    {field_at<&Keys::d_ffn>, "feed_forward_length", "intermediate_size"},
    {field_at<&Keys::d_expert>, "expert_feed_forward_length", "moe_intermediate_size"},
    {field_at<&Keys::d_shared>, "expert_shared_feed_forward_length",
     "shared_expert_intermediate_size"},
    {field_at<&Keys::vocabulary>, "vocab_size", "vocab_size"},
    {field_at<&Keys::kv_heads>, "attention.head_count_kv", "num_key_value_heads"},
    {field_at<&Keys::heads>, "attention.head_count", "num_attention_heads"},
    {field_at<&Keys::head_size>, "attention.key_length", "head_dim"},
    {field_at<&Keys::experts, &Experts::count>, "expert_count", "num_experts"},
    {field_at<&Keys::ssm, &SsmSizes::key_heads>, "ssm.group_count", "linear_num_key_heads"},
    {field_at<&Keys::ssm, &SsmSizes::key_size>, "ssm.state_size", "linear_key_head_dim"},
    {field_at<&Keys::ssm, &SsmSizes::value_heads>, "ssm.time_step_rank", "linear_num_value_heads"},
    {field_at<&Keys::ssm, &SsmSizes::value_size>, "", "linear_value_head_dim"},
    {field_at<&Keys::ssm, &SsmSizes::value_width>, "ssm.inner_size", ""},
    {field_at<&Keys::ssm, &SsmSizes::conv_kernel>, "ssm.conv_kernel", "linear_conv_kernel_dim"},
    {field_at<&Keys::shared_experts>, "expert_shared_count", "n_shared_experts"},
    {field_at<&Keys::d_latent>, "moe_latent_size", "moe_latent_size"},
    {field_at<&Keys::latent, &LatentSizes::query_rank>, "attention.q_lora_rank", "q_lora_rank"},
    {field_at<&Keys::latent, &LatentSizes::kv_rank>, "attention.kv_lora_rank", "kv_lora_rank"},
    {field_at<&Keys::latent, &LatentSizes::plain_size>, "", "qk_nope_head_dim"},
    {field_at<&Keys::latent, &LatentSizes::query_size>, "attention.key_length_mla", ""},
    {field_at<&Keys::latent, &LatentSizes::value_size>, "attention.value_length_mla", "v_head_dim"},
    {field_at<&Keys::sliding_kv_heads>, "attention.head_count_kv", "sliding_kv_heads"},
    {field_at<&Keys::sliding_head_size>, "attention.key_length_swa", "sliding_head_dim"},
    {field_at<&Keys::layer_input_size>, "embedding_length_per_layer_input",
     "hidden_size_per_layer_input"},
    {field_at<&Keys::streams, &StreamsConfig::count>, "hyper_connection.count", "hc_count"},
    {field_at<&Keys::streams, &StreamsConfig::rank>, "hyper_connection.low_rank", "hc_lowrank"},
    {field_at<&Keys::sparse, &SparseSizes::index_heads>, "attention.indexer.head_count",
     "indexer_n_heads"},
    {field_at<&Keys::sparse, &SparseSizes::index_size>, "attention.indexer.key_length",
     "indexer_head_dim"},
    {field_at<&Keys::ngrams, &NgramConfig::head_size>, "embedding_length_per_layer_input", ""},
    {field_at<&Keys::ngrams, &NgramConfig::conv_kernel>, "ple.conv_kernel", "ple_conv_kernel_size"},
    {field_at<&Keys::output_groups>, "attention.output_group_count", "o_groups"},
    {field_at<&Keys::output_rank>, "attention.output_lora_rank", "o_lora_rank"},
};

constexpr uint64_t most_heads_tried = 128;

struct Misfit {
  const StoredTensor* tensor;
  std::vector<uint64_t> expected;
};

struct Hypothesis {
  const SizeKey* key;
  Keys keys;
  size_t misfits;
};

class Contradictions {
 public:
  Contradictions(const Architecture& architecture, Keys& keys, const StoredView& stored,
                 Findings& found)
      : architecture_(architecture), keys_(keys), stored_(stored), found_(found) {}

  Result<Fusions> settle() {
    // Beyond the limits, the tensors may be too many to list.
    if (const Status fit = check(keys_); !fit.ok() && fit.finding().code == Code::limit_exceeded)
      return fit;
    settle_layers();
    const ModelConfig config = architecture_.configure(keys_);
    choose_sample(config);
    fusions_ = fusions_in_use(architecture_.fusions, specs_of(keys_, sample_), stored_.dialect,
                              [&](auto name) { return stored_.tensors.find(name) != nullptr; });
    constexpr int most_keys = 3;
    for (int round = 0; round < most_keys && blame_a_key(); ++round) {
    }
    TRY(check(keys_));
    report_the_rest();
    return fusions_;
  }

 private:
  Status check(const Keys& keys) const {
    return check_config(architecture_.configure(keys), stored_.file);
  }

  std::string key_name(std::string_view gguf, std::string_view hugging_face) const {
    const bool is_gguf = stored_.dialect == Dialect::gguf;
    if (const Settings* settings = stored_.clues.settings)
      return settings->full_name(is_gguf ? gguf : hugging_face);
    return fmt::format("{}.{}", architecture_.name, gguf);
  }

  void settle_layers() {
    const TensorBinder& tensors = stored_.tensors;
    const Dialect dialect = stored_.dialect;
    const uint64_t given = keys_.layers;
    uint64_t layers = given;
    while (layers < limits::layers &&
           tensors.find(architecture_.first_tensor_of(layers, dialect)) != nullptr)
      ++layers;
    while (layers > 0 && !tensors.has_prefix(layer_prefix(layers - 1, dialect))) --layers;
    if (layers != given && layers != 0) {
      const std::string key = key_name("block_count", "num_hidden_layers");
      const uint64_t skipped = keys_.prediction_layers;
      found_.push_back(
          failure(layers < given ? Code::missing_tensor : Code::bad_metadata,
                  fmt::format("{} says {} layers, but there are tensors for {}", key,
                              given + skipped, layers + skipped),
                  {{"file", stored_.file},
                   {"key", key},
                   {"value", given + skipped},
                   {"implied_value", layers + skipped},
                   {"tensor", architecture_.first_tensor_of(std::min(given, layers), dialect)}}));
      keys_.layers = std::min(given, layers);
    }
    all_layers_.resize(keys_.layers);
    std::iota(all_layers_.begin(), all_layers_.end(), 0);
  }

  // Enough layers to tell, with one of each kind, and few enough to try many hypotheses on.
  void choose_sample(const ModelConfig& config) {
    std::set<std::tuple<size_t, size_t, bool, bool, bool>> kinds;
    for (const uint64_t index : all_layers_) {
      const LayerConfig& layer = config.layers[index];
      const bool is_new =
          kinds
              .emplace(layer.mixer.index(), layer.ffn.index(), is_set(keys_.window.sliding, index),
                       layer.indexer() != nullptr, layer.ngrams.has_value())
              .second;
      if (is_new || index < 256 / (keys_.experts.count + 1)) sample_.push_back(index);
    }
  }

  std::vector<TensorSpec> specs_of(const Keys& keys, std::span<const uint64_t> layers) const {
    const ModelConfig config = architecture_.configure(keys);
    return architecture_.stored(tensor_specs(config, layers), config);
  }

  std::vector<Misfit> misfits(const Keys& keys, std::span<const uint64_t> layers) const {
    std::vector<Misfit> all;
    for (const FusedTensor& fused :
         fused_tensors(specs_of(keys, layers), stored_.dialect, fusions_)) {
      const StoredTensor* tensor = stored_.tensors.find(fused.name);
      std::vector<uint64_t> expected = fused.sizes(stored_.dialect);
      if (tensor != nullptr && !same_shape(tensor->sizes, expected))
        all.push_back({tensor, std::move(expected)});
    }
    return all;
  }

  // Values of `key` that may give an axis of `misfit` its actual size.
  std::set<uint64_t> candidate_values(const SizeKey& key, const Misfit& misfit) const {
    Keys doubled = keys_;
    const uint64_t value = key.field(doubled);
    if (value == 0) return {};
    key.field(doubled) *= 2;
    const std::vector<Misfit> others = misfits(doubled, sample_);
    const auto other = std::ranges::find(others, misfit.tensor, &Misfit::tensor);
    if (other == others.end()) return {2 * value};
    std::set<uint64_t> values;
    // Joined rows of q, k and v are not linear in the head count if the head size follows from it.
    for (uint64_t heads = 1; key.field == field_at<&Keys::heads> && heads <= most_heads_tried;
         ++heads) {
      if (keys_.d_model % heads == 0 && keys_.head_size == keys_.d_model / keys_.heads)
        values.insert(heads);
    }
    const auto add = [&](double candidate) {
      if (candidate >= 1 && candidate <= limits::vocabulary && candidate == std::floor(candidate))
        values.insert(static_cast<uint64_t>(candidate));
    };
    const std::vector<uint64_t>& sizes = misfit.tensor->sizes;
    for (size_t axis = 0; axis < misfit.expected.size(); ++axis) {
      const auto actual = static_cast<double>(axis < sizes.size() ? sizes[axis] : 1);
      const auto expected = static_cast<double>(misfit.expected[axis]);
      const auto now = static_cast<double>(value);
      // An axis is a sum of products of keys, so it is linear in each.
      const double growth = static_cast<double>(other->expected[axis]) - expected;
      if (actual == expected || actual == 0) continue;
      if (growth > 0) add(now + now * (actual - expected) / growth);
      // Through a size that follows from the key, it may go with its ratio or its inverse.
      add(now * actual / std::max(expected, 1.0));
      add(now * expected / actual);
    }
    return values;
  }

  std::vector<Keys> candidates(const SizeKey& key, const Misfit& misfit) const {
    std::vector<Keys> all;
    for (const uint64_t value : candidate_values(key, misfit)) {
      Keys keys = keys_;
      uint64_t& field = key.field(keys);
      const bool head_size_follows =
          keys.head_size == keys.d_model / keys.heads && &field != &keys.head_size;
      field = value;
      if (check(keys).ok()) all.push_back(keys);
      keys.head_size = keys.d_model / keys.heads;
      if (head_size_follows && check(keys).ok()) all.push_back(keys);
    }
    return all;
  }

  // Tensors show only the product of a head count and a head size. Most models rotate the whole
  // head, none more than that, and most have recurrent keys and values of one size, or with
  // Mamba-2 a state size of 128.
  int oddities(const Keys& keys) const {
    const SsmSizes& ssm = keys.ssm;
    return int{keys.head_size != stored_.clues.rotated_size} +
           int{keys.head_size < stored_.clues.rotated_size} +
           int{architecture_.recurrent == Architecture::Recurrent::mamba
                   ? ssm.key_size != 128
                   : ssm.key_size * ssm.value_heads != ssm.width()};
  }

  // Of the changes to one key that make `misfit` fit, the one that leaves the fewest others.
  std::optional<Hypothesis> best_hypothesis(const Misfit& misfit) const {
    std::optional<Hypothesis> best;
    for (const SizeKey& key : size_keys) {
      if ((stored_.dialect == Dialect::gguf ? key.gguf : key.hugging_face).empty()) continue;
      for (Keys& keys : candidates(key, misfit)) {
        const std::vector<Misfit> left = misfits(keys, sample_);
        if (std::ranges::count(left, misfit.tensor, &Misfit::tensor) != 0) continue;
        if (!best ||
            std::pair(left.size(), oddities(keys)) < std::pair(best->misfits, oddities(best->keys)))
          best = Hypothesis{&key, std::move(keys), left.size()};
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
    finding.message += fmt::format(": {} gives {}, and the tensor {}", name, key.field(keys_),
                                   key.field(hypothesis.keys));
    finding.add_evidence("key", name);
    finding.add_evidence("value", key.field(keys_));
    finding.add_evidence("implied_value", key.field(hypothesis.keys));
  }

  bool blame_a_key() {
    const std::vector<Misfit> before = misfits(keys_, sample_);
    if (before.empty()) return false;
    const std::optional<Hypothesis> best = best_hypothesis(before.front());
    if (!best || best->misfits >= before.size()) return false;
    // Keys that do not even fit each other are reported as that.
    const Status fit = check(keys_);
    Finding finding =
        fit.ok() ? wrong_shape(*before.front().tensor, before.front().expected) : fit.finding();
    add_key(finding, *best);
    const size_t all = misfits(keys_, all_layers_).size();
    finding.add_evidence("count", all - std::min(all, misfits(best->keys, all_layers_).size()));
    found_.push_back(std::move(finding));
    keys_ = best->keys;
    return true;
  }

  void report_the_rest() {
    constexpr size_t most_reported = 8;
    const std::vector<Misfit> rest = misfits(keys_, all_layers_);
    if (rest.empty()) return;
    const std::vector<Misfit> sample = misfits(keys_, sample_);
    for (const Misfit& misfit : std::span(rest).first(std::min(most_reported, rest.size()))) {
      found_.push_back(wrong_shape(*misfit.tensor, misfit.expected));
      // Beyond the sample, nothing shows whether a hypothesis makes it fit.
      const bool is_sampled = std::ranges::count(sample, misfit.tensor, &Misfit::tensor) != 0;
      if (const auto best = is_sampled ? best_hypothesis(misfit) : std::nullopt)
        add_key(found_.back(), *best);
      if (rest.size() > most_reported) found_.back().add_evidence("count", rest.size());
    }
  }

  const Architecture& architecture_;
  Keys& keys_;
  const StoredView& stored_;
  Findings& found_;
  std::vector<uint64_t> all_layers_;
  std::vector<uint64_t> sample_;
  Fusions fusions_;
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

Result<Fusions> settle_contradictions(const Architecture& architecture, Hyperparameters& keys,
                                      const StoredView& stored, Findings& found) {
  return Contradictions(architecture, keys, stored, found).settle();
}

}  // namespace plumb
