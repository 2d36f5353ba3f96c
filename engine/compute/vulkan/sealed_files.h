#pragma once

#include "base/hash.h"
#include "platform/cache_files.h"
#include "platform/file.h"

// Cache files that start with their checksum, since drivers crash on damaged ones.
namespace plumb::vulkan {

constexpr uint64_t largest_sealed_bytes = 256 << 20;

inline std::string seal_of(std::string_view data) {
  return format_hash(hash_bytes(bytes_of(data)));
}

// Empty unless the file is there and whole.
inline std::string sealed_content(const std::string& path) {
  if (!regular_file_size(path)) return "";
  const Result<std::string> file = read_stream(path, largest_sealed_bytes);
  const size_t seal_bytes = seal_of("").size();
  if (!file.ok() || file->size() < seal_bytes) return "";
  std::string data = file->substr(seal_bytes);
  return file->starts_with(seal_of(data)) ? data : "";
}

// Failing only makes the next start slower.
inline void write_sealed(const std::string& path, const std::string& data) {
  if (make_folders(parent_path(path)).ok())
    static_cast<void>(write_cache_file(path, seal_of(data) + data));
}

}  // namespace plumb::vulkan
