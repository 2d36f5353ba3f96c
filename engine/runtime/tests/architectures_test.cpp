// The goldens show that each architecture computes the right thing. These show that no way of
// storing or placing it changes a bit.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/json_text.h"
#include "conformance/same_bits.h"
#include "conformance/test_support/scratch.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

std::vector<std::string> suite_models() {
  const Json suite = must(read_json(*must(open_embedded("suite.json"))));
  std::vector<std::string> names;
  for (const auto& [name, entry] : suite["models"].members()) {
    names.emplace_back(entry["model"].text()->substr(std::string_view("models/").size()));
  }
  return names;
}

std::vector<TokenId> counting_ids() {
  std::vector<TokenId> ids(60);
  std::iota(ids.begin(), ids.end(), 3);
  return ids;
}

uint64_t exact_hash(const Model& model, uint64_t context = 60) {
  const auto engine =
      must(Subject{model}.start({.context = context, .precision = Precision::exact}, context));
  return must(logits_hash(
      *engine, std::span<const TokenId>(counting_ids()).first(std::min<uint64_t>(context, 60))));
}

// The model's own tensors, under the names and in the groups of another writer.
std::vector<StoredTensor> repacked(const Model& model, Dialect dialect,
                                   const std::vector<Fusion>& fusions,
                                   const std::string& prefix = "") {
  Fusions used;
  for (const Fusion& fusion : fusions) used.push_back(&fusion);
  std::vector<StoredTensor> stored;
  for (const FusedTensor& fused : fused_tensors(model.stored_specs(), dialect, used)) {
    const Tensor* first = model.find(fused.specs[0].key);
    if (first == nullptr) continue;
    std::string bytes;
    for (const TensorSpec& spec : fused.specs) bytes.append(model.find(spec.key)->bytes(), '\0');
    const std::vector<FusedTensor::Place> places = fused.places(dialect);
    for (size_t i = 0; i < places.size(); ++i) {
      const Tensor& tensor = *model.find(fused.specs[i].key);
      for (const auto& [rows, place] : stored_runs(places[i].order, {0, tensor.rows})) {
        const uint64_t at = (places[i].first_row + place) * tensor.row_bytes();
        must(tensor.read_rows(rows, std::as_writable_bytes(std::span(bytes).subspan(at))));
      }
    }
    stored.push_back({prefix + fused.name,
                      std::string(first->type->name),
                      first->type,
                      fused.sizes(dialect),
                      memory_source("repacked", bytes),
                      {0, bytes.size()}});
  }
  return stored;
}

Json config_of(const std::string& name) {
  return must(must(open_embedded_model("models/" + name))->settings());
}

TEST(Architectures, EachHasAGoldenFromBothFormats) {
  std::set<std::pair<std::string_view, bool>> covered;
  std::set<std::string_view> types;
  for (const std::string& name : suite_models()) {
    const Model model = embedded_model(name);
    covered.emplace(model.architecture->name, name.ends_with(".gguf"));
    for (const auto& [key, tensor] : model.tensors) types.insert(tensor.type->name);
  }
  EXPECT_EQ(covered.size(), 2 * architectures().size());
  for (const TensorType& type : tensor_types())
    EXPECT_EQ(types.contains(type.name), type.runnable()) << type.name;
}

TEST(Architectures, AGgufCopyGivesTheSameBits) {
  const ScratchFolder folder;
  for (const std::string& name : suite_models()) {
    const Model model = embedded_model(name);
    Findings warnings;
    const Conversion conversion{.type = &tensor_type(TypeId::f32),
                                .path = folder.path("copy.gguf")};
    must(convert_to_gguf(model, must(describe_for_gguf(model, nullptr, warnings)), conversion,
                         ignore_progress, warnings));
    EXPECT_EQ(exact_hash(must(must(open_model(conversion.path))->model(warnings))),
              exact_hash(model))
        << name;
    EXPECT_TRUE(warnings.empty()) << name;
  }
}

TEST(Architectures, TheSameBitsHoldWithAQuantizedCache) {
  for (const std::string& name : suite_models()) {
    if (name.starts_with("type-")) continue;
    const auto subject = std::make_shared<Subject>(
        Subject{embedded_model(name), counting_ids(), {.cache_type = CacheType::q8_0}});
    Findings findings;
    for (const Case& each : same_bits_cases("", subject, {})) {
      EXPECT_NE(must(run_case(each, findings)).verdict, Verdict::fail) << name << " " << each.name;
    }
  }
}

TEST(Architectures, GgufMatricesMayBeJoinedOrApart) {
  using enum Role;
  const Dialect gguf = Dialect::gguf;
  const Fusion qkv{gguf, "attn_qkv.weight", {query, attention_gate, key, value}};
  const std::vector<Role> projections = {delta_query, delta_key, delta_value, delta_gate};
  const std::pair<const char*, std::vector<Fusion>> variants[] = {
      {"mixtral-q8_0.gguf", {}},  // As in the first Mixtral files.
      {"qwen3moe-q4_0.gguf",
       {{gguf, "ffn_gate_up_exps.weight", {expert_gate, expert_up}},
        {gguf, "ffn_down_exps.weight", {expert_down}}}},
      {"qwen2-f16.gguf", {qkv}},
      {"llama3-f16.gguf", {qkv}},
      {"phi3-q8_0.gguf", {}},
      {"qwen35-f16.gguf", {}},
      {"qwen35-q8_0.gguf", {qkv, {gguf, "attn_qkv_gate.weight", projections}}},
      {"qwen3next-f16.gguf",
       {{gguf, "ssm_in.weight", projections, false, true},
        {gguf, "ssm_ba.weight", {delta_beta, delta_alpha}, false, true}}}};
  for (const auto& [name, fusions] : variants) {
    const Model usual = embedded_model(name);
    GgufFile file = must(read_gguf(must(open_embedded(std::string("models/") + name))));
    std::erase_if(file.tensors, [](const StoredTensor& t) { return !t.name.starts_with("rope_"); });
    std::ranges::move(repacked(usual, gguf, fusions), std::back_inserter(file.tensors));
    Findings warnings;
    EXPECT_EQ(exact_hash(must(model_from_gguf(file, warnings))), exact_hash(usual)) << name;
    EXPECT_TRUE(warnings.empty()) << name;
  }
}

TEST(Architectures, HuggingFaceExpertsMayBeStacked) {
  for (const char* name : {"mixtral-bf16", "qwen3moe-bf16"}) {
    const Model usual = embedded_model(name);
    const auto stacked = repacked(
        usual, Dialect::hugging_face,
        {{Dialect::hugging_face, "mlp.experts.gate_up_proj", {Role::expert_gate, Role::expert_up}},
         {Dialect::hugging_face, "mlp.experts.down_proj", {Role::expert_down}}});
    ASSERT_EQ(
        std::ranges::count(stacked, "model.layers.1.mlp.experts.gate_up_proj", &StoredTensor::name),
        1);
    Findings warnings;
    EXPECT_EQ(exact_hash(
                  must(model_from_hugging_face(config_of(name), "config.json", stacked, warnings))),
              exact_hash(usual))
        << name;
  }
}

// As Google publishes those of 4B and more: old spellings, defaults left out, and a vision tower.
TEST(Architectures, GemmaMayComeWithItsVisionTower) {
  const Json config =
      must(parse_json(R"({"model_type": "gemma3", "vision_config": {}, "text_config": {
      "model_type": "gemma3_text", "hidden_size": 32, "intermediate_size": 96, "head_dim": 16,
      "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 3, "vocab_size": 67,
      "rms_norm_eps": 1e-5, "query_pre_attn_scalar": 9, "final_logit_softcapping": 3.0,
      "sliding_window": 19, "sliding_window_pattern": 2,
      "rope_scaling": {"rope_type": "linear", "factor": 8.0}}})",
                      "config.json"));
  std::vector<StoredTensor> tensors =
      must(must(open_embedded_model("models/gemma3-bf16"))->tensors());
  for (StoredTensor& tensor : tensors) tensor.name = "language_model." + tensor.name;
  tensors.push_back(tensors[0]);
  tensors.back().name = "vision_tower.vision_model.post_layernorm.weight";
  Findings warnings;
  EXPECT_EQ(exact_hash(must(model_from_hugging_face(config, "config.json", tensors, warnings))),
            exact_hash(embedded_model("gemma3-bf16")));
  EXPECT_TRUE(warnings.empty());
}

TEST(Architectures, KeysThatTransformersIgnoresForATypeAreIgnored) {
  Json::Object config = config_of("llama-odd-f16").members();
  config.insert(config.end(),
                {{"sliding_window", 4}, {"num_local_experts", 8}, {"final_logit_softcapping", 1}});
  const auto tensors = must(must(open_embedded_model("models/llama-odd-f16"))->tensors());
  Findings warnings;
  EXPECT_EQ(exact_hash(must(model_from_hugging_face(config, "config.json", tensors, warnings))),
            exact_hash(embedded_model("llama-odd-f16")));
}

TEST(Architectures, PhisLongFactorsFollowTheContextAndNotTheInput) {
  const Model model = embedded_model("phi3-bf16");  // Its original context is 128.
  EXPECT_EQ(exact_hash(model, 128), exact_hash(model, 60));
  EXPECT_NE(exact_hash(model, 129), exact_hash(model, 60));
}

}  // namespace
}  // namespace plumb
