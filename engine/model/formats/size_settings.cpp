#include "model/formats/size_settings.h"

#include <utility>

#include "base/limits.h"

namespace plumb {
namespace {

struct CountKey {
  uint64_t Hyperparameters::* field;
  std::string_view gguf;
  std::string_view hugging_face;
  uint64_t limit;
  uint64_t (*fallback)(const Hyperparameters& so_far) = nullptr;
};

constexpr CountKey count_keys[] = {
    {&Hyperparameters::d_model, "embedding_length", "hidden_size", limits::width},
    {&Hyperparameters::layers, "block_count", "num_hidden_layers", limits::layers},
    {&Hyperparameters::heads, "attention.head_count", "num_attention_heads", limits::width},
    {&Hyperparameters::kv_heads, "attention.head_count_kv", "num_key_value_heads", limits::width,
     [](const Hyperparameters& keys) { return keys.heads; }},
    {&Hyperparameters::head_size, "attention.key_length", "head_dim", limits::width,
     [](const Hyperparameters& keys) { return keys.d_model / keys.heads; }},
};

constexpr std::string_view gguf_epsilon = "attention.layer_norm_rms_epsilon";

Result<Experts> read_experts(const Settings& settings) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  std::string_view key = gguf ? "expert_count" : "num_local_experts";
  if (!gguf && settings.get(key).is_null()) key = "num_experts";
  const std::string_view used_key = gguf ? "expert_used_count" : "num_experts_per_tok";
  std::string_view norm_key = gguf ? "expert_weights_norm" : "norm_topk_prob";
  if (gguf && settings.get(norm_key).is_null()) norm_key = "norm_top_k_prob";  // As ollama has it.
  settings.skip({used_key, norm_key});
  if (!gguf) settings.skip({"num_experts"});  // Of two counts, the tensors have to fit the first.
  Experts experts;
  experts.count = TRY(settings.count_or_zero(key, limits::experts));
  if (experts.count == 0) return experts;
  experts.used = TRY(settings.count(used_key, limits::experts));
  experts.renormalize = TRY(settings.flag(norm_key, true));
  return experts;
}

}  // namespace

Result<uint64_t> read_layer_count(const Settings& settings) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  return settings.count(gguf ? "block_count" : "num_hidden_layers", limits::layers);
}

Status read_sizes(const Settings& settings, bool may_have_experts, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  keys.context = settings.noting(
      settings.count(gguf ? "context_length" : "max_position_embeddings", limits::context),
      limits::context);
  keys.norm_epsilon = static_cast<float>(settings.noting(
      gguf ? settings.real(gguf_epsilon, 0) : settings.real("rms_norm_eps", 0, 1e-6), 0));
  Status last_fault;
  const auto read = [&](const Result<uint64_t>& count) -> uint64_t {
    if (count.ok()) return *count;
    settings.note(std::exchange(last_fault, count.status()));
    return 1;
  };
  for (const CountKey& key : count_keys) {
    std::optional<uint64_t> fallback;
    if (key.fallback != nullptr) fallback = key.fallback(keys);
    keys.*key.field = read(settings.count(gguf ? key.gguf : key.hugging_face, key.limit, fallback));
  }
  if (may_have_experts) keys.experts = TRY(read_experts(settings));
  const std::string_view of_experts = gguf ? "expert_feed_forward_length" : "moe_intermediate_size";
  const std::string_view dense = gguf ? "feed_forward_length" : "intermediate_size";
  settings.skip({of_experts, dense});  // Only one of the two may apply.
  if (keys.experts.count != 0 && !settings.get(of_experts).is_null())
    keys.d_expert = read(settings.count(of_experts, limits::width));
  if (keys.d_expert == 0 || !keys.dense_layers.empty())
    keys.d_ffn = read(settings.count(dense, limits::width));
  return last_fault;
}

void write_sizes(const Hyperparameters& keys, const SettingsWriter& set) {
  for (const CountKey& key : count_keys) set(key.gguf, keys.*key.field);
  set("context_length", keys.context);
  set("feed_forward_length", keys.d_ffn);
  set("attention.value_length", keys.head_size);
  set("vocab_size", keys.vocabulary);
  set(gguf_epsilon, keys.norm_epsilon);
  if (keys.experts.count == 0) return;
  set("expert_count", keys.experts.count);
  set("expert_used_count", keys.experts.used);
  set("expert_feed_forward_length", keys.d_expert);
  if (!keys.experts.renormalize) set("expert_weights_norm", false);
}

}  // namespace plumb
