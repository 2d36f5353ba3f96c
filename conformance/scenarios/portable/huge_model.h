#pragma once

#include <string>
#include <vector>

#include "conformance/scenarios/files/pieces.h"
#include "model/model.h"

namespace plumb {

enum class HugeFormat : uint8_t { gguf, gguf_parts, dllama, safetensors };

// A one-layer F32 Llama in sparse files. Its embedding ends just before `boundary`, so the next
// matrix lies across that offset, and the output matrix ends just past twice that. Each tensor is a
// hole between a first and a last row whose values no other row has.
class HugeModel {
 public:
  HugeModel(HugeFormat format, uint64_t boundary);

  // Returns the path to open. The file that holds the output matrix lacks its last `missing_bytes`.
  std::string write(const std::string& folder, uint64_t missing_bytes = 0) const;
  uint64_t last_file_bytes() const;

  void expect_same_rows(const Model& model) const;

 private:
  struct File {
    std::string name;
    Pieces pieces;
  };

  uint64_t vocabulary_;
  std::vector<File> files_;
};

}  // namespace plumb
