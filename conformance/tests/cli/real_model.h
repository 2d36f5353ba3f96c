#pragma once

#include "conformance/tests/cli/program.h"

namespace plumb {

constexpr const char* smollm2 = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";

// Has a trained model from the hub, through the user's own cache and hub settings.
class RealModelTest : public ProgramTest {
 protected:
  void SetUp() override {
    launch.variables.clear();
    launch.deadline_seconds = 800;
    const Ending pulled = plumb_json({"pull", smollm2});
    if (pulled.status == 1) {
      const Json finding = pulled.json()["findings"].items().at(0);
      const std::string code = text_of(finding["code"]);
      if (code == "download-failed" || code == "access-denied" || code == "file-not-found") {
        GTEST_SKIP() << "cannot download " << smollm2 << ": " << text_of(finding);
      }
    }
    pulled.success();
    launch.variables["HF_HUB_OFFLINE"] = "1";
  }
};

}  // namespace plumb
