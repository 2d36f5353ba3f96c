// From config.json or GGUF keys, and a list of tensors, to a checked Model.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "load/open_model.h"
#include "platform/file.h"

namespace plumb {
namespace {

const std::string model_fixtures = PLUMB_FIXTURES "/models/";

StoredTensor& named(std::vector<StoredTensor>& tensors, std::string_view name) {
  for (StoredTensor& tensor : tensors) {
    if (tensor.name == name) return tensor;
  }
  throw std::runtime_error("the fixture has no " + std::string(name));
}

void drop(std::vector<StoredTensor>& tensors, std::string_view name) {
  std::swap(named(tensors, name), tensors.back());
  tensors.pop_back();
}

struct Checkpoint {
  explicit Checkpoint(const std::string& fixture) {
    const auto files = must(open_model(model_fixtures + fixture));
    json = must(files->settings());
    tensors = must(files->tensors());
  }

  // `changes` are JSON members that override the fixture's; null removes one.
  Result<Model> model(const std::string& changes = "") {
    Json::Object members = json.members();
    const Json more = must(read_json(*memory_source("changes", "{" + changes + "}")));
    members.insert(members.end(), more.members().begin(), more.members().end());
    return model_from_hugging_face(members, "config.json", tensors, warnings);
  }

  Json json;
  std::vector<StoredTensor> tensors;
  Findings warnings;
};

TEST(Config, GivesTheShape) {
  Checkpoint checkpoint("llama-odd-f16");
  const Model model = must(checkpoint.model(R"("hidden_size": 40.0)"));
  const Hyperparameters& config = model.keys;
  EXPECT_EQ((std::vector{config.d_model, config.d_ffn, config.layers, config.heads, config.kv_heads,
                         config.head_size, config.vocabulary, config.context}),
            (std::vector<uint64_t>{40, 72, 2, 4, 2, 24, 203, 1024}));
  EXPECT_EQ(config.norm_epsilon, 1e-5F);
  EXPECT_EQ(model.tensors.size(), checkpoint.tensors.size());
  EXPECT_TRUE(checkpoint.warnings.empty());
}

TEST(Config, AbsentKeysTakeTheDefaultsOfTransformers) {
  const Hyperparameters config =
      must(Checkpoint("llama3-bf16").model(R"("head_dim": null, "hidden_act": null,
      "rms_norm_eps": null, "rope_parameters": null)"))
          .keys;
  EXPECT_EQ(config.head_size, 32U);
  EXPECT_EQ(config.norm_epsilon, 1e-6F);
  EXPECT_EQ(config.rope.base, 10000);
  EXPECT_TRUE(config.rope.divisors.empty());
}

TEST(Config, OldAndNewRopeSpellingsAgree) {
  Checkpoint checkpoint("llama3-bf16");
  const Rope rope = must(checkpoint.model()).config.rope;
  ASSERT_EQ(rope.divisors.size(), 16U);
  for (size_t pair = 0; pair < 16; ++pair) {
    const double wavelength = 2 * std::numbers::pi * std::pow(50000, pair / 16.0);
    const double smooth = std::clamp((64 / wavelength - 1) / (4 - 1), 0.0, 1.0);
    EXPECT_NEAR(1 / rope.divisors[pair], (1 - smooth) / 8 + smooth, 1e-6) << pair;
  }
  for (const std::string type_key : {"rope_type", "type"}) {
    const Model old = must(checkpoint.model(
        R"("rope_parameters": null, "rope_theta": 50000, "rope_scaling": {"factor": 8,
           "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64,")" +
        type_key + R"(": "llama3"})"));
    EXPECT_EQ(old.config.rope.base, rope.base);
    EXPECT_EQ(old.config.rope.divisors, rope.divisors);
  }
}

struct Refusal {
  Code code;
  const char* fact;
  const char* value;  // As JSON.

  void expect(const Result<Model>& model) const {
    EXPECT_EQ(to_json_text(must_fail(model, code).evidence[fact]), value);
  }
};

TEST(Config, FaultsAreNamed) {
  using enum Code;
  const std::pair<const char*, Refusal> cases[] = {
      {R"("model_type": "mamba")", {unknown_architecture, "architecture", R"("mamba")"}},
      {R"("model_type": null)", {bad_metadata, "key", R"("model_type")"}},
      {R"("hidden_size": null)", {bad_metadata, "key", R"("hidden_size")"}},
      {R"("vocab_size": null)", {bad_metadata, "key", R"("vocab_size")"}},
      {R"("hidden_size": "96")", {bad_metadata, "value", R"("96")"}},
      {R"("hidden_size": 96.5)", {bad_metadata, "value", "96.5"}},
      {R"("num_attention_heads": 0)", {bad_metadata, "value", "0"}},
      {R"("num_hidden_layers": -1)", {bad_metadata, "value", "-1"}},
      {R"("num_hidden_layers": 1e30)", {limit_exceeded, "key", R"("num_hidden_layers")"}},
      {R"("num_key_value_heads": 2)", {bad_metadata, "kv_heads", "2"}},
      {R"("head_dim": 31)", {bad_metadata, "head_size", "31"}},
      {R"("head_dim": null, "num_attention_heads": 97)", {bad_metadata, "head_size", "0"}},
      {R"("head_dim": 4194304)", {limit_exceeded, "head_size", "4194304"}},
      {R"("rms_norm_eps": NaN)", {bad_metadata, "key", R"("rms_norm_eps")"}},
      {R"("rope_theta": 0)", {bad_metadata, "key", R"("rope_theta")"}},
      {R"("rope_parameters": 8)", {bad_metadata, "key", R"("rope_parameters")"}},
      {R"("rope_scaling": "llama3")", {bad_metadata, "key", R"("rope_scaling")"}},
      {R"("rope_scaling": {"type": "llama3"})", {bad_metadata, "key", R"("rope_scaling.factor")"}},
      {R"("rope_scaling": {"type": "spiral"})", {unsupported_feature, "value", R"("spiral")"}},
      {R"("hidden_act": "mish")", {unsupported_feature, "value", R"("mish")"}},
      {R"("vocab_size": 204)", {shape_mismatch, "expected_shape", "[96,204]"}},
      {R"("num_key_value_heads": null)", {shape_mismatch, "shape", "[96,32]"}},
      {R"("num_hidden_layers": 3)",
       {missing_tensor, "tensor", R"("model.layers.2.input_layernorm.weight")"}},
      {R"("tie_word_embeddings": false)", {missing_tensor, "tensor", R"("lm_head.weight")"}},
  };
  Checkpoint checkpoint("llama3-bf16");
  for (const auto& [changes, refusal] : cases) {
    SCOPED_TRACE(changes);
    refusal.expect(checkpoint.model(changes));
  }
}

TEST(Config, ATiedMatrixMayHaveEitherNameOrBoth) {
  Checkpoint tied("llama3-bf16");
  const auto expect_tied = [&] {
    EXPECT_EQ(must(tied.model()).find({.role = Role::output}), nullptr);
    EXPECT_TRUE(tied.warnings.empty());
  };
  expect_tied();
  tied.tensors.push_back(named(tied.tensors, "model.embed_tokens.weight"));
  tied.tensors.back().name = "lm_head.weight";
  expect_tied();
  drop(tied.tensors, "model.embed_tokens.weight");
  expect_tied();

  const Model differing = must(Checkpoint("llama-odd-f16").model(R"("tie_word_embeddings": true)"));
  EXPECT_NE(differing.find({.role = Role::output}), nullptr);
}

TEST(Config, AnUnusedTensorIsReportedByItsStoredName) {
  Checkpoint checkpoint("llama3-bf16");
  for (StoredTensor& tensor : checkpoint.tensors) tensor.name.erase(0, std::size("model.") - 1);
  for (const char* name : {"layers.0.self_attn.rotary_emb.inv_freq", "score.weight"}) {
    checkpoint.tensors.push_back(checkpoint.tensors[0]);
    checkpoint.tensors.back().name = name;
  }
  must(checkpoint.model());
  ASSERT_EQ(checkpoint.warnings.size(), 1U);
  const Json facts = must_fail(Status(checkpoint.warnings[0]), Code::unused_tensor).evidence;
  EXPECT_EQ(facts["tensor"].text(), "score.weight");
  EXPECT_EQ(facts["count"].count(), 1U);
}

class GgufKeys : public testing::Test {
 protected:
  Result<Model> model() { return model_from_gguf(file, warnings); }

  GgufFile file = must(read_gguf(must(open_file(model_fixtures + "llama3-f16.gguf"))));
  Findings warnings;
};

TEST_F(GgufKeys, MayGiveTheSameValueForEachLayer) {
  const Hyperparameters config = must(model()).keys;
  const std::vector<int32_t> each(config.layers, static_cast<int32_t>(config.d_ffn));
  file.metadata.set("llama.feed_forward_length", Value::array_of(each));
  EXPECT_EQ(must(model()).keys.d_ffn, config.d_ffn);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(GgufKeys, FaultsAreNamed) {
  using enum Code;
  struct Change {
    const char* key;
    std::optional<Value> value;
    Refusal refusal;
  };
  const Change changes[] = {
      {"general.architecture",
       Value::of("mamba"),
       {unknown_architecture, "architecture", R"("mamba")"}},
      {"general.architecture", {}, {bad_metadata, "key", R"("general.architecture")"}},
      {"llama.block_count", {}, {bad_metadata, "key", R"("llama.block_count")"}},
      {"llama.attention.layer_norm_rms_epsilon", {}, {bad_metadata, "value", "null"}},
      {"llama.block_count", Value::of(true), {bad_metadata, "value", "true"}},
      {"llama.block_count", Value::of(UINT32_MAX), {limit_exceeded, "value", "4294967295"}},
      {"llama.attention.head_count_kv", Value::of(0U), {bad_metadata, "value", "0"}},
      {"llama.attention.causal", Value::of(false), {unsupported_feature, "value", "false"}},
      {"llama.rope.freq_base", Value::of(NAN), {bad_metadata, "key", R"("llama.rope.freq_base")"}},
      {"llama.feed_forward_length",
       Value::of(7U),
       {shape_mismatch, "tensor", R"("blk.0.ffn_gate.weight")"}},
      {"tokenizer.ggml.tokens",
       Value::array_of(std::vector<std::string>{"a", "b"}),
       {shape_mismatch, "tensor", R"("token_embd.weight")"}},
  };
  const Metadata sound = file.metadata;
  for (const auto& [key, value, refusal] : changes) {
    SCOPED_TRACE(key);
    file.metadata = {};
    for (const auto& entry : sound.entries()) {
      if (entry.key != key) file.metadata.set(entry.key, entry.value);
    }
    if (value) file.metadata.set(key, *value);
    refusal.expect(model());
  }
}

TEST_F(GgufKeys, FaultyTensorsAreNamed) {
  // Each fault is met before the ones planted earlier.
  drop(file.tensors, "output_norm.weight");
  Refusal{Code::missing_tensor, "tensor", R"("output_norm.weight")"}.expect(model());

  StoredTensor& query = named(file.tensors, "blk.0.attn_q.weight");
  query.type_name = "Q8_K";
  query.type = find_tensor_type(query.type_name);
  Refusal{Code::unsupported_tensor_type, "type", R"("Q8_K")"}.expect(model());

  StoredTensor& divisors = named(file.tensors, "rope_freqs.weight");
  divisors.source = memory_source("zeros", std::string(divisors.bytes.end, '\0'));
  Refusal{Code::bad_metadata, "tensor", R"("rope_freqs.weight")"}.expect(model());
}

TEST(OpenModel, AFileOfAFolderStandsForIt) {
  for (const char* name : {"", "config.json", "model-00002-of-00003.safetensors"}) {
    const auto files = must(open_model(model_fixtures + "llama3-bf16/" + name));
    EXPECT_EQ(must(files->tensors()).size(), 2U + 2 * 9) << name;
  }
}

TEST(OpenModel, AFolderStandsForItsOnlyModel) {
  const ScratchFolder folder;
  must_fail(open_model(folder.path()), Code::not_a_model);
  const std::string bytes = file_bytes(model_fixtures + "llama-f32.gguf");
  const std::string path = folder.write("a.gguf", bytes);
  folder.write("._a.gguf", "a twin from macOS");
  EXPECT_EQ(must(open_model(folder.path()))->name(), path);
  folder.write("b.gguf", bytes);
  const Finding finding = must_fail(open_model(folder.path()), Code::ambiguous_model);
  EXPECT_EQ(to_json_text(finding.evidence["files"]), R"(["a.gguf","b.gguf"])");
}

}  // namespace
}  // namespace plumb
