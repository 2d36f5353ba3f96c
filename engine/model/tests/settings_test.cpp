// Every setting and tensor is read, or known to be harmless, or reported.

#include "model/tests/changed_models.h"

namespace plumb {
namespace {

class Accounting : public ChangedModels {
 protected:
  // By check and by commands that run or convert. Returns the evidence.
  Json expect_refused(const std::string& model,
                      const std::string& code = "unsupported-feature") const {
    const Json document = check(model);
    EXPECT_EQ(document["runnable"].boolean(), false);
    refusal("run --tokens 1 --steps 1 " + model, code);
    refusal("convert --type f32 --out copy.gguf " + model, code);
    EXPECT_FALSE(std::filesystem::exists(folder.path("copy.gguf")));
    return finding_in(document, code)["evidence"];
  }

  void expect_quiet(const std::string& model) const {
    const Json document = check(model);
    EXPECT_EQ(document["runnable"].boolean(), true);
    EXPECT_EQ(codes(document, "error") + codes(document, "warning"), "") << text_of(document);
    EXPECT_EQ(text_of(succeed("run --tokens 1 --steps 1 " + model)["findings"]), "[]");
  }

  // By check and by run. Returns the evidence.
  Json expect_warning(const std::string& model, const std::string& code = "unknown-setting") const {
    EXPECT_EQ(codes(check(model), "warning"), code);
    return finding_in(succeed("run --tokens 1 --steps 1 " + model), code)["evidence"];
  }

  void add_tensor(const std::string& name) const {
    GgufFile file = gguf("tiny.gguf");
    file.tensors.push_back(tensor_in(file, "output_norm.weight"));
    file.tensors.back().name = name;
    folder.write("changed.gguf", joined(spell_gguf(file)));
  }
};

TEST_F(Accounting, ObeyedSettingsGiveTheLogitsOfTransformersAlsoAfterConversion) {
  for (const char* name : {"layer-types", "yarn-untruncated", "yarn-gain"}) {
    SCOPED_TRACE(name);
    EXPECT_LT(distance(make_case(name), name), f32_limit);
    succeed("convert changed --type f32 --out copy.gguf");
    EXPECT_LT(distance("copy.gguf", name), f32_limit);
  }
}

TEST_F(Accounting, WorkersGetTheObeyedSettings) {
  const std::string line = "logits --out out.npy " + make_case("yarn-untruncated") + case_tokens();
  EXPECT_EQ(text_of(succeed(line + " --nodes 2 --split rows")["logits_hash"]),
            text_of(succeed(line)["logits_hash"]));
}

TEST_F(Accounting, YarnKeysOfLlamaCppsConverterAreObeyed) {
  change_config("qwen2-bf16", json_of(R"({"rope_parameters": {"rope_type": "yarn", "factor": 16,
      "rope_theta": 50000, "original_max_position_embeddings": 64}})"));
  succeed("convert changed --type f32 --out plain.gguf");
  EXPECT_GT(distance("plain.gguf", "yarn-untruncated"), 100 * f32_limit);
  change_keys("plain.gguf", {{"qwen2.rope.scaling.yarn_truncate", Value::of(false)}});
  EXPECT_LT(distance("changed.gguf", "yarn-untruncated"), f32_limit);
  change_keys("plain.gguf", {{"qwen2.rope.scaling.yarn_attn_factor", Value::of(0.9F)}});
  EXPECT_LT(distance("changed.gguf", "yarn-gain"), f32_limit);

  change_keys("plain.gguf", {{"qwen2.rope.scaling.yarn_attn_factor", Value::of(1.F)},
                             {"qwen2.rope.scaling.yarn_ext_factor", Value::of(1.F)},
                             {"qwen2.rope.scaling.yarn_truncate", Value::of(false)}});
  EXPECT_LT(distance("changed.gguf", "yarn-untruncated"), f32_limit);

  // 1 / (1 + 0.1 ln 16), which only vLLM applies.
  change_keys("plain.gguf", {{"qwen2.rope.scaling.yarn_attn_factor", Value::of(0.78293F)}});
  expect_warning("changed.gguf");
  EXPECT_EQ(succeed("logits --out out.npy changed.gguf" + case_tokens())["logits_hash"].text(),
            succeed("logits --out out.npy plain.gguf" + case_tokens())["logits_hash"].text());
}

TEST_F(Accounting, GgufKeysThatChangeTheArithmeticAreRefused) {
  const Keys keys = {{"prism.hadamard.version", Value::of(3U)},
                     {"llama.attention.causal", Value::of(false)},
                     {"llama.attention.max_alibi_bias", Value::of(8.F)},
                     {"llama.attention.rope_pattern", Value::array_of(std::vector{1, 1, 1, 0})},
                     {"llama.attention.key_length_swa", Value::of(64U)},
                     {"llama.attn_logit_softcapping", Value::of(50.F)},
                     {"llama.hidden_activation", Value::of("relu")},
                     {"llama.residual_scale", Value::of(0.22F)},
                     {"llama.rope.scaling.yarn_log_multiplier", Value::of(0.1F)}};
  for (const auto& [key, value] : keys) {
    change_keys("tiny.gguf", {{key, value}});
    EXPECT_EQ(expect_refused("changed.gguf")["key"].text(), key);
  }
  change_keys("tiny.gguf", {{"llama.rope.scaling.type", Value::of("longrope")}});
  EXPECT_EQ(expect_refused("changed.gguf", "missing-tensor")["tensor"].text(),
            "rope_factors_short.weight");
}

TEST_F(Accounting, ConfigFieldsThatChangeTheArithmeticAreRefused) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"llama3-bf16", R"({"is_causal": false})", "is_causal"},
      {"gemma3-bf16", R"({"text_config": {"is_causal": false}})", "is_causal"},
      {"gemma3-bf16", R"({"attn_logit_softcapping": 50})", "attn_logit_softcapping"},
      {"llama3-bf16", R"({"quantization": {"bits": 4}})", "quantization"},
      {"llama3-bf16", R"({"output_multiplier": 0.5})", "output_multiplier"},
      {"llama3-bf16", R"({"no_rope_layers": [1, 0]})", "no_rope_layers"},
      {"llama3-bf16", R"({"layer_types": ["sliding_attention", "full_attention"]})", "layer_types"},
      {"qwen3-bf16", R"({"layer_types": ["linear_attention", "full_attention"]})", "layer_types"},
      {"qwen3-bf16", R"({"per_layer_config": {"1": {"rms_norm_eps": 1}}})", "per_layer_config"},
      {"qwen3-bf16", R"({"rope_scaling": {"type": "yarn", "extrapolation_factor": 0}})",
       "rope_scaling.extrapolation_factor"}};
  for (const auto& [fixture, changes, key] : cases) {
    change_config(fixture, json_of(changes));
    EXPECT_EQ(expect_refused("changed")["key"].text(), key);
  }
}

TEST_F(Accounting, BiasesHaveToAgreeWithTheConfig) {
  change_config("llama3-bf16", json_of(R"({"attention_bias": true})"));
  EXPECT_EQ(expect_refused("changed", "bad-metadata")["key"].text(), "attention_bias");
  change_config("llama-odd-f16", json_of(R"({"mlp_bias": false})"));
  EXPECT_EQ(expect_refused("changed", "bad-metadata")["key"].text(), "mlp_bias");
}

TEST_F(Accounting, FilesBesideTheWeightsCount) {
  change_config("llama3-bf16", {});
  folder.write("changed/adapter_config.json", "{}");
  folder.write("changed/adapter_model.safetensors", "");
  EXPECT_TRUE(text_of(expect_warning("changed")["file"]).ends_with("adapter_config.json"));
  folder.write("changed/hadamard_packing.json", "{}");
  EXPECT_TRUE(text_of(expect_refused("changed")["file"]).ends_with("hadamard_packing.json"));
}

TEST_F(Accounting, TensorsOfThePassAreNeverLeftOut) {
  const std::pair<const char*, const char*> cases[] = {
      {"blk.1.ffn_down.pre_quant_scale", "unsupported-feature"},
      {"output_norm.scale", "unsupported-feature"},
      {"blk.0.attn_q_norm.weight", "unused-tensor"},
      {"output_norm.bias", "unused-tensor"}};
  for (const auto& [name, code] : cases) {
    add_tensor(name);
    EXPECT_EQ(expect_refused("changed.gguf", code)["tensor"].text(), name);
  }
  add_tensor("cls.output.weight");
  expect_warning("changed.gguf", "unused-tensor");
}

TEST_F(Accounting, UnknownSettingsAreReported) {
  for (const char* key : {"llama.attention.novelty", "fork.rotation", "tokenizer.ggml.novelty"}) {
    change_keys("tiny.gguf", {{key, Value::of(2U)}});
    EXPECT_EQ(expect_warning("changed.gguf")["key"].text(), key);
  }
  const std::pair<const char*, const char*> fields[] = {
      {R"({"novelty": 2})", "novelty"},
      {R"({"output_scale": 2})", "output_scale"},
      {R"({"rope_parameters": {"novelty": 2}})", "rope_parameters.novelty"},
      {R"({"rope_scaling": {"type": "linear", "factor": 2}, "rope_parameters": {"rope_theta": 7}})",
       "rope_parameters.rope_theta"},
      {R"({"auto_map": {"AutoModelForCausalLM": "own.LoopedLlama"}})", "auto_map"}};
  for (const auto& [changes, key] : fields) {
    change_config("llama3-bf16", json_of(changes));
    EXPECT_EQ(expect_warning("changed")["key"].text(), key);
  }
}

TEST_F(Accounting, KeysOfPublishedGgufFilesRaiseNoAlarm) {
  change_keys("tiny.gguf", {{"general.sampling.temp", Value::of(0.6F)},
                            {"general.base_model.count", Value::of(1U)},
                            {"quantize.imatrix.chunks_count", Value::of(125U)},
                            {"mradermacher.quantize_version", Value::of("2")},
                            {"llama.attention.causal", Value::of(true)},
                            {"llama.attention.head_dim", Value::of(32U)},
                            {"llama.attention.layer_norm_epsilon", Value::of(1e-5F)},
                            {"llama.expert_count", Value::of(0U)},
                            {"llama.expert_used_count", Value::of(0U)},
                            {"llama.logit_scale", Value::of(0.F)},
                            {"llama.pooling_type", Value::of(3U)},
                            {"llama.rope.scaling.type", Value::of("none")},
                            {"llama.rope.scaling.factor", Value::of(1.F)},
                            {"llama.rope.scaling.finetuned", Value::of(true)},
                            {"llama.rope.scaling.yarn_truncate", Value::of(true)},
                            {"llama.tensor_data_layout", Value::of("Meta AI original pth")},
                            {"tokenizer.chat_template.tool_use", Value::of("")},
                            {"tokenizer.ggml.add_padding_token", Value::of(false)},
                            {"tokenizer.ggml.add_space_prefix", Value::of(false)},
                            {"tokenizer.ggml.fim_pre_token_id", Value::of(5U)},
                            {"tokenizer.ggml.remove_extra_whitespaces", Value::of(false)}});
  expect_quiet("changed.gguf");
  EXPECT_EQ(logits_hash("changed.gguf"), logits_hash("tiny.gguf"));
}

TEST_F(Accounting, FieldsOfPublishedConfigsRaiseNoAlarm) {
  const std::pair<const char*, const char*> cases[] = {
      {"llama3-bf16", R"({"_name_or_path": "a/b", "torch_dtype": "bfloat16", "is_causal": true,
          "is_llama_config": true, "rope_interleaved": false, "unsloth_fixed": true,
          "unsloth_version": "2025.3.19", "transformers.js_config": {"dtype": "q4"},
          "max_length": 4096, "sliding_window": 64, "rope_scaling": null, "pruned_heads": {},
          "layer_types": ["full_attention", "full_attention"], "num_beams": 1})"},
      {"mistral-bf16", R"({"model_type": "ministral", "attention_bias": false,
          "layer_types": ["sliding_attention", "sliding_attention"]})"},
      {"qwen2-bf16", R"({"use_sliding_window": false, "use_mrope": false})"},
      {"qwen3-bf16", R"({"rope_theta": 50000, "rope_scaling": {"type": "linear", "factor": 4.0}})"},
      {"qwen3-bf16", R"({"use_sliding_window": false, "output_past": true,
          "layer_types": ["full_attention", "full_attention", "full_attention"]})"},
      {"qwen3moe-bf16", R"({"max_window_layers": 48, "qkv_bias": false, "use_qk_norm": true,
          "shared_expert_intermediate_size": 0})"},
      {"gemma3-bf16", R"({"cache_implementation": "hybrid", "sliding_window_pattern": 6,
          "rope_local_base_freq": 10000, "boi_token_index": 5, "mm_tokens_per_image": 256})"},
      {"phi3-bf16", R"({"full_attn_mod": 1, "interpolate_factor": 1, "lm_head_bias": false,
          "mlp_bias": false, "partial_rotary_factor": 1.0,
          "auto_map": {"AutoModelForCausalLM": "a/b--modeling_phi3.Phi3ForCausalLM"}})"}};
  for (const auto& [fixture, changes] : cases) {
    SCOPED_TRACE(fixture);
    change_config(fixture, json_of(changes));
    expect_quiet("changed");
  }
}

TEST_F(Accounting, ATiedMatrixThatDiffersIsReported) {
  change_config("llama-odd-f16", json_of(R"({"tie_word_embeddings": true})"));
  EXPECT_EQ(expect_warning("changed", "bad-metadata")["tensor"].text(), "lm_head.weight");
}

TEST_F(Accounting, OllamasListOfEndTokensStopsAGeneration) {
  const Json free = succeed("run tiny.gguf --tokens 1,2,3 --steps 4 --temperature 0");
  ASSERT_EQ(free["stop"].text(), "steps");
  const auto second = static_cast<int32_t>(free["ids"].items().at(1).count().value());
  change_keys("tiny.gguf",
              {{"tokenizer.ggml.eos_token_ids", Value::array_of(std::vector{second})}});
  const Json stopped = succeed("run changed.gguf --tokens 1,2,3 --steps 4 --temperature 0");
  EXPECT_NE(stopped["stop"].text(), "steps");
  EXPECT_LE(stopped["ids"].items().size(), 2U);
}

TEST_F(Accounting, DllamaSettingsThatWeDoNotApplyAreRefused) {
  make_tiny_dllama();
  const std::string sound = file_bytes(folder.path("tiny.m"));
  const auto change = [&](int32_t key, int32_t from, int32_t to) {
    std::string bytes = sound;
    size_t at = 8;
    while (bytes.substr(at, 8) != spell_ints({key, from})) at += 8;
    folder.write("changed.m", bytes.replace(at, 8, spell_ints({key, to})));
  };
  change(11, 1, 0);  // GELU.
  EXPECT_EQ(expect_refused("changed.m")["key"].text(), "hidden_act");
  change(0, 0, 1);
  EXPECT_EQ(expect_warning("changed.m")["key"].text(), "version");
}

TEST_F(Accounting, AWrongHeadCountIsNamedThoughQKAndVAreJoined) {
  copy_fixture(PLUMB_FIXTURES "/models/phi3-q8_0.gguf", "phi3.gguf");
  for (const uint32_t wrong : {8, 12}) {
    change_keys("phi3.gguf", {{"phi3.attention.head_count", Value::of(wrong)}});
    const Json errors = check("changed.gguf")["findings"];
    expect_evidence(errors.items().at(0), "key=phi3.attention.head_count implied_value=4");
  }
}

}  // namespace
}  // namespace plumb
