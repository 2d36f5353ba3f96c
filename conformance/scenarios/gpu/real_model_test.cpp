#include "conformance/test_support/real_model.h"
#include "conformance/scenarios/gpu/gpu_fixture.h"

namespace plumb {
namespace {

using RealModelOnGpus = WithGpu<RealModelTest>;

TEST_F(RealModelOnGpus, AnswersInFourBitsOverTwoDevices) {
  plumb_json({"convert", smollm2, "--type", "q4_0", "--out", "q4_0.gguf"}).success();
  const Json answer = plumb_json(words("run q4_0.gguf --steps 12 --ctx 64 --devices "
                                       "vulkan:0,vulkan:0 --split rows --prompt") +
                                 Words{"<|im_start|>user\nWhat is the capital of "
                                       "France?<|im_end|>\n<|im_start|>assistant\n"})
                          .success();
  EXPECT_EQ(answer["placement"]["gpus"].items().size(), 2U);
  EXPECT_EQ(text_of(answer["text"]), "The capital of France is Paris.");
}

}  // namespace
}  // namespace plumb
