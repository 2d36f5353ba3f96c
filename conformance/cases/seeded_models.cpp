// The catalogue's models: each has all that sets its family apart, in sizes that llama.cpp loads.
#include <utility>

#include "conformance/cases/seeded_files.h"
#include "load/synth.h"

namespace plumb {
namespace {

void seed_rope(const Json& entry, Hyperparameters& keys) {
  Rope& rope = keys.rope;
  rope.base = static_cast<float>(entry["rope_base"].number().value_or(rope.base));
  if (const auto original = entry["llama3_context"].number()) {
    rope.llama3 = {8, 1, 4, *original};
    rope.divisors = llama3_divisors(rope.base, keys.rope_pairs(), *rope.llama3);
  }
  if (const auto original = entry["yarn_context"].count()) {
    rope.yarn = true;
    rope.original_context = *original;
    rope.factor = static_cast<float>(keys.context) / static_cast<float>(*original);
  }
}

SsmSizes seeded_ssm(const Architecture& architecture, uint64_t d_model) {
  if (architecture.recurrent == Architecture::Recurrent::short_conv) return {.conv_kernel = 3};
  SsmSizes ssm{
      .key_heads = 2, .value_heads = 6, .key_size = 32, .conv_kernel = 4, .value_size = 32};
  if (architecture.recurrent == Architecture::Recurrent::mamba) {
    ssm.value_heads = 8;
    ssm.value_size = 2 * d_model / ssm.value_heads;
    ssm.conv_bias = true;
  } else {
    ssm.tiled = architecture.name != "qwen3next";
  }
  return ssm;
}

void seed_biased_router(const Json& entry, Hyperparameters& keys) {
  keys.choice_bias = true;
  keys.d_expert = keys.d_ffn / 3;
  keys.dense_layers = {true};
  keys.routing.scoring = Scoring::sigmoid;
  keys.routing.groups = entry["expert_groups"].count().value_or(1);
  keys.routing.used_groups = divide_up(keys.routing.groups, 2);
  keys.routing.weight_scale = static_cast<float>(entry["expert_scale"].number().value_or(1));
}

// With experts like the 26B model, and else like E2B.
void seed_gemma4(Hyperparameters& keys) {
  keys.sliding_head_size = keys.head_size;
  keys.head_size *= 2;
  keys.rope.divisors.assign(keys.rope_pairs() / 4, 1);
  keys.rope.divisors.resize(keys.rope_pairs(), 1e30F);
  keys.own_score_scale = 1;
  keys.logit_cap = 30;
  if (keys.experts.count != 0) {
    keys.d_expert = keys.d_ffn / 3;
    keys.dense_layers.assign(keys.layers, false);
    keys.sliding_kv_heads = std::exchange(keys.kv_heads, 1);
    keys.global_values_are_keys = true;
    return;
  }
  keys.kv_shared_layers = keys.layers / 2;
  keys.layer_input_size = 32;
  keys.d_ffn_by_layer.assign(keys.layers - keys.kv_shared_layers, keys.d_ffn);
  keys.d_ffn_by_layer.resize(keys.layers, 2 * keys.d_ffn);
}

void seed_latent_attention(Hyperparameters& keys) {
  const uint64_t size = keys.head_size;
  keys.latent = {
      .query_rank = 3 * size, .kv_rank = 2 * size, .plain_size = size, .value_size = size};
  if (!keys.rope.yarn) return;
  keys.latent.yarn_log_multiplier = 0.1F;
  keys.rope.gain = static_cast<float>(1 / yarn_gain(keys.rope.factor));
}

// Every other layer has a mixer.
void seed_one_block_a_layer(Hyperparameters& keys) {
  keys.ssm.layers.resize(keys.layers);
  keys.dense_layers.assign(keys.layers, true);
  keys.mixerless_layers.assign(keys.layers, false);
  for (uint64_t layer = 1; layer < keys.layers; layer += 2) {
    keys.ssm.layers[layer] = false;
    keys.mixerless_layers[layer] = true;
    keys.dense_layers[layer] = keys.experts.count == 0;
  }
}

void seed_family(std::string_view name, const Json& entry, Hyperparameters& keys) {
  const bool is_like_deepseek = name == "deepseek2" || name == "glm4moe";
  if (is_like_deepseek || name == "lfm2moe" || name == "nemotron_h_moe")
    seed_biased_router(entry, keys);
  if (is_like_deepseek) keys.shared_experts = 1;
  if (name == "deepseek2") seed_latent_attention(keys);
  if (name == "glm4moe") keys.head_norms = true;
  if (name == "gemma4") seed_gemma4(keys);
  if (name == "gpt-oss") keys.rope.truncate = false;
  if (name.starts_with("nemotron_h")) seed_one_block_a_layer(keys);
  if (name == "mistral3" && keys.rope.yarn) keys.query_growth = 0.1F;
  if (name == "smollm3" || name == "muse-glimmer") {
    keys.unrotated_layers = name == "smollm3" ? layer_pattern(keys.layers, 4) : keys.window.sliding;
    keys.unrotated_layers.flip();
  }
  if (name == "muse-glimmer") {
    keys.logit_scale = 0.75F;
    keys.logit_cap = 20;
  }
  if (name.starts_with("granite")) {
    keys.embedding_scale = 3;
    keys.own_score_scale = 0.125F;
    keys.residual_scale = 0.5F;
    keys.logit_scale = 0.8F;
  }
  if (name == "granitehybrid") keys.unrotated_layers.assign(keys.layers, true);
}

// Optional in the format, but every published GLM has them, and ollama requires them.
void seed_attention_biases(Model& model, uint64_t seed) {
  for (const TensorSpec& spec : model.stored_specs()) {
    const Role role = spec.key.role;
    if (spec.key.part != Part::bias ||
        (role != Role::query && role != Role::key && role != Role::value))
      continue;
    seed_tensor(model, spec, seed);
  }
}

}  // namespace

Model seeded_model(const Json& entry, uint64_t seed) {
  NamedShape named = *find_named_shape("tiny");
  named.architecture = entry["architecture"].text().value_or("llama");
  const Architecture& architecture = *find_architecture(named.architecture, Dialect::gguf);
  Hyperparameters& keys = named.keys;
  for (const auto& [key, field] : {std::pair("width", &keys.d_model),
                                   {"ffn", &keys.d_ffn},
                                   {"heads", &keys.heads},
                                   {"kv_heads", &keys.kv_heads},
                                   {"head_size", &keys.head_size},
                                   {"layers", &keys.layers},
                                   {"vocabulary", &keys.vocabulary},
                                   {"context", &keys.context},
                                   {"shared_expert", &keys.d_shared},
                                   {"expert_latent", &keys.d_latent},
                                   {"unrotated", &keys.unrotated}}) {
    *field = entry[key].count().value_or(*field);
  }
  seed_rope(entry, keys);
  if (const auto experts = entry["experts"].count()) keys.experts = {*experts, 2};
  if (const auto interval = entry["attention_interval"].count()) {
    keys.ssm = seeded_ssm(architecture, keys.d_model);
    keys.ssm.layers = layer_pattern(keys.layers, *interval);
  }
  if (const auto window = entry["window"].count()) {
    const uint64_t period =
        entry["global_interval"].count().value_or(architecture.global_layer_period);
    keys.window = {*window, layer_pattern(keys.layers, period)};
    if (architecture.has_sliding_rope) keys.window.rope = Rope();
  }
  seed_family(named.architecture, entry, keys);
  Model model = synthetic_model(named, seed);
  if (named.architecture == "glm4moe") seed_attention_biases(model, seed);
  return model;
}

}  // namespace plumb
