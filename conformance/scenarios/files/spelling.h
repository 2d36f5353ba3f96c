#pragma once

#include "conformance/scenarios/files/pieces.h"
#include "conformance/test_support/program.h"

// Spelled-out model files, given to the program.
namespace plumb {

// Has tiny.gguf.
class FilesTest : public ProgramTest {
 protected:
  FilesTest() { make_tiny_model(); }

  GgufFile gguf(const std::string& name) const;
  std::string logits_hash(const std::string& model_and_flags) const;
  Json succeed(const std::string& line) const { return plumb_json(words(line)).success(); }

  // The evidence of the finding, which must have this code.
  Json refusal(const std::string& line, std::string_view code) const;

  // Writes tiny.m and tiny.t, and loose.gguf with the very same tensors.
  void make_tiny_dllama(const std::string& type = "q40") const;
};

}  // namespace plumb
