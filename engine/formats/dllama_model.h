#pragma once

#include <vector>

#include "formats/dllama_header.h"
#include "formats/stored_tensor.h"

// distributed-llama's .m file: a header, then tensors back to back, with no names or offsets.
namespace plumb::dllama {

struct Layout {
  std::vector<StoredTensor> tensors;  // In the file's order, under GGUF's names, with no source.
  uint64_t file_bytes = 0;
};

// Where a checked header puts the tensors, if the matrices are of `type`.
Result<Layout> layout_of(const Header& header, const TensorType& type, std::string_view file);

struct ModelFile {
  std::string name;
  Header header;
  const TensorType* weight_type = nullptr;
  std::vector<StoredTensor> tensors;
  Findings faults;  // A size that is not the header's.
};

// Older headers do not give the type of the matrices. Then it is `stated_type`, or if that is null,
// the one that explains the file's size.
Result<ModelFile> read_model(const SourcePtr& source, const TensorType* stated_type = nullptr);

}  // namespace plumb::dllama
