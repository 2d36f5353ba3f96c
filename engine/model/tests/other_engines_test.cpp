// The newer families as ollama stores them, and what llama.cpp makes of their files.
#include "diagnose/tests/checking.h"
#include "formats/key_patterns.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/file.h"

namespace plumb {
namespace {

class OtherEngines : public CheckTest {
 protected:
  void start_from(const std::string& name) {
    file = must(read_gguf(must(open_file(PLUMB_FIXTURES "/models/" + name))));
  }

  // As `convert` writes it.
  void start_from_folder(const std::string& name) {
    succeed("convert " PLUMB_FIXTURES "/models/" + name + " --type f32 --out usual.gguf");
    file = gguf("usual.gguf");
  }

  void erase(std::string_view patterns) {
    file.metadata.erase_if([&](const auto& entry) { return matches_any(patterns, entry.key); });
  }

  void replace_in_names(const std::string& text, const std::string& by) {
    const auto replaced = [&](std::string name) {
      const size_t at = name.find(text);
      return at == std::string::npos ? name : name.replace(at, text.size(), by);
    };
    for (StoredTensor& tensor : file.tensors) tensor.name = replaced(tensor.name);
    Metadata keys;
    for (const auto& [key, value] : file.metadata.entries()) keys.set(replaced(key), value);
    file.metadata = keys;
  }

  void rename_architecture(const std::string& name, const std::string& by) {
    replace_in_names(name + ".", by + ".");
    file.metadata.set("general.architecture", Value::of(by));
  }

  void add_tensor(const std::string& name) {
    file.tensors.push_back(file.tensors.front());
    file.tensors.back().name = name;
  }

  // Of `file`, which has to be sound.
  std::string reasons() const {
    const auto files = must(open_gguf_files(memory_source("changed", joined(spell_gguf(file)))));
    std::string all;
    for (const Finding& finding : examine(*files, false).findings) {
      EXPECT_EQ(finding.severity, Severity::note) << finding.message;
      if (finding.code == Code::refused_elsewhere &&
          finding.evidence["reason"].text() != "new-type")
        all += (all.empty() ? "" : " ") + text_of(finding.evidence["reason"]);
    }
    return all;
  }

  std::string hash() const {
    folder.write("changed.gguf", joined(spell_gguf(file)));
    return text_of(succeed(
        "logits changed.gguf --precision exact --tokens 1,5,9,2,7 --out out.npy")["logits_hash"]);
  }

  // After `change`, the file computes the same, and so does its copy, which is a standard one.
  void expect_translated(const std::function<void()>& change,
                         const std::string& usual_reasons = "") {
    const std::string usual = hash();
    const Value architecture = *file.metadata.find("general.architecture");
    change();
    EXPECT_EQ(reasons(), "ollama-dialect" + (usual_reasons.empty() ? "" : " " + usual_reasons));
    EXPECT_EQ(hash(), usual);
    succeed("convert changed.gguf --type f32 --out copy.gguf");
    file = gguf("copy.gguf");
    EXPECT_EQ(file.metadata.find("general.architecture")->text(), architecture.text());
    EXPECT_EQ(reasons(), usual_reasons);
    EXPECT_EQ(hash(), usual);
  }

  GgufFile file;
};

TEST_F(OtherEngines, OllamasGptOss) {
  start_from("gpt-oss-q8_0.gguf");
  expect_translated(
      [&] {
        erase("*.rope.scaling.type *.yarn_truncate *.expert_feed_forward_length");
        rename_architecture("gpt-oss", "gptoss");
        replace_in_names("attn_output", "attn_out");
        replace_in_names("attn_sinks.weight", "attn_sinks");
        replace_in_names("post_attention_norm", "ffn_norm");
      },
      "yarn-rounding");
}

TEST_F(OtherEngines, OllamasGptOssWithGateAndUpInterleaved) {
  start_from("gpt-oss-q8_0.gguf");
  const auto interleave = [&] {
    for (StoredTensor& gate : file.tensors) {
      const size_t at = gate.name.find("gate_exps");
      if (at == std::string::npos) continue;
      const StoredTensor& up = tensor_in(file, std::string(gate.name).replace(at, 4, "up"));
      uint64_t& rows = gate.sizes[gate.sizes.size() - 2];
      const auto row_bytes = static_cast<size_t>(gate.bytes.size() / rows / gate.sizes.back());
      std::string bytes;
      std::string row(row_bytes, '\0');
      for (uint64_t offset = 0; offset < gate.bytes.size(); offset += row_bytes) {
        for (const StoredTensor* part : {&std::as_const(gate), &up}) {
          must(part->source->read_at(part->bytes.begin + offset,
                                     std::as_writable_bytes(std::span(row))));
          bytes += row;
        }
      }
      rows *= 2;
      gate.name.replace(at, 4, "gate_up");
      gate.bytes = {0, bytes.size()};
      gate.source = memory_source(gate.name, bytes);
    }
    std::erase_if(file.tensors,
                  [](const auto& each) { return contains(each.name, "ffn_up_exps"); });
  };
  expect_translated(interleave, "yarn-rounding");
}

TEST_F(OtherEngines, OllamasGlm4MoeLite) {
  start_from_folder("deepseek2-glm-bf16");
  expect_translated([&] {
    for (const std::string key :
         {"deepseek2.attention.key_length", "deepseek2.attention.value_length"}) {
      const Value of_the_cache = *file.metadata.find(key);
      file.metadata.set(key, *file.metadata.find(key + "_mla"));
      file.metadata.set(key + "_mla", of_the_cache);
    }
    file.metadata.set("deepseek2.attention.head_count_kv",
                      *file.metadata.find("deepseek2.attention.head_count"));
    rename_architecture("deepseek2", "glm4moelite");
  });
}

TEST_F(OtherEngines, OllamasLfm2) {
  start_from("lfm2-q8_0.gguf");
  expect_translated([&] {
    replace_in_names("token_embd_norm", "output_norm");
    file.metadata.set("lfm2.feed_forward_length", Value::of(12288U));
  });
}

TEST_F(OtherEngines, OllamasMistral3) {
  start_from("mistral3-q8_0.gguf");
  expect_translated([&] {
    replace_in_names("yarn_log_multiplier", "mscale_all_dim");
    replace_in_names("attention.temperature_scale", "rope.scaling_beta");
    file.metadata.set("mistral3.rope.scaling.mscale", Value::of(1.F));
    file.metadata.set("mistral3.spatial_merge_size", Value::of(2U));
    add_tensor("v.blk.0.attn_q.weight");
  });
}

TEST_F(OtherEngines, OllamasGemma4) {
  start_from("gemma4-moe-q8_0.gguf");
  expect_translated([&] {
    replace_in_names("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale");
    add_tensor("a.blk.0.attn_q.weight");
  });
}

TEST_F(OtherEngines, OllamasNemotron) {
  start_from("nemotron_h_moe-f16.gguf");
  ASSERT_NE(file.metadata.find("nemotron_h_moe.moe_latent_size"), nullptr);
  expect_translated([&] {
    erase("*.moe_latent_size");
    replace_in_names("ffn_latent_down", "ffn_latent_in");
    replace_in_names("ffn_latent_up", "ffn_latent_out");
    add_tensor("mtp.layers.0.norm.weight");
    rename_architecture("nemotron_h_moe", "nemotron_h_omni");
  });
}

TEST_F(OtherEngines, NotesOnRouters) {
  start_from("deepseek2-v3-q8_0.gguf");
  file.metadata.set("deepseek2.expert_weights_norm", Value::of(false));
  EXPECT_EQ(reasons(), "");
  erase("*.expert_gating_func");
  EXPECT_EQ(reasons(), "guessed-router");
  start_from_folder("deepseek2-v2-bf16");
  EXPECT_EQ(reasons(), "expert-group-ranking");
  start_from("deepseek2-lite-f16.gguf");
  EXPECT_EQ(reasons(), "missing-key");
  start_from("lfm2moe-q8_0.gguf");
  EXPECT_EQ(reasons(), "");
  file.metadata.set("lfm2moe.expert_weights_scale", Value::of(2.F));
  EXPECT_EQ(reasons(), "ignored-expert-scale");
}

TEST_F(OtherEngines, NotesOnLayers) {
  start_from("smollm3-q8_0.gguf");
  EXPECT_EQ(reasons(), "");
  file.metadata.set("smollm3.attention.rope_pattern",
                    {ValueType::boolean, true, std::string{1, 0, 1, 0, 1}});
  EXPECT_EQ(reasons(), "ignored-rope-pattern");

  start_from("gemma4-e-f16.gguf");
  EXPECT_EQ(reasons(), "");
  // Then the last layer with its own keys slides, as the first does.
  file.metadata.set("gemma4.attention.shared_kv_layers", Value::of(1U));
  for (const std::string name : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"}) {
    StoredTensor own = tensor_in(file, "blk.0." + name);
    own.name = "blk.3." + name;
    file.tensors.push_back(own);
  }
  EXPECT_EQ(reasons(), "shared-kv-layout");
}

}  // namespace
}  // namespace plumb
