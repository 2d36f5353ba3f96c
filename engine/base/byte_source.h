#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace plumb {

// Bytes with random access: a file, an embedded fixture, generated weights. Parsers see only this.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual std::string name() const = 0;  // For findings.
  virtual uint64_t size() const = 0;

  // True if every read costs a download, so that weights are best left unread.
  virtual bool is_remote() const { return false; }

  // Fills all of `out` or fails. Safe to call from several threads.
  virtual Status read_at(uint64_t offset, std::span<std::byte> out) const = 0;
};

using SourcePtr = std::shared_ptr<const ByteSource>;

// Where writers put their bytes.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual Status write(std::span<const std::byte> bytes) = 0;
};

// Files that belong together, by relative name: a folder on disk, or one inside the program.
class Folder {
 public:
  virtual ~Folder() = default;

  virtual std::string name() const = 0;
  virtual bool has(std::string_view file) const = 0;
  virtual Result<SourcePtr> open(std::string_view file) const = 0;
};

SourcePtr memory_source(std::string name, std::string bytes);

// The whole of a source that is at most `limit` bytes long.
Result<std::string> read_all(const ByteSource& source, uint64_t limit);

// `needed_bytes` is how long the file would have to be to hold `what`.
Finding truncated_file(std::string_view file, uint64_t file_bytes, uint64_t needed_bytes,
                       std::string_view what);

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace plumb
