#pragma once

#include <memory>

#include "formats/stored_tensor.h"

namespace plumb {

// Presents tensors that a file keeps in an unusual layout as if they had the usual one. Each view
// is a stack of matrices, which are computed as they are read. The views share a cache of one.
class StoredViews {
 public:
  StoredViews();

  // `stored` is cut into `count` matrices. These are the same `rows` of each, or their transposes.
  // A quantized matrix is transposed to F32.
  Result<StoredTensor> rows_of_each(const StoredTensor& stored, uint64_t count, Range rows) const;
  Result<StoredTensor> transposed(const StoredTensor& stored, uint64_t count, Range rows) const;

  // From a checkpoint's 4-bit codes, with neighbours in a byte, and its scales, one for 32 codes.
  Result<StoredTensor> mxfp4(const StoredTensor& codes, const StoredTensor& scales) const;

  static StoredTensor constant(std::string name, uint64_t count, float value);

  struct Cache;

 private:
  std::shared_ptr<Cache> cache_;
};

}  // namespace plumb
