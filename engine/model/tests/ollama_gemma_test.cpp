// Gemma 3 as ollama's converter writes it.

#include "load/ollama_gemma.h"

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "platform/file.h"

namespace plumb {
namespace {

class OllamaGemma : public testing::Test {
 protected:
  OllamaGemma() {
    blob.metadata.erase_if([](const Metadata::Entry& entry) {
      return entry.key.starts_with("gemma3.rope.") || entry.key.ends_with("epsilon");
    });
  }

  Metadata standard_keys() const { return standardized_ollama_gemma(blob).value().metadata; }

  const GgufFile usual = must(read_gguf(must(open_file(PLUMB_FIXTURES "/models/gemma3-f16.gguf"))));
  GgufFile blob = usual;
  Findings warnings;
};

TEST_F(OllamaGemma, OtherFilesStayAsTheyAre) {
  EXPECT_FALSE(standardized_ollama_gemma(usual));
  EXPECT_FALSE(standardized_ollama_gemma(blob));  // Incomplete, but with none of ollama's keys.
}

TEST_F(OllamaGemma, ATextModelOpensWithItsBasesAndWithoutCapOrImageToken) {
  const Model model = must(model_from_gguf(usual, warnings));
  std::vector<std::string> tokens(model.config.vocabulary);
  for (TokenId id = 0; id < tokens.size(); ++id) tokens[id] = padding_token_name(id);
  tokens.emplace_back("<image_soft_token>");
  Metadata& keys = blob.metadata;
  keys.set("tokenizer.ggml.model", Value::of("llama"));
  keys.set("tokenizer.ggml.tokens", Value::array_of(tokens));
  keys.set("tokenizer.ggml.scores", Value::array_of(std::vector<float>(tokens.size())));
  keys.set("tokenizer.ggml.token_type", Value::array_of(std::vector<int32_t>(tokens.size(), 1)));
  keys.set("gemma3.rope.global.freq_base", Value::of(5e5F));
  keys.set("gemma3.rope.local.freq_base", Value::of(2e4F));
  keys.set("gemma3.final_logit_softcapping", Value::of(30.F));
  const ScratchFolder folder;
  Conversion conversion;
  conversion.path = folder.path("blob");
  conversion.type = &tensor_type(TypeId::f16);
  must(convert_to_gguf(model, keys, conversion, ignore_progress, warnings));

  const auto files = must(open_model(conversion.path));
  const ModelConfig config = must(files->model(warnings)).config;
  EXPECT_EQ(config.rope.base, 5e5F);
  EXPECT_EQ(config.rope.factor, 1);
  EXPECT_EQ(config.sliding_rope.value().base, 2e4F);
  EXPECT_EQ(config.logit_cap, 0);
  EXPECT_EQ(must(files->vocabulary(warnings)).tokens.size(), model.config.vocabulary);
  EXPECT_TRUE(warnings.empty());
  EXPECT_EQ(must(files->settings())["gemma3.final_logit_softcapping"].number(), 30);
}

TEST_F(OllamaGemma, AModelWithVisionGetsTheUsualSettings) {
  blob.metadata.set("gemma3.mm.tokens_per_image", Value::of(256U));
  for (const char* name : {"v.blk.0.attn_q.weight", "mm.mm_input_projection.weight"}) {
    blob.tensors.push_back(usual.tensors[0]);
    blob.tensors.back().name = name;
  }
  const Model model = must(model_from_gguf(standardized_ollama_gemma(blob).value(), warnings));
  EXPECT_EQ(model.config.rope.base, 1e6F);
  EXPECT_EQ(model.config.norm_epsilon, 1e-6F);
  EXPECT_TRUE(warnings.empty());

  for (const uint32_t layers : {34, 48, 62}) {
    blob.metadata.set("gemma3.block_count", Value::of(layers));
    EXPECT_EQ(standard_keys().find("gemma3.rope.scaling.factor")->real(), 8);
  }
  blob.metadata.set("gemma3.rope.scaling.type", Value::of("none"));
  EXPECT_EQ(standard_keys().find("gemma3.rope.scaling.factor"), nullptr);
}

}  // namespace
}  // namespace plumb
