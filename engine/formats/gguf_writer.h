#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/result.h"
#include "formats/metadata.h"
#include "quant/tensor_type.h"

namespace plumb {

struct OutgoingTensor {
  std::string name;
  const TensorType* type = nullptr;
  std::vector<uint64_t> sizes;             // Fastest axis first.
  std::function<Status(ByteSink&)> write;  // Writes exactly bytes() bytes.

  uint64_t bytes() const;
};

// The size of the file that write_gguf() makes of these.
uint64_t gguf_bytes(const Metadata& metadata, std::span<const OutgoingTensor> tensors);

// Version 3 with the default alignment, whatever `metadata` says of it.
Status write_gguf(ByteSink& out, const Metadata& metadata, std::span<const OutgoingTensor> tensors);

}  // namespace plumb
