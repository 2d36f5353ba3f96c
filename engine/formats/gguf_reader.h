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
  bool big_endian = false;  // Of the file. Keys and runnable tensors read as little-endian.
  Metadata metadata;
  std::vector<StoredTensor> tensors;
};

// Reads the header of any version, and no weights.
Result<GgufFile> read_gguf(const SourcePtr& source);

}  // namespace plumb
