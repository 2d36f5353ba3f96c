#include "server/media/media_encoder.h"

#include "conformance/test_support/expect.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/file.h"

namespace plumb::server {
namespace {

TEST(MediaEncoder, StopsWheneverItIsToldToAndThenGivesTheSameVectors) {
  const auto files = must(open_model(std::string(PLUMB_FIXTURES "/vision/qwen3vl")));
  Findings ignored;
  const auto encoder =
      must(MediaEncoder::open(*files, must(checked_model(*files, ignored)).config,
                              {.placement = {.threads = 1}, .context = 256}, ignored));
  must(encoder->load(ignore_progress, ignored));
  MediaPart part{"part", must(open_file(PLUMB_FIXTURES "/vision/tall.png"))};
  must(encoder->examine(part, {}));

  uint64_t asked = 0;
  uint64_t allowed = UINT64_MAX;
  const GoOn go_on = [&]() -> Status {
    if (++asked > allowed) return failure(Code::interrupted, "enough");
    return {};
  };
  const EncodedPart whole = must(encoder->encode(part, go_on));
  const uint64_t chances = asked;
  EXPECT_GT(chances, 2U);  // Before decoding, and before each layer.
  for (allowed = 0; allowed < chances; ++allowed) {
    asked = 0;
    must_fail(encoder->encode(part, go_on), Code::interrupted);
    EXPECT_EQ(asked, allowed + 1);
  }
  asked = 0;
  EXPECT_TRUE(*must(encoder->encode(part, go_on)).at(0) == *whole.at(0));
}

}  // namespace
}  // namespace plumb::server
