#pragma once

#include "conformance/test_support/program.h"

namespace plumb {

constexpr const char* smollm2 = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";

// Has a trained model from the hub, through the user's own cache and hub settings.
class RealModelTest : public ProgramTest {
 protected:
  explicit RealModelTest(std::string model = smollm2) : model_(std::move(model)) {}

  void SetUp() override {
    launch.variables.clear();
    launch.deadline_seconds = 800;
    Launch pulling = launch;
    pulling.launcher = {PLUMB_SOURCES "/conformance/test_support/pull"};
    const Ending pulled = Program({model_}, pulling).finish();
    constexpr int skipped = 77;
    if (pulled.status == skipped) GTEST_SKIP() << pulled.err;
    model_folder = text_of(pulled.success()["path"]);
    launch.variables["HF_HUB_OFFLINE"] = "1";
  }

  std::string model_folder;

 private:
  std::string model_;
};

}  // namespace plumb
