#include "conformance/replay/row_cache.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

// A file is this, the hash of the rows as text, and the rows.
constexpr std::string_view rows_magic = "plumbline-rows 1\n";
constexpr std::string_view rows_ending = ".rows";
constexpr uint64_t most_cached_bytes = uint64_t{1} << 30;

std::string rows_header(uint64_t key, std::string_view rows) {
  return std::string(rows_magic) + format_hash(hash_bytes(bytes_of(rows), key));
}

std::string rows_path(const std::string& folder, uint64_t key) {
  return join_path(folder, format_hash(key).append(rows_ending));
}

void drop_least_recent(const std::string& folder) {
  std::vector<std::pair<int64_t, std::string>> files;
  for (const std::string& name : list_directory(folder)) {
    const std::string path = join_path(folder, name);
    if (name.ends_with(rows_ending)) files.emplace_back(modification_time(path), path);
  }
  std::ranges::sort(files, std::greater());
  uint64_t bytes = 0;
  for (const auto& [time, path] : files) {
    bytes += regular_file_size(path).value_or(0);
    if (bytes > most_cached_bytes) remove_file(path);
  }
}

}  // namespace

std::optional<LogProbabilities> cached_rows(uint64_t key, uint64_t rows, uint64_t columns) {
  const auto folder = user_cache_folder("reference");
  if (!folder) return std::nullopt;
  const std::string path = rows_path(*folder, key);
  const uint64_t start = rows_header(key, "").size();
  const uint64_t size = start + rows * columns * sizeof(float);
  if (regular_file_size(path) != size) return std::nullopt;
  const Result<std::string> bytes = read_stream(path, size);
  if (!bytes.ok() || bytes->size() != size ||
      !bytes->starts_with(rows_header(key, std::string_view(*bytes).substr(start)))) {
    return std::nullopt;
  }
  mark_as_modified(path);
  LogProbabilities found(rows, std::vector<float>(columns));
  for (uint64_t row = 0; row < rows; ++row) {
    std::memcpy(found[row].data(), &(*bytes)[start + row * columns * sizeof(float)],
                columns * sizeof(float));
  }
  return found;
}

void cache_rows(uint64_t key, const LogProbabilities& rows) {
  const auto folder = user_cache_folder("reference");
  if (!folder || !make_folders(*folder).ok()) return;
  std::string bytes;
  for (const std::vector<float>& row : rows) {
    bytes.append(reinterpret_cast<const char*>(row.data()), row.size() * sizeof(float));
  }
  if (write_cache_file(rows_path(*folder, key), rows_header(key, bytes) + bytes).ok())
    drop_least_recent(*folder);
}

}  // namespace plumb
