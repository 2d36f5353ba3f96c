// Each family's files, with one tensor or one size wrong.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "formats/key_patterns.h"
#include "load/open_model.h"
#include "model/stored_views.h"
#include "platform/file.h"

namespace plumb {
namespace {

// A fixture's keys and tensors, which a test may change before they are read.
struct Fixture {
  explicit Fixture(const std::string& name) {
    const std::string path = PLUMB_FIXTURES "/models/" + name;
    if (name.ends_with(".gguf")) {
      file = must(read_gguf(must(open_file(path))));
      return;
    }
    const auto files = must(open_model(path));
    config = must(files->settings());
    file.tensors = must(files->tensors());
  }

  // The errors, as JSON.
  std::string errors() const {
    Findings found;
    const Result<Model> model =
        config.is_null() ? model_from_gguf(file, found)
                         : model_from_hugging_face(config, "config.json", file.tensors, found);
    if (model.ok()) return "";
    found.push_back(model.finding());
    std::string text;
    for (const Finding& each : found) text += each.message + to_json_text(each.evidence);
    return text;
  }

  GgufFile file;
  Json config;
};

// Calls `visit` with a copy of a fixture, and its last tensor of each kind that a pass reads.
template <class Visit>
void for_each_kind_of_tensor(const Visit& visit) {
  size_t visited = 0;
  for (const std::string& name : list_directory(PLUMB_FIXTURES "/models")) {
    if (name.starts_with("type-")) continue;
    const Fixture sound(name);
    Findings warnings;
    const Model model = must(must(open_model(PLUMB_FIXTURES "/models/" + name))->model(warnings));
    std::set<std::string> used;
    for (const auto& [key, tensor] : model.tensors) used.insert(tensor.name);
    std::set<std::string> kinds;
    for (size_t i = sound.file.tensors.size(); i-- > 0;) {
      std::string kind = sound.file.tensors[i].name;
      if (!used.contains(kind)) continue;
      SCOPED_TRACE(name + " " + kind);
      std::erase_if(kind, [](char c) { return c >= '0' && c <= '9'; });
      if (!kinds.insert(kind).second) continue;
      Fixture copy = sound;
      visit(copy, i);
      ++visited;
    }
  }
  EXPECT_GT(visited, 900U);
}

// A finding names a tensor without the prefix of a multimodal checkpoint.
std::string within_the_model(const std::string& name) {
  return name.substr(
      std::min(name.size(), name.find("layers.") != name.npos ? name.find("layers.") : 0));
}

// A quantized checkpoint has several tensors for a matrix, which must agree with each other.
std::string name_of_matrix(const Fixture& fixture, size_t index) {
  const std::string& name = fixture.file.tensors[index].name;
  const size_t suffix = name.rfind(".weight");
  return fixture.config["quantization_config"].is_null() || suffix == name.npos
             ? name
             : name.substr(0, suffix + 1);
}

TEST(Families, AMissingTensorIsNamed) {
  for_each_kind_of_tensor([](Fixture& copy, size_t index) {
    const std::string name = name_of_matrix(copy, index);
    copy.file.tensors.erase(copy.file.tensors.begin() + index);
    const std::string errors = copy.errors();
    // Without the first, a GGUF model is tied. Any matrix of one may have a bias or not.
    if (errors.empty() && matches_any("output.weight *.bias", name)) return;
    const std::string shown = name.find("layers.") == name.npos && !name.starts_with("blk.")
                                  ? "lacks the tensor"
                                  : within_the_model(name);
    EXPECT_NE(errors.find(shown), errors.npos) << errors;
  });
}

TEST(Families, AMisshapenTensorIsNamed) {
  for_each_kind_of_tensor([](Fixture& copy, size_t index) {
    copy.file.tensors[index].sizes.back() += 1;
    const std::string errors = copy.errors();
    EXPECT_NE(errors.find(name_of_matrix(copy, index)), errors.npos) << errors;
  });
}

TEST(Families, AWrongSizeIsNamedAsTheConfigSpellsItWithTheValueThatFits) {
  const std::pair<const char*, std::vector<const char*>> keys[] = {
      {"deepseek2-v2-bf16",
       {"kv_lora_rank", "q_lora_rank", "n_routed_experts", "n_shared_experts"}},
      {"gemma4-e-bf16", {"head_dim", "hidden_size_per_layer_input"}},
      {"granitehybrid-bf16", {"mamba_d_conv", "shared_intermediate_size"}},
      {"lfm2moe-bf16", {"conv_L_cache", "moe_intermediate_size"}},
      {"nemotron_h_moe-bf16", {"mamba_head_dim", "moe_shared_expert_intermediate_size"}}};
  for (const auto& [name, own] : keys) {
    for (const char* key : own) {
      Fixture copy(name);
      const bool is_wrapped = copy.config["text_config"].is_object();
      Json::Object members = (is_wrapped ? copy.config["text_config"] : copy.config).members();
      const uint64_t right = Json(members)[key].count().value();
      members.emplace_back(key, 2 * right);
      copy.config = members;
      const std::string errors = copy.errors();
      EXPECT_NE(errors.find(fmt::format("{} gives {}, and the tensor {}", key, 2 * right, right)),
                errors.npos)
          << name << ": " << errors;
    }
  }
}

TEST(Families, DeepSeek4MayCountAPredictionLayerThatItLacks) {
  Fixture copy("deepseek4-q8_0.gguf");
  copy.file.metadata.set("deepseek4.nextn_predict_layers", Value::of(1U));
  EXPECT_EQ(copy.errors(), "");
}

TEST(Families, TheShardsOfAnNgramTableMayShareOneScale) {
  Fixture copy("qwen4exp-bf16");
  Json::Object members = copy.config.members();
  members.emplace_back("quantization_config", Json::Object{{"quant_method", "fp8"}});
  copy.config = members;
  std::string table;
  for (StoredTensor& tensor : copy.file.tensors) {
    const size_t shard = tensor.name.find(".shard_");
    if (shard == std::string::npos) continue;
    table = tensor.name.substr(0, shard);
    tensor.type = &tensor_type(TypeId::f8_e4m3);
    tensor.type_name = tensor.type->name;
    tensor.bytes.end -= tensor.bytes.size() / 2;
  }
  EXPECT_NE(copy.errors(), "");
  copy.file.tensors.push_back(StoredViews::constant(table + ".weight_scale", 1, 0.5F));
  EXPECT_EQ(copy.errors(), "");
}

TEST(Families, Qwen4sAttentionLayersMayHaveTheirOlderName) {
  Fixture copy("qwen4exp-bf16");
  const bool is_wrapped = copy.config["text_config"].is_object();
  Json::Object members = (is_wrapped ? copy.config["text_config"] : copy.config).members();
  Json::Array kinds = Json(members)["layer_types"].items();
  for (Json& kind : kinds) {
    if (kind.text() != "linear_attention") kind = "qwen_sparse_attention";
  }
  members.emplace_back("layer_types", kinds);
  copy.config = members;
  EXPECT_EQ(copy.errors(), "");
}

}  // namespace
}  // namespace plumb
