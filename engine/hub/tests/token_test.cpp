#include <algorithm>

#include "hub/tests/pull_fixture.h"

namespace plumb {
namespace {

class Token : public PullTest {
 protected:
  Token() {
    set("HF_TOKEN", "expired_SECRET");
    hub.tamper = [this](const MockRequest& request, MockReply& reply) {
      const std::string token = request.header("authorization");
      if (token.find("expired") != std::string::npos) {
        reply = {401, {{"X-Error-Message", "Invalid credentials in Authorization header"}}};
      } else if (gated && token.empty() && request.path.starts_with("/acme/")) {
        reply = {401, {{"X-Error-Code", "GatedRepo"}}};
      }
    };
  }

  size_t requests_with_a_token() const {
    return std::ranges::count_if(hub.front.requests(), [](const MockRequest& request) {
      return !request.header("authorization").empty();
    });
  }

  bool gated = false;
};

TEST_F(Token, ThatHasExpiredDoesNotStopAPublicModel) {
  must(reach_model("hf:acme/tiny", Wanted::headers, warnings, options));
  only_warning(Code::access_denied, Severity::warning);
  EXPECT_EQ(requests_with_a_token(), 1U);

  EXPECT_TRUE(file_bytes(must(pull("hf:acme/tiny")) + "/model.safetensors") == weights);
  EXPECT_EQ(only_warning(Code::access_denied, Severity::warning).evidence["token_source"].text(),
            "HF_TOKEN");
  EXPECT_EQ(requests_with_a_token(), 1U);
}

TEST_F(Token, ThatHasExpiredIsTheCauseForAGatedModel) {
  gated = true;
  set("HF_TOKEN", std::nullopt);
  const std::string file = home.write(".cache/huggingface/token", "expired_SECRET");
  // With a commit, the listing comes first, and that is public.
  for (const std::string& revision : {std::string("main"), hub.commit}) {
    const Finding finding = must_fail(pull("hf:acme/tiny@" + revision), Code::access_denied);
    EXPECT_NE(finding.message.find("refuses the token"), std::string::npos) << finding.message;
    EXPECT_EQ(finding.evidence["token_source"].text(), file);
    EXPECT_TRUE(warnings.empty());
  }
  set("HF_TOKEN", "fresh_SECRET");
  must(pull("hf:acme/tiny"));
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Token, IsNotSentWhenImplicitOnesAreDisabled) {
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True");
  home.write(".cache/huggingface/token", "fresh_SECRET");
  gated = true;
  EXPECT_NE(must_fail(pull("hf:acme/tiny"), Code::access_denied).fix.find("IMPLICIT_TOKEN"),
            std::string::npos);
  gated = false;
  must(pull("hf:acme/tiny"));
  EXPECT_EQ(requests_with_a_token(), 0U);
  EXPECT_TRUE(warnings.empty());
}

}  // namespace
}  // namespace plumb
