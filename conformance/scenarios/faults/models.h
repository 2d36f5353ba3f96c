#pragma once

#include <gtest/gtest.h>

#include <string>

#include "conformance/test_support/scratch.h"
#include "model/model.h"

namespace plumb {

// One layer, so that a job makes few enough calls to fail every one.
Model smallest_model(uint64_t width = 32, uint64_t experts = 0);

// Each of these writes a model with a tokenizer into `folder`, and returns its path.
class ModelTest : public testing::Test {
 protected:
  std::string gguf_model(const Model& model = smallest_model()) const;
  std::string dllama_model() const;
  std::string hugging_face_model() const;  // In two shards.

  // GGUF with a fault of its own: a whole download appended to a cut one.
  std::string damaged_model() const;

  ScratchFolder folder;
};

}  // namespace plumb
