#pragma once

#include <memory>

#include "formats/stored_tensor.h"
#include "model/tensor.h"

namespace plumb {

// All the rows of a tensor, whatever the axes that they lie along.
Result<Tensor> as_matrix(const StoredTensor& stored);
// The same for one whose items are bytes, of whatever type.
Result<Tensor> as_bytes_matrix(const StoredTensor& stored);
// The other way, for a view. `sizes` are fastest axis first.
StoredTensor as_stored(const Tensor& view, std::vector<uint64_t> sizes);

// Presents tensors that a file keeps in an unusual layout as if they had the usual one. Each view
// is a stack of matrices, which are computed as they are read. The views share a cache of one.
class StoredViews {
 public:
  StoredViews();

  // `stored` is cut into `count` matrices. These are the same `rows` of each, or their transposes.
  // A quantized or scaled matrix is transposed to F32.
  Result<StoredTensor> rows_of_each(const StoredTensor& stored, uint64_t count, Range rows) const;
  Result<StoredTensor> transposed(const StoredTensor& stored, uint64_t count, Range rows) const;

  // From a checkpoint's 4-bit codes, with neighbours in a byte, and its scales, one for 32 codes.
  static Result<StoredTensor> mxfp4(const StoredTensor& codes, const StoredTensor& scales);

  static StoredTensor constant(std::string name, uint64_t count, float value);

  struct Cache;

 private:
  std::shared_ptr<Cache> cache_;
};

}  // namespace plumb
