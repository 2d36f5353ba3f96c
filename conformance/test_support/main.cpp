// The main function of every test program.

#include <gtest/gtest.h>

#include <fstream>

#include "conformance/test_support/raised.h"
#include "conformance/test_support/skip.h"
#include "platform/process.h"

namespace plumb {
namespace {

bool lacks_a_capability(const testing::TestResult& result) {
  for (int i = 0; i < result.total_part_count(); ++i) {
    const testing::TestPartResult& part = result.GetTestPartResult(i);
    const std::string_view reason = part.message();
    if (part.skipped() && reason.find(optional_test_mark) == reason.npos) return true;
  }
  return false;
}

class OutcomeListener final : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    const bool lacking = lacks_a_capability(*test.result());
    if (lacking && environment_variable("CI") == "true") {
      ADD_FAILURE() << "CI=true, and this test was skipped";
    }
    // ci/check_findings.py reads this.
    std::string lines = lacking ? "skipped\n" : "";
    for (const std::string& code : take_raised_codes()) lines += "raised " + code + '\n';
    const auto log = environment_variable("PLUMB_FINDINGS_LOG");
    if (log && !test.result()->Failed()) std::ofstream(*log, std::ios::app) << lines;
  }
};

}  // namespace
}  // namespace plumb

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new plumb::OutcomeListener);
  return RUN_ALL_TESTS();
}
