#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/result.h"
#include "formats/metadata.h"
#include "formats/stored_tensor.h"

namespace plumb {

struct GgufFile {
  std::string name;
  uint32_t version = 0;
  Metadata metadata;
  std::vector<StoredTensor> tensors;
};

// Reads the header, and no weights.
Result<GgufFile> read_gguf(const SourcePtr& source);

}  // namespace plumb
