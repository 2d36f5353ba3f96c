#include <regex>

#include <cmath>
#include <cstring>

#include "conformance/test_support/program.h"
#include "generate/images/tests/goldens.h"

namespace plumb {
namespace {

const Words both_images = {"--image", wide_image, "--image", tall_image};
const Words the_question = {"--chat", "--prompt", golden_question};

class ImageCommands : public ProgramTest {
 protected:
  Ending logits(const std::string& model, const Words& flags) const {
    return plumb_json(Words{"logits", model} + words("--positions=-4,-3,-2,-1 --out out.npy") +
                      flags);
  }

  std::string hash_of(const std::string& model, const Words& flags) const {
    return text_of(logits(model, flags).success()["logits_hash"]);
  }

  const std::string qwen = vision_folder + "qwen35";
};

class EachTower : public ImageCommands, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Families, EachTower, ::testing::ValuesIn(vision_fixtures), fixture_name);

TEST_P(EachTower, TheFolderAndTheGgufPairAgreeWithTransformers) {
  const std::string model = vision_folder + GetParam();
  const Words input = both_images + the_question + words("--precision exact");
  const std::vector<float> expected = VisionFixture(GetParam()).golden("logits");
  const auto expect_logits = [&](const std::string& name, const Words& flags) {
    EXPECT_EQ(text_of(logits(name, flags).success()["findings"]), "[]");
    const std::string bytes = file_bytes(folder.path("out.npy"));
    std::vector<float> values(expected.size());
    std::memcpy(values.data(), &bytes.at(bytes.size() - 4 * values.size()), 4 * values.size());
    for (size_t i = 0; i < values.size(); ++i)
      ASSERT_NEAR(values[i], expected[i], 1e-4) << name << " " << i;
  };
  expect_logits(model, input);
  plumb_json({"convert", model, "--type", "f32", "--out", "text.gguf"}).success();
  std::string mmproj = model + "-mmproj.gguf";
  // The converter does not say that this model has 70 tokens of 6 x 6 pixels, rather than 280.
  if (std::string_view(GetParam()).starts_with("gemma4")) {
    plumb_json(Words{"repair", mmproj} +
               words("--set clip.vision.image_max_pixels=2520 --out mmproj.gguf"))
        .success();
    mmproj = "mmproj.gguf";
  }
  expect_logits("text.gguf", input + Words{"--mmproj", mmproj});

  const Json run = plumb_json(Words{"run", model, "--steps", "8"} + input).success();
  EXPECT_EQ(text_of(run["ids"]), text_of(Json::list(golden_ids(GetParam(), "generated"))));
  EXPECT_EQ(run["prompt_tokens"].count(), golden_ids(GetParam(), "ids").size());
}

TEST_F(ImageCommands, MessagesPipesAndNodesChangeNoBit) {
  const Json usual = logits(qwen, both_images + the_question).success();
  EXPECT_EQ(text_of(usual["images"]),
            R"([{"width":50,"height":37,"tokens":30},{"width":23,"height":41,"tokens":15}])");
  const std::string hash = text_of(usual["logits_hash"]);
  EXPECT_NE(hash_of(qwen, Words{"--image", tall_image, "--image", wide_image} + the_question),
            hash);
  folder.write("messages.json",
               R"([{"role": "user", "content": [{"type": "image", "url": ")" + wide_image +
                   R"("}, {"type": "image"}, {"type": "text", "text": "What differs?"}]}])");
  launch.input = file_bytes(tall_image);
  EXPECT_EQ(hash_of(qwen, words("--messages messages.json --image - --batch 7")), hash);
  plumb_json({"tokenize", qwen, "--messages", "messages.json"}).failure("bad-usage", 2);
  if (!PLUMB_HAS_ZEROMQ) GTEST_SKIP() << "this build has no --nodes";
  EXPECT_EQ(hash_of(qwen, both_images + the_question + words("--nodes 2 --split layers")), hash);
}

TEST_F(ImageCommands, AChatReusesItsImagesAndRepliesAsRunDoes) {
  copy_fixture(tall_image, "a tall.png");
  launch.input = "/image 'a tall.png'\nWhat differs?\n/image " + wide_image +
                 "\nThis?\n/undo\n/image a tall.png\nAnd this?\n";
  const std::string model = vision_folder + "gemma3";
  const Json chat = plumb_json({"chat", model, "--image", wide_image, "--steps", "3"}).success();
  const Json::Array& turns = chat["turns"].items();
  ASSERT_EQ(turns.size(), 3U);
  EXPECT_EQ(turns[0]["prompt_tokens"].count(), golden_ids("gemma3", "ids").size());
  // The reply starts with a line end, which merges with the prompt's last.
  EXPECT_EQ(turns[1]["reused_tokens"].count(), golden_ids("gemma3", "ids").size() - 1);
  EXPECT_EQ(chat["images"].items().size(), 3U);

  Json::Array messages = chat["messages"].items();
  messages.pop_back();
  folder.write("messages.json", to_json_text(messages));
  const Json run =
      plumb_json({"run", model, "--messages", "messages.json", "--steps", "3"}).success();
  EXPECT_EQ(text_of(run["images"]), text_of(chat["images"]));
  EXPECT_EQ(text_of(run["text"]), text_of(turns[2]["text"]));
}

TEST_F(ImageCommands, AChatWithAllOfTheContextStillWidensItsBatchForAnImage) {
  copy_fixture(vision_folder + "gemma4", "wide");
  const std::string settings = file_bytes(folder.path("wide/processor_config.json"));
  folder.write("wide/processor_config.json",
               std::regex_replace(settings, std::regex("(max_soft_tokens\": )70"), "$01560"));
  launch.input = "/image " + wide_image + "\nWhat?\n";
  EXPECT_GT(plumb_json("chat wide -c 0 -n 1").json()["placement"]["batch"].count(), 512U);
}

TEST_F(ImageCommands, FaultsAreFindings) {
  const auto with = [&](const std::string& image, const Words& more = {}) {
    return logits(qwen, Words{"--image", image} + the_question + more);
  };
  folder.write("cut.png", file_bytes(wide_image).substr(0, 200));
  with("cut.png").failure("bad-image");
  with("absent.png").failure("file-not-found");
  with(wide_image, words("--memory-limit 1M")).failure("insufficient-memory");
  EXPECT_EQ(with(wide_image, words("--ctx 32"))
                .failure("context-overflow")["evidence"]["image_tokens"]
                .count(),
            30U);
  with(wide_image, {"--mmproj", vision_folder + "gemma3-mmproj.gguf"})
      .failure("projector-mismatch");
  logits(qwen, words("--image - --prompt-file -")).failure("bad-usage", 2);
  logits(PLUMB_FIXTURES "/models/llama-f32.gguf", both_images + words("--tokens 1"))
      .failure("bad-usage", 2);
  launch.input = "/image cut.png\nWhat?\n";
  plumb_json({"chat", qwen}).failure("bad-image");
}

TEST_F(ImageCommands, AConvertedCopySeesWithItsOriginalsTower) {
  plumb_json({"convert", qwen, "--type", "f32", "--out", "text.gguf"}).success();
  EXPECT_EQ(
      hash_of("text.gguf", both_images + the_question + Words{"--mmproj", qwen}),
      hash_of("text.gguf", both_images + the_question + Words{"--mmproj", qwen + "-mmproj.gguf"}));
  plumb_json({"check", "text.gguf", "--mmproj", qwen}).success();
}

TEST_F(ImageCommands, CheckRefusesATowerThatARunWould) {
  const std::string model = vision_folder + "idefics3";
  plumb_json({"check", model, "--mmproj", model + "-mmproj.gguf"}).success();
  plumb_json({"check", model, "--mmproj", qwen + "-mmproj.gguf"}).failure("projector-mismatch");
}

// As in the SmolVLMs of 2B, whose tiles have 384 pixels and whose patches have 14.
TEST_F(ImageCommands, ATileNeedNotBeWholePatches) {
  const std::string model = vision_folder + "idefics3";
  plumb_json(Words{"repair", model + "-mmproj.gguf"} +
             words("--set clip.vision.image_size=18 --out mmproj.gguf"))
      .success();
  logits(model, both_images + the_question + words("--mmproj mmproj.gguf")).success();
}

TEST_F(ImageCommands, AmongIdsAnImageComesAfterBos) {
  const auto first_row = [&](const Words& input) {
    const Words command = Words{"logits", qwen} + words("--positions 0 --out out.npy") + input;
    return text_of(plumb_json(command).success()["logits_hash"]);
  };
  EXPECT_EQ(first_row({"--image", wide_image, "--tokens", "1,100"}), first_row({"--tokens", "1"}));
}

TEST_F(ImageCommands, CompareNoticesOtherMropeSections) {
  plumb_json({"convert", qwen, "--type", "f32", "--out", "sound.gguf"}).success();
  plumb_json({"repair", "sound.gguf", "--set", "qwen35.rope.dimension_sections=[4,0,0,0]", "--out",
              "flat.gguf"})
      .success();
  const Json result =
      plumb_json({"compare", qwen, "sound.gguf", "flat.gguf", "--tokens", "5,6,7"}).json();
  EXPECT_EQ(result["files"].items().at(0)["ok"].boolean(), true);
  EXPECT_EQ(result["files"].items().at(1)["ok"].boolean(), false);
  EXPECT_TRUE(contains(text_of(result["findings"]), "rope.dimension_sections"))
      << text_of(result["findings"]);
}

}  // namespace
}  // namespace plumb
