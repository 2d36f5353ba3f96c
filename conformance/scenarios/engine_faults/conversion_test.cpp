// `plumb diff` on the traces of a model and of its conversion.
#include <algorithm>

#include "conformance/scenarios/engine_faults/faulty_test.h"
#include "formats/gguf_reader.h"
#include "platform/file.h"

namespace plumb {
namespace {

class Conversions : public FaultyTest {
 protected:
  void trace(const std::string& model, const std::string& out) const {
    plumb_json(Words{"trace", model, "--threads", "1", "--out", out} + input).success();
  }

  // Traces a fixture as `original`, and writes it as converted.gguf.
  void convert(const std::string& name, const std::string& type, const Words& flags = {}) const {
    const std::string path = PLUMB_FIXTURES "/models/" + name;
    trace(path, "original");
    plumb_json(Words{"convert", path, "--threads", "1", "--type", type, "--out", "converted.gguf"} +
               flags)
        .success();
  }

  Ending diff() const {
    trace("converted.gguf", "converted");
    return plumb_json("diff original converted");
  }

  void scale_tensor(const std::string& name, float factor) const {
    const GgufFile file = must(read_gguf(must(open_file(folder.path("converted.gguf")))));
    const StoredTensor& stored = *std::ranges::find(file.tensors, name, &StoredTensor::name);
    std::string bytes = file_bytes(folder.path("converted.gguf"));
    auto* place = reinterpret_cast<std::byte*>(&bytes.at(stored.bytes.begin));
    std::vector<float> values(element_count(stored.sizes).value());
    decode(*stored.type, place, values);
    for (float& value : values) value *= factor;
    ASSERT_TRUE(stored.type->coding->encode(values, place));
    folder.write("converted.gguf", bytes);
  }

  // Both as the first release wrote them: without weight types, and with the same `bits`.
  void drop_weight_types() const {
    for (const char* name : {"original", "converted"}) {
      std::string bytes = file_bytes(folder.path(name));
      bytes.replace(bytes.find("\"weights\""), 9, "\"unknown\"");
      const size_t end_of_bits = bytes.find('"', bytes.find("\"bits\":\"") + 8);
      bytes.replace(end_of_bits - 16, 16, 16, '0');  // The hash of the weights.
      folder.write(name, bytes);
    }
  }

  static std::string place_in(const Ending& ending) {
    return text_of(ending.failure("traces-differ")["evidence"]["tensor"]);
  }

  Words input;
};

TEST_F(Conversions, SoundOnesAgree) {
  for (const char* name : {"llama-f32.gguf", "llama-odd-f16", "llama3-bf16", "gemma3-bf16",
                           "phi3-bf16", "qwen2-bf16", "mixtral-bf16", "qwen3moe-bf16"}) {
    for (const char* type : {"f16", "bf16", "q8_0"}) {
      SCOPED_TRACE(std::string(name) + " " + type);
      convert(name, type);
      diff().success();
      drop_weight_types();
      if (std::string_view(name) != "llama-odd-f16")  // Its embedding cannot be Q8_0.
        plumb_json("diff converted original").success();
    }
  }
}

TEST_F(Conversions, TheToleranceIsOfWhatWasLost) {
  for (const auto& [type, least, most] : {std::tuple("bf16", 0.0, 0.0),
                                          {"f32", 1e-4, 1e-4},
                                          {"f16", 1e-4, 1e-4},
                                          {"q8_0", 0.1, 0.12}}) {
    convert("qwen3-bf16", type);
    const double tolerance = diff().success()["tolerance"].number().value();
    EXPECT_TRUE(tolerance >= least && tolerance <= most) << type << " " << tolerance;
  }
}

TEST_F(Conversions, AFaultIsFoundAtItsActivation) {
  for (const auto& [name, type, factor] : {std::tuple("llama3-bf16", "f16", 1.002F),
                                           {"llama-f32.gguf", "f16", 1.01F},
                                           {"llama-f32.gguf", "bf16", 1.05F},
                                           {"llama3-bf16", "q8_0", 1.1F},
                                           {"qwen3moe-bf16", "q8_0", 1.1F}}) {
    for (const auto& [tensor, place] : {std::pair("blk.0.attn_k.weight", "layers.0.k"),
                                        {"blk.1.attn_v.weight", "layers.1.v"},
                                        {"token_embd.weight", "embedding"}}) {
      SCOPED_TRACE(std::string(name) + " " + type + " " + tensor);
      convert(name, type);
      scale_tensor(tensor, factor);
      EXPECT_EQ(place_in(diff()), place);
      drop_weight_types();
      EXPECT_EQ(place_in(plumb_json("diff original converted")), place);
    }
  }
}

TEST_F(Conversions, WrongExpertsAreNoFlipOfTheRouter) {
  convert("qwen3moe-bf16", "q8_0");
  EXPECT_EQ(text_of(finding_in(diff().success(), "traces-differ")["severity"]), "note");
  scale_tensor("blk.0.ffn_down_exps.weight", 1.5F);
  EXPECT_EQ(place_in(diff()), "layers.0.ffn_residual");
}

TEST_F(Conversions, AWrongIndexerIsNoFlipOfItsChoice) {
  std::string tokens = "3";
  for (int id = 4; id <= 50; ++id) tokens += "," + std::to_string(id);
  input = {"--tokens", tokens};
  convert("qwen4exp-bf16", "q8_0");
  const Json flip = finding_in(diff().success(), "traces-differ");
  EXPECT_EQ(text_of(flip["evidence"]["tensor"]), "layers.1.attention");
  scale_tensor("blk.1.indexer.q_proj.weight", -1.F);
  EXPECT_EQ(place_in(diff()), "layers.1.attention");
}

TEST_F(Conversions, ACoarseOutputMatrixExcusesNothingBeforeIt) {
  convert("llama-f32.gguf", "f32", words("--output-type q8_0"));
  diff().success();
  scale_tensor("blk.1.attn_q.weight", 1.001F);
  EXPECT_EQ(place_in(diff()), "layers.1.q");
}

TEST_F(Conversions, OneTooCoarseToShowFaultsSaysSo) {
  convert("llama3-bf16", "q4_0");
  EXPECT_EQ(text_of(finding_in(diff().success(), "traces-differ")["severity"]), "warning");
}

}  // namespace
}  // namespace plumb
