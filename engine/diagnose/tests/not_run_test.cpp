// Models that Plumbline does not run: their names, the verdict, and the estimate of their memory.
#include <map>

#include "diagnose/tests/checking.h"

namespace plumb {
namespace {

using Keys = std::map<std::string, Value>;

Value per_layer(const std::vector<int32_t>& items) { return Value::array_of(items); }

// tiny.gguf has 4 layers of 256, with 8 heads of 32, and 2 for keys and values.
class NotRun : public CheckTest {
 protected:
  GgufFile renamed(const std::string& architecture, const Keys& keys = {}) const {
    GgufFile file = gguf("tiny.gguf");
    const std::string prefix = architecture + ".";
    file.metadata.set("general.architecture", Value::of(architecture));
    for (const std::string key :
         {"embedding_length", "block_count", "attention.head_count", "attention.head_count_kv"}) {
      file.metadata.set(prefix + key, *file.metadata.find("llama." + key));
    }
    file.metadata.set(prefix + "context_length", Value::of(8192U));
    for (const auto& [key, value] : keys) file.metadata.set(prefix + key, value);
    return file;
  }

  Json check_file(const GgufFile& file, const std::string& flags = "") const {
    write("other.gguf", file);
    return check("other.gguf " + flags);
  }

  // A sliding layer holds its window and these 28 positions.
  Json estimate(const GgufFile& file) const {
    return check_file(file, "--ctx 1000 --batch 28")["estimate"];
  }
};

TEST_F(NotRun, ANameThatIsNewerThanTheListsIsAWarning) {
  EXPECT_EQ(finding_in(check_file(renamed("jamba")), "unknown-architecture")["severity"].text(),
            "note");
  for (const auto& [name, similar] : {std::pair{"brand-new", ""},
                                      {"gemma9", ""},
                                      {"grnaite", "granite"},
                                      {"GPT_OSS", "gpt-oss"}}) {
    const Json document = check_file(renamed(name));
    EXPECT_EQ(codes(document, "error"), "") << name;
    EXPECT_EQ(codes(document, "warning"), "unknown-architecture") << name;
    const Json finding = finding_in(document, "unknown-architecture");
    EXPECT_EQ(finding["evidence"]["similar"].text().value_or(""), similar) << name;
    plumb_json("run other.gguf --tokens 1").failure("unknown-architecture");
  }
  // Its block_count counts passes through the same few layers.
  EXPECT_EQ(codes(check_file(renamed("hrm_text", {{"block_count", Value::of(16U)}})), "error"), "");
  EXPECT_EQ(codes(check_file(renamed("no name")), "error"), "unknown-architecture");

  GgufFile file = gguf("tiny.gguf");
  file.metadata.set("tokenizer.ggml.pre", Value::of("lama-bpe"));
  const Json document = check_file(file);
  EXPECT_EQ(codes(document, "error"), "");
  EXPECT_EQ(codes(document, "warning"), "bad-tokenizer");
  expect_evidence(finding_in(document, "bad-tokenizer"), "similar=llama-bpe");
  EXPECT_EQ(text_of(document["unchecked"]), R"(["tokenizer"])");
  plumb_json("run other.gguf --prompt a").failure("bad-tokenizer");
}

TEST_F(NotRun, TheVerdictSaysWhatWasNotChecked) {
  EXPECT_EQ(text_of(check("tiny.gguf")["unchecked"]), "[]");
  EXPECT_TRUE(contains(plumb("check tiny.gguf").out, "\nOK."));
  EXPECT_EQ(text_of(check_file(renamed("olmoe"))["unchecked"]), R"(["settings","tensors"])");
  const std::string text = plumb("check other.gguf").out;
  EXPECT_TRUE(contains(text, "could not check whether every tensor is there")) << text;
  EXPECT_TRUE(contains(text, "\nPARTLY CHECKED.")) << text;
}

TEST_F(NotRun, TheCacheFollowsTheHeader) {
  const Value window = Value::of(100U);
  const struct {
    const char* architecture;
    Keys keys;
    uint64_t values;
  } models[] = {
      {"olmoe", {}, uint64_t{4} * 128 * 1000},
      {"olmoe", {{"nextn_predict_layers", Value::of(1U)}}, uint64_t{3} * 128 * 1000},
      {"bert", {{"attention.causal", Value::of(false)}}, 0},
      {"jamba", {{"attention.head_count_kv", per_layer({0, 2, 0, 1})}}, uint64_t{128 + 64} * 1000},
      {"gemma2", {{"attention.sliding_window", window}}, uint64_t{2} * 128 * (1000 + 128)},
      {"olmoe", {{"attention.sliding_window", window}}, uint64_t{4} * 128 * 1000},
      {"mimo2",
       {{"attention.sliding_window", window},
        {"attention.sliding_window_pattern", Value::of(4U)},
        {"attention.key_length", Value::of(48U)}},
       uint64_t{2} * (48 + 32) * (1000 + 3 * 128)},
      {"gemma3n",
       {{"attention.sliding_window", window},
        {"attention.sliding_window_pattern", per_layer({1, 1, 0, 0})},
        {"attention.shared_kv_layers", Value::of(1U)},
        {"attention.key_length_swa", Value::of(16U)},
        {"attention.value_length_swa", Value::of(16U)}},
       uint64_t{2} * 64 * 128 + uint64_t{128} * 1000},
      {"glm-dsa",
       {{"attention.head_count_kv", Value::of(1U)},
        {"attention.key_length", Value::of(576U)},
        {"attention.value_length", Value::of(512U)},
        {"attention.key_length_mla", Value::of(192U)}},
       uint64_t{4} * 576 * 1000},
  };
  for (const auto& [architecture, keys, values] : models) {
    EXPECT_EQ(estimate(renamed(architecture, keys))["cache_bytes"].count(), 2 * values)
        << architecture;
  }

  // Layer 0 becomes recurrent, and layer 1 keeps its attention beside that.
  GgufFile hybrid = renamed("jamba");
  tensor_in(hybrid, "blk.0.attn_output.weight").name = "blk.0.ssm_out.weight";
  tensor_in(hybrid, "blk.1.ffn_up.weight").name = "blk.1.ssm_out.weight";
  EXPECT_EQ(estimate(hybrid)["cache_bytes"].count(), 2U * 3 * 128 * 1000);
}

TEST_F(NotRun, PlanEstimatesForATypeThatIsNotRun) {
  GgufFile file = gguf("tiny.gguf");
  tensor_in(file, "output.weight") = hole("output.weight", *find_tensor_type("Q8_K"), {256, 1024});
  const Json checked = check_file(file);
  EXPECT_TRUE(checked["estimate"].is_null());
  EXPECT_EQ(text_of(checked["unchecked"]), R"(["tensor-types"])");

  const char* plan = "plan other.gguf --ctx 64 --cache-type q8_0 --memory-limit 1M";
  const Ending ending = plumb_json(plan);
  ending.failure("unsupported-tensor-type");
  const Json figures = ending.json()["estimate"];
  const uint64_t cache = uint64_t{4} * 64 * (128 / 32) * 34;
  EXPECT_EQ(figures["cache_bytes"].count(), cache);
  EXPECT_EQ(figures["memory_bytes"].count(), checked["tensor_bytes"].count().value() + cache);
  EXPECT_EQ(figures["budget_bytes"].count(), 1U << 20);
  const std::string text = plumb(plan).out;
  for (const char* part : {"An estimate", "too little", "Left out: working buffers"})
    EXPECT_TRUE(contains(text, part)) << text;

  resize("other.gguf", size_of("other.gguf") - 1);
  EXPECT_TRUE(plumb_json(plan).json()["estimate"].is_null());
}

TEST_F(NotRun, AFolderIsEstimatedFromItsConfig) {
  copy_fixture(PLUMB_FIXTURES "/models/qwen2-bf16", "folder");
  const auto cache_bytes = [&](const std::string& keys) {
    folder.write("folder/config.json",
                 R"({"model_type": "olmo3", "num_hidden_layers": 3, "hidden_size": 64,)"
                 R"("num_attention_heads": 4, "num_key_value_heads": 2, )" +
                     keys + "}");
    return check("folder --ctx 1000 --batch 28")["estimate"]["cache_bytes"].count();
  };
  EXPECT_EQ(cache_bytes(R"("sliding_window": 100, "layer_types":)"
                        R"(["sliding_attention", "linear_attention", "full_attention"])"),
            2U * 64 * (128 + 1000));
  EXPECT_EQ(cache_bytes(R"("kv_lora_rank": 512, "qk_rope_head_dim": 64)"), 2U * 3 * 576 * 1000);
  EXPECT_EQ(cache_bytes(R"("hybrid_override_pattern": "M*-", "head_dim": 8)"), 2U * 32 * 1000);
}

TEST_F(NotRun, AnAbsurdHeaderLeavesTheCacheUnknown) {
  const std::pair<std::string, Value> keys[] = {
      {"block_count", Value::of(0xFFFFFFFFU)},
      {"nextn_predict_layers", Value::of(5U)},
      {"attention.shared_kv_layers", Value::of(5U)},
      {"attention.head_count_kv", per_layer({1, 2})},
      {"attention.head_count", per_layer({1, -1, 1, 1})},
      {"attention.key_length", Value::of("wide")},
  };
  for (const auto& [key, value] : keys) {
    const Json figures = estimate(renamed("brand-new", {{key, value}}));
    EXPECT_TRUE(figures["weight_bytes"].count()) << key;
    EXPECT_TRUE(figures["memory_bytes"].is_null()) << key;
    EXPECT_TRUE(contains(text_of(figures["cache_basis"]), key)) << text_of(figures);
  }
  const Value huge = Value::of(1U << 22);
  const GgufFile file =
      renamed("brand-new", {{"attention.head_count_kv", huge}, {"attention.key_length", huge}});
  const Json figures = check_file(file, "--ctx 1000000")["estimate"];
  EXPECT_TRUE(figures["cache_bytes"].is_null());
  EXPECT_TRUE(contains(text_of(figures["cache_basis"]), "beyond any memory"));
}

}  // namespace
}  // namespace plumb
