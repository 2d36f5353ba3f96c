// A trained model from the hub, through the user's own cache and hub settings.

#include "conformance/test_support/real_model.h"
#include "base/json_text.h"

namespace plumb {
namespace {

class RealModel : public RealModelTest {
 protected:
  Json reply(const std::string& model, const std::string& prompt) const {
    return plumb_json({"run", model, "--prompt", prompt, "--steps", "32"}).success();
  }

  void expect_the_librarys_ids(const std::string& model) const {
    const Json listing =
        must(parse_json(file_bytes(PLUMB_FIXTURES "/tokenizers/smollm2.cases.json"), "cases"));
    ASSERT_FALSE(listing["cases"].items().empty());
    for (const Json& each : listing["cases"].items()) {
      folder.write("text", text_of(each["text"]));
      const Json document = plumb_json({"tokenize", model, "--file", "text", "--raw"}).success();
      EXPECT_EQ(text_of(document["ids"]), text_of(each["ids"])) << text_of(each["text"]);
    }
  }
};

TEST_F(RealModel, KnowsTheCapitalOfFrance) {
  const std::string text = text_of(reply(smollm2, "The capital of France is")["text"]);
  EXPECT_TRUE(text.starts_with(" Paris")) << text;
}

TEST_F(RealModel, TokenizesAsTheLibraryDoes) { expect_the_librarys_ids(smollm2); }

TEST_F(RealModel, KeepsItsSenseAndItsTokenizerInFourBits) {
  plumb_json({"convert", smollm2, "--type", "q4_0", "--out", "q4_0.gguf"}).success();
  // In four bits the bare prompt goes on with " the capital of", in llama.cpp too; so ask.
  const Json answer =
      reply("q4_0.gguf",
            "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_EQ(text_of(answer["text"]), "The capital of France is Paris.");
  EXPECT_EQ(text_of(answer["stop"]), "stop-token");
  expect_the_librarys_ids("q4_0.gguf");
}

TEST_F(RealModel, MeetsItsGolden) {
  auto verdicts = verdicts_by_name(plumb_json({"conform", smollm2}).success());
  for (const char* name : {"exact/golden", "fast/golden", "fast/against-exact",
                           "fast/same-bits/threads-3", "fast/same-bits/batch-7"}) {
    EXPECT_EQ(verdicts[name], "pass") << name;
  }
}

}  // namespace
}  // namespace plumb
