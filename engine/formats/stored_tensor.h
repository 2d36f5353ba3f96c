#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/sizes.h"
#include "quant/tensor_type.h"

namespace plumb {

// A tensor where it lies in a file. Readers hand these out only after check_layout().
struct StoredTensor {
  std::string name;
  std::string type_name;
  const TensorType* type = nullptr;  // Null for a safetensors dtype that GGUF has no name for.
  std::vector<uint64_t> sizes;       // Fastest axis first.
  SourcePtr source;
  Range bytes;
};

// Nothing if the product overflows.
std::optional<uint64_t> element_count(std::span<const uint64_t> sizes);

// Of a tensor whose rows are whole blocks. Nothing on overflow.
std::optional<uint64_t> stored_bytes(const TensorType& type, std::span<const uint64_t> sizes);

// The tensors of one file have different names, do not overlap, and end within the file.
Status check_layout(std::span<const StoredTensor> tensors);

Status check_unique_names(std::span<const StoredTensor> tensors);

}  // namespace plumb
