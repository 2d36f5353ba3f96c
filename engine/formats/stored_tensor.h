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

// A tensor where it lies in a file.
struct StoredTensor {
  std::string name;
  std::string type_name;
  const TensorType* type = nullptr;  // Null for a safetensors dtype that GGUF has no name for.
  std::vector<uint64_t> sizes;       // Fastest axis first.
  SourcePtr source;
  Range bytes;
  uint32_t type_id = 0;  // As a GGUF file gives it.
  bool faulty = false;   // Its size or type is among its file's faults, and its bytes mean nothing.
  uint64_t scale_columns = 0;  // Of a view that joins weights and their scales; as in Tensor.
};

// Nothing if the product overflows.
std::optional<uint64_t> element_count(std::span<const uint64_t> sizes);

// Of a tensor whose rows are whole blocks. Nothing on overflow.
std::optional<uint64_t> stored_bytes(const TensorType& type, std::span<const uint64_t> sizes);

// The tensors of one file have different names, do not overlap, and end within the file.
Findings layout_faults(std::span<const StoredTensor> tensors);
Status check_layout(std::span<const StoredTensor> tensors);

Status check_unique_names(std::span<const StoredTensor> tensors);

// Enforces the limits on a model's tensors, however many files they come from.
class TensorTally {
 public:
  Status add(std::span<const StoredTensor> tensors);

 private:
  uint64_t count_ = 0;
  uint64_t name_bytes_ = 0;
};

}  // namespace plumb
