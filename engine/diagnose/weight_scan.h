#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "formats/stored_tensor.h"

namespace plumb {

// The search of `check --deep` for zeroed regions and non-finite values, done on the bytes that a
// load reads anyway, by the thread that has just read them. They may come in any order and more
// than once, so the findings are the same for every split and device.
class WeightScan {
 public:
  // `big_endian` is as in GgufFile.
  WeightScan(std::vector<StoredTensor> tensors, bool big_endian);

  // The same bytes as `source`, which is that of one of the tensors, scanned as they are read.
  SourcePtr scanning(const SourcePtr& source) const;

  // Reads the bytes not yet scanned, and fails if the weights are damaged. Warnings and further
  // errors go to `findings`. Later calls give the same verdict at once; later reads are not
  // scanned.
  Status finish(Findings& findings);

  class File;

 private:
  std::vector<std::shared_ptr<File>> files_;  // In the order of their names.
  std::mutex mutex_;
  std::optional<Findings> verdict_;
};

}  // namespace plumb
