#pragma once

#include <optional>

#include "base/sizes.h"
#include "formats/metadata.h"
#include "fuzz/virtual_files.h"

namespace plumb::fuzz {

// A GGUF header parsed without validation, so that it can be mutated and written back. It shares no
// code with the reader that it is there to test.
struct GgufSketch {
  struct Tensor {
    std::string name;
    std::vector<uint64_t> sizes;
    uint32_t type = 0;
    uint64_t offset = 0;
  };

  static std::optional<GgufSketch> of(const VirtualFile& file);

  // Returns where each count, size, type and offset stands.
  std::vector<Range> write_to(VirtualFile& file) const;

  uint64_t alignment() const;

  uint32_t version = 3;
  bool big_endian = false;
  std::vector<Metadata::Entry> keys;  // An array of arrays stands for [[7]].
  std::vector<Tensor> tensors;
  std::string data;
  uint64_t data_bytes = 0;  // With the zeros after `data`.
};

}  // namespace plumb::fuzz
