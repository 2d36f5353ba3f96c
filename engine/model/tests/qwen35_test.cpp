// The spellings of the Qwen3.5 family's files, and keys that disagree with their tensors.
#include "formats/safetensors.h"
#include "model/tests/changed_models.h"
#include "platform/file.h"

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

  void erase_key(const std::string& name, const std::string& key) const {
    GgufFile file = gguf(name);
    file.metadata.erase_if([&](const auto& entry) { return entry.key == key; });
    folder.write("changed.gguf", joined(spell_gguf(file)));
  }

  // "reason reason ..." of the notes on other engines.
  std::string reasons(const std::string& model) const {
    const Json report = check(model);
    EXPECT_EQ(codes(report, "error"), "");
    std::string all;
    for (const Json& finding : report["findings"].items()) {
      if (finding["code"].text() == "refused-elsewhere")
        all += (all.empty() ? "" : " ") + text_of(finding["evidence"]["reason"]);
    }
    return all;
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
      SCOPED_TRACE(key + " is missing");
      erase_key(name, key);
      expect_blame("changed.gguf", key, right);
    }
  }
}

TEST_F(Qwen35Files, AWrongConfigKeyIsNamedWithTheValueThatFits) {
  const std::tuple<const char*, int, int> cases[] = {
      {"linear_num_key_heads", 3, 2},   {"linear_num_value_heads", 4, 6},
      {"linear_key_head_dim", 32, 16},  {"linear_value_head_dim", 8, 16},
      {"linear_conv_kernel_dim", 3, 4}, {"head_dim", 256, 16},
      {"intermediate_size", 16, 64},    {"shared_expert_intermediate_size", 16, 24},
      {"decoder_sparse_step", 2, 1},    {"num_experts", 0, 4}};
  for (const auto& [key, wrong, right] : cases) {
    change_config("qwen3next-bf16", Json::Object{{key, wrong}});
    expect_blame("changed", key, right);
  }
  change_config("qwen3next-bf16", json_of(R"({"mlp_only_layers": [2]})"));
  expect_blame("changed", "mlp_only_layers", json_of("[1]"));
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
  erase_key("qwen35-f16.gguf", "qwen35.attention.recurrent_layers");
  expect_blame("changed.gguf", "qwen35.attention.recurrent_layers",
               json_of("[true,false,true,true]"));
  change_keys("qwen35moe-q8_0.gguf",
              {{"qwen35moe.attention.head_count_kv", list_of({0, 2, 0, 2})}});
  expect_blame("changed.gguf", "qwen35moe.attention.head_count_kv", json_of("[0,0,0,2]"));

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
    file.tensors.emplace_back(tensor_in(file, "output_norm.weight")).name = name;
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

TEST_F(Qwen35Files, NotesSayWhatOtherEnginesRefuseOrIgnore) {
  EXPECT_EQ(reasons("qwen35moe-q8_0.gguf"), "");
  EXPECT_EQ(reasons("qwen3next-f16.gguf"), "");
  EXPECT_EQ(reasons("qwen35-f16.gguf"), "joined-projections layer-kinds");
  succeed("convert " PLUMB_FIXTURES "/models/qwen3next-bf16 --type f16 --out dense.gguf");
  EXPECT_EQ(reasons("dense.gguf"), "ignored-expert-weights dense-layers");

  erase_key("qwen35moe-q8_0.gguf", "qwen35moe.rope.dimension_sections");
  EXPECT_EQ(reasons("changed.gguf"), "missing-key");
  change_keys("qwen35moe-q8_0.gguf", {{"qwen35moe.ssm.v_head_reordered", Value::of(false)}});
  EXPECT_EQ(reasons("changed.gguf"), "ignored-head-order");
  EXPECT_EQ(codes(succeed("convert changed.gguf --type q8_0 --out copy.gguf"), "warning"),
            "refused-elsewhere");
  change_keys("qwen35moe-q8_0.gguf", {{"qwen35moe.ssm.conv_kernel", Value::of(4.0F)}});
  EXPECT_EQ(reasons("changed.gguf"), "key-type");
  succeed("repair changed.gguf --out repaired.gguf");
  EXPECT_EQ(reasons("repaired.gguf"), "");

  GgufFile file = gguf("qwen3next-f16.gguf");
  tensor_in(file, "blk.0.ssm_dt.bias").name = "blk.0.ssm_dt";
  folder.write("ollama.gguf", joined(spell_gguf(file)));
  EXPECT_EQ(reasons("ollama.gguf"), "ollama-dialect");
}

TEST_F(Qwen35Files, APredictionLayerInAFileOfItsOwnIsADraftHead) {
  GgufFile file = gguf("qwen35-f16.gguf");
  std::erase_if(file.tensors, [](const StoredTensor& tensor) {
    return tensor.name.starts_with("blk.") && !tensor.name.starts_with("blk.4.");
  });
  folder.write("mtp.gguf", joined(spell_gguf(file)));
  const Json alone = check("mtp.gguf");
  EXPECT_EQ(codes(alone, "error"), "");
  expect_evidence(finding_in(alone, "companion-file"), "role=draft-head");
  refusal("run mtp.gguf --tokens 1", "wrong-file-role");

  EXPECT_EQ(codes(check("qwen35-f16.gguf --draft mtp.gguf"), "error"), "");
  expect_evidence(finding_in(check("qwen35moe-q8_0.gguf --draft mtp.gguf"), "draft-mismatch"),
                  "draft_architecture=qwen35 model_architecture=qwen35moe");
  expect_evidence(finding_in(check(PLUMB_FIXTURES "/models/qwen35-q8_0.gguf --draft mtp.gguf"),
                             "draft-mismatch"),
                  "draft_width=32 model_width=64");
}

TEST_F(Qwen35Files, APositiveDecayRateStopsARun) {
  GgufFile file = gguf("qwen3next-f16.gguf");
  std::string bytes = file_bytes(folder.path("qwen3next-f16.gguf"));
  bytes.replace(tensor_in(file, "blk.1.ssm_a").bytes.begin + 8, 4, raw(1.5F));
  folder.write("changed.gguf", bytes);
  const Json report = check("changed.gguf --deep");
  EXPECT_EQ(codes(report, "error"), "bad-metadata");
  expect_evidence(finding_in(report, "bad-metadata"), "tensor=blk.1.ssm_a head=2 value=1.5");
  for (const char* line :
       {"run changed.gguf --tokens 1", "convert changed.gguf --type f16 --out copy.gguf"})
    EXPECT_EQ(text_of(refusal(line, "bad-metadata")["tensor"]), "blk.1.ssm_a");
}

TEST_F(Qwen35Files, ANanIsFoundInTensorsThatAreChangedAsTheyLoad) {
  const std::string shard = "changed/model-00001-of-00002.safetensors";
  for (const std::string part : {"A_log", "out_proj.weight", "conv1d.weight"}) {
    change_config("qwen35moe-bf16", Json::Object{});
    const std::string name = "model.layers.0.linear_attn." + part;
    const SafetensorsFile file = must(examine_safetensors(must(open_file(folder.path(shard)))));
    const auto tensor = std::ranges::find(file.tensors, name, &StoredTensor::name);
    ASSERT_NE(tensor, file.tensors.end()) << name;
    folder.write(shard, file_bytes(folder.path(shard)).replace(tensor->bytes.begin, 4, 4, '\xFF'));
    expect_evidence(finding_in(check("changed --deep"), "non-finite-weights"), "tensor=" + name);
    EXPECT_EQ(text_of(refusal("run changed --tokens 1", "non-finite-weights")["tensor"]), name);
  }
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
