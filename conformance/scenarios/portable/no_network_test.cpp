// A build with PLUMB_NETWORK off.

#include "conformance/test_support/expect.h"
#include "load/open_model.h"

namespace plumb {
namespace {

TEST(NoNetwork, ARemoteModelIsAFindingThatNamesTheOption) {
  const Code code = Code::download_failed;
  for (const std::string model : {"hf:owner/repo", "https://user:secret@example.invalid/a.gguf"}) {
    Findings warnings;
    const Finding finding =
        must_fail(locate_model(model, Wanted::whole_model, ignore_progress, warnings), code);
    EXPECT_EQ(finding.evidence["build_option"].text(), "PLUMB_NETWORK=OFF");
    EXPECT_EQ(to_text(finding).find("secret"), std::string::npos);
    must_fail(reach_model(model, Wanted::headers, warnings), code);
  }
}

}  // namespace
}  // namespace plumb
