// The spellings of the Qwen3.5 family's files, and keys that disagree with their tensors.
#include "model/tests/changed_models.h"

namespace plumb {
namespace {

class Qwen35Files : public ChangedModels {
 protected:
  Qwen35Files() {
    for (const std::string name : {"qwen35-f16.gguf", "qwen35moe-q8_0.gguf", "qwen3next-f16.gguf"})
      copy_fixture(PLUMB_FIXTURES "/models/" + name, name);
  }

  std::string hash_of(const std::string& model) const {
    const Json result = succeed("logits --tokens 5,9,33,7,1,60 --out out.npy " + model);
    EXPECT_EQ(text_of(result["findings"]), "[]");
    return text_of(result["logits_hash"]);
  }

  void expect_blame(const std::string& model, const std::string& key, const Json& right) const {
    const Json report = check(model);
    const Json finding = report["findings"].items().at(0);
    EXPECT_EQ(words(codes(report, "error")).size(), 1U) << text_of(report["findings"]);
    EXPECT_EQ(text_of(finding["evidence"]["key"]), key) << text_of(finding);
    EXPECT_EQ(text_of(finding["evidence"]["implied_value"]), text_of(right)) << text_of(finding);
  }

  static Value list_of(const std::vector<int32_t>& items) {
    return {ValueType::i32, true,
            std::string(reinterpret_cast<const char*>(items.data()), 4 * items.size())};
  }
};

TEST_F(Qwen35Files, AWrongGgufKeyIsNamedWithTheValueThatFits) {
  const std::pair<const char*, const char*> files[] = {{"qwen35-f16.gguf", "qwen35."},
                                                       {"qwen35moe-q8_0.gguf", "qwen35moe."},
                                                       {"qwen3next-f16.gguf", "qwen3next."}};
  for (const auto& [name, prefix] : files) {
    const Metadata sound = gguf(name).metadata;
    for (const char* own :
         {"ssm.group_count", "ssm.time_step_rank", "ssm.state_size", "ssm.inner_size",
          "ssm.conv_kernel", "attention.head_count", "attention.head_count_kv", "embedding_length",
          "expert_count", "expert_feed_forward_length", "expert_shared_feed_forward_length"}) {
      const std::string key = std::string(prefix) + own;
      if (sound.find(key) == nullptr) continue;
      const auto right = static_cast<uint32_t>(sound.find(key)->integer().value());
      for (const uint32_t wrong : {right + 1, 2 * right}) {
        SCOPED_TRACE(key + " = " + std::to_string(wrong));
        change_keys(name, {{key, Value::of(wrong)}});
        expect_blame("changed.gguf", key, right);
      }
    }
  }
}

TEST_F(Qwen35Files, AWrongConfigKeyIsNamedWithTheValueThatFits) {
  const std::tuple<const char*, int, int> cases[] = {
      {"linear_num_key_heads", 3, 2},   {"linear_num_value_heads", 4, 6},
      {"linear_key_head_dim", 32, 16},  {"linear_value_head_dim", 8, 16},
      {"linear_conv_kernel_dim", 3, 4}, {"head_dim", 256, 16},
      {"intermediate_size", 16, 64},    {"shared_expert_intermediate_size", 16, 24}};
  for (const auto& [key, wrong, right] : cases) {
    change_config("qwen3next-bf16", Json::Object{{key, wrong}});
    expect_blame("changed", key, right);
  }
}

TEST_F(Qwen35Files, TheTensorsShowWhichLayersAreRecurrentOrOnlyPredict) {
  change_keys("qwen35moe-q8_0.gguf", {{"qwen35moe.full_attention_interval", Value::of(2U)}});
  expect_blame("changed.gguf", "qwen35moe.full_attention_interval", 4);
  change_config("qwen3next-bf16",
                json_of(R"({"layer_types": null, "full_attention_interval": 3})"));
  expect_blame("changed", "full_attention_interval", 4);
  change_keys("qwen35-f16.gguf", {{"qwen35.attention.recurrent_layers", Value::of(true)}});
  expect_blame("changed.gguf", "qwen35.attention.recurrent_layers",
               json_of("[true,false,true,true]"));

  change_keys("qwen35-f16.gguf", {{"qwen35.nextn_predict_layers", Value::of(0U)}});
  expect_blame("changed.gguf", "qwen35.nextn_predict_layers", 1);
  // This would silently skip a real layer.
  change_keys("qwen35moe-q8_0.gguf", {{"qwen35moe.nextn_predict_layers", Value::of(1U)}});
  expect_blame("changed.gguf", "qwen35moe.nextn_predict_layers", 0);
  for (const uint32_t wrong : {3, 4, 7}) {
    SCOPED_TRACE(wrong);
    change_keys("qwen35-f16.gguf", {{"qwen35.block_count", Value::of(wrong)}});
    expect_blame("changed.gguf", "qwen35.block_count", 5);
  }
}

TEST_F(Qwen35Files, OllamasSpellingGivesTheSameBitsAndIsCopiedInTheUsualOne) {
  GgufFile file = gguf("qwen35moe-q8_0.gguf");
  folder.write("usual.gguf", joined(spell_gguf(file)));
  file.metadata.erase_if([](const auto& entry) { return entry.key.ends_with("_interval"); });
  file.metadata.set("qwen35moe.attention.head_count_kv", list_of({0, 0, 0, 2}));
  file.metadata.set("qwen35moe.rope.dimension_sections", list_of({2, 1, 1}));
  file.metadata.set("qwen35moe.feed_forward_length", Value::of(0U));
  file.metadata.set("qwen35moe.ssm.v_head_reordered", Value::of(true));
  for (StoredTensor& tensor : file.tensors) {
    if (tensor.name.ends_with("ssm_dt.bias")) tensor.name.resize(tensor.name.size() - 5);
  }
  for (const char* name : {"v.post_ln.weight", "mtp.norm.weight"})
    file.tensors.emplace_back(StoredTensor(tensor_in(file, "output_norm.weight"))).name = name;
  folder.write("ollama.gguf", joined(spell_gguf(file)));
  EXPECT_EQ(hash_of("ollama.gguf"), hash_of("usual.gguf"));

  EXPECT_EQ(codes(succeed("convert ollama.gguf --type q8_0 --out copy.gguf"), "warning"),
            "unused-tensor unused-tensor");
  EXPECT_EQ(hash_of("copy.gguf"), hash_of("usual.gguf"));
  const Json keys = succeed("inspect copy.gguf")["metadata"];
  EXPECT_EQ(text_of(keys["qwen35moe.attention.head_count_kv"]), "2");
  EXPECT_EQ(keys["qwen35moe.rope.dimension_sections"].items().size(), 4U);
}

TEST_F(Qwen35Files, ACopyWithoutThePredictionLayerNoLongerCountsIt) {
  const std::string original = PLUMB_FIXTURES "/models/qwen35-f16.gguf";
  EXPECT_EQ(codes(succeed("convert " + original + " --type f16 --out copy.gguf"), "warning"),
            "unused-tensor");
  EXPECT_EQ(hash_of("copy.gguf"), hash_of(original));
  const Json keys = succeed("inspect copy.gguf")["metadata"];
  EXPECT_EQ(keys["qwen35.block_count"].count(), 4U);
  EXPECT_TRUE(keys["qwen35.nextn_predict_layers"].is_null());
}

TEST_F(Qwen35Files, AMissingTensorIsNamed) {
  for (const char* name : {"blk.1.ssm_a", "blk.0.attn_qkv.weight", "blk.2.ssm_conv1d.weight",
                           "blk.3.attn_output.weight", "blk.0.ffn_gate_inp_shexp.weight"}) {
    GgufFile file = gguf("qwen35moe-q8_0.gguf");
    std::erase_if(file.tensors, [&](const StoredTensor& tensor) { return tensor.name == name; });
    folder.write("changed.gguf", joined(spell_gguf(file)));
    const Json report = check("changed.gguf");
    EXPECT_EQ(codes(report, "error"), "missing-tensor");
    expect_evidence(finding_in(report, "missing-tensor"), std::string("count=1 tensor=") + name);
  }
}

}  // namespace
}  // namespace plumb
