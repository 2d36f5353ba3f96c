#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/byte_source.h"
#include "base/result.h"

namespace plumb {

static_assert(std::endian::native == std::endian::little, "Plumbline needs a little-endian host");

// Reads a header front to back, and owns the bounds checks: nothing is allocated for a count until
// the file is known to hold that much. `what` names the field in a finding.
class Reader {
 public:
  // A header longer than `byte_limit` is refused, however long the file.
  Reader(const ByteSource& source, uint64_t byte_limit) : source_(source), limit_(byte_limit) {}

  uint64_t offset() const { return offset_; }

  // Fails unless `count` is within `count_limit`, and that many items of `width` bytes remain.
  Status expect(uint64_t count, uint64_t count_limit, uint64_t width, std::string_view what) const;

  Status read(std::span<std::byte> out, std::string_view what);
  Result<std::string> bytes(uint64_t count, uint64_t count_limit, std::string_view what);

  // Appends as many as `count` strings that each follow a 64-bit length, for as long as they are
  // valid and buffered. This is a fast path: the caller reads the next one in the usual way.
  void take_buffered_strings(uint64_t count, uint64_t length_limit, std::vector<std::string>& out);

  template <class T>
    requires std::is_arithmetic_v<T>
  Result<T> number(std::string_view what) {
    T value{};
    TRY(read(std::as_writable_bytes(std::span(&value, 1)), what));
    return value;
  }

 private:
  const ByteSource& source_;
  uint64_t limit_;
  uint64_t offset_ = 0;  // Never past the end of source_.
  std::vector<std::byte> window_;
  uint64_t window_offset_ = 0;
};

}  // namespace plumb
