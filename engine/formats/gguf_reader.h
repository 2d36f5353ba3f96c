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
  uint64_t alignment = 0;
  uint64_t data_start = 0;
  bool back_to_back = true;  // No gaps between the tensors, which are in the order of their list.
  uint64_t parts = 1;
  uint64_t given_part = 1;
  bool complete = true;  // False if a part is lacking.
  Findings faults;       // Of the layout, warnings too.
};

// Reads the header of any version, and no weights. Only a header that cannot be read fails.
Result<GgufFile> examine_gguf(const SourcePtr& source);
// The same, but any error among the faults fails.
Result<GgufFile> read_gguf(const SourcePtr& source);

}  // namespace plumb
