#pragma once

#include <vector>

#include "base/byte_source.h"
#include "base/json.h"
#include "base/result.h"
#include "formats/stored_tensor.h"

namespace plumb {

struct SafetensorsFile {
  Json metadata;  // The header's `__metadata__`.
  std::vector<StoredTensor> tensors;
  Findings faults;       // Of the layout, warnings too.
  bool complete = true;  // False if a shard is lacking.
};

// Reads the header, and no weights. Only a header that cannot be read fails.
Result<SafetensorsFile> examine_safetensors(const SourcePtr& source);
// Of a Hugging Face folder: model.safetensors, or all the shards that its index names.
Result<SafetensorsFile> examine_safetensors_folder(const Folder& folder);

// The same, but any error among the faults fails.
Result<SafetensorsFile> read_safetensors(const SourcePtr& source);

}  // namespace plumb
