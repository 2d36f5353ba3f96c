#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/byte_source.h"
#include "base/result.h"

namespace plumb {

// A file that grows over several runs: unlike an OutputFile, it stays when the work stops.
class PartialFile : public ByteSink {
 public:
  virtual uint64_t size() const = 0;
  virtual Status clear() = 0;

  // Lets open_file() read it, until it is next changed.
  virtual void allow_reading() {}

  // Puts the bytes on the disk, and only then gives them their final name.
  virtual Status commit(const std::string& path) = 0;
};

// Appends to an existing file. A file that is left empty is removed.
Result<std::unique_ptr<PartialFile>> open_partial(const std::string& path);

}  // namespace plumb
