#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "base/result.h"

// A checksum is lower-case hexadecimal, and its length tells its kind, as on the hub: 64 digits
// are the SHA-256 of the content, and 40 are git's blob id.
namespace plumb {

constexpr size_t sha256_digits = 64;
constexpr size_t git_id_digits = 40;

bool is_hex(std::string_view text, size_t digits);

// The checksum that an ETag holds, or empty if it is of neither kind.
std::string checksum_in_etag(std::string_view etag);

std::string sha256_of(std::string_view bytes);

// The checksum of `total_bytes` that come in order, of the same kind as `like`.
class RunningChecksum {
 public:
  RunningChecksum(std::string_view like, uint64_t total_bytes);
  ~RunningChecksum();

  void add(std::span<const std::byte> bytes);
  Result<std::string> finish(std::string_view file);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A file's checksum of the same kind as `like`; SHA-256 if that is empty.
Result<std::string> file_checksum(const std::string& path, std::string_view like,
                                  std::string_view what, const Progress& progress);

Finding checksum_mismatch(std::string_view url, std::string_view expected, std::string_view actual);

}  // namespace plumb
