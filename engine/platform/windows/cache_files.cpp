// The rest of this header serves downloads, or is in refusals.cpp.

#include "platform/cache_files.h"

#include "base/byte_source.h"
#include "platform/file.h"
#include "platform/partial_names.h"
#include "platform/process.h"
#include "platform/windows/win32.h"

namespace plumb {

std::optional<uint64_t> regular_file_size(const std::string& path) {
  const win32::Handle file = win32::open(path, FILE_READ_ATTRIBUTES);
  LARGE_INTEGER size{};
  if (!win32::is_regular(file) || !::GetFileSizeEx(file.get(), &size)) return std::nullopt;
  return size.QuadPart;
}

Status make_folders(const std::string& path) {
  if (is_directory(path)) return {};
  const std::string parent = parent_path(path);
  if (parent != path) TRY(make_folders(parent));
  if (::CreateDirectoryW(win32::native_path(path).c_str(), nullptr)) return {};
  Finding refusal = win32::last_write_failure(path);
  return is_directory(path) ? Status() : Status(std::move(refusal));
}

void remove_file(const std::string& path) { ::DeleteFileW(win32::native_path(path).c_str()); }

Status write_cache_file(const std::string& path, std::string_view bytes) {
  const std::string folder = parent_path(path);
  clear_abandoned_partials(folder);
  const std::string draft = partial_path(folder, ::GetCurrentProcessId());
  win32::Handle file = win32::open(draft, GENERIC_WRITE, CREATE_ALWAYS);
  if (!file.valid()) return win32::last_write_failure(path);
  Status outcome = win32::write_all(file.get(), path, bytes_of(bytes));
  file.close();
  if (outcome.ok() && !::MoveFileExW(win32::native_path(draft).c_str(),
                                     win32::native_path(path).c_str(), MOVEFILE_REPLACE_EXISTING)) {
    outcome = win32::last_write_failure(path);
  }
  if (!outcome.ok()) remove_file(draft);
  return outcome;
}

int64_t modification_time(const std::string& path) {
  constexpr int64_t ticks_a_second = 10'000'000;
  constexpr int64_t seconds_from_1601_to_1970 = 11'644'473'600;
  FILETIME time{};
  if (!::GetFileTime(win32::open(path, FILE_READ_ATTRIBUTES).get(), nullptr, nullptr, &time))
    return 0;
  const int64_t ticks = int64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime;
  return ticks / ticks_a_second - seconds_from_1601_to_1970;
}

void mark_as_modified(const std::string& path) {
  FILETIME now{};
  ::GetSystemTimeAsFileTime(&now);
  ::SetFileTime(win32::open(path, FILE_WRITE_ATTRIBUTES).get(), nullptr, nullptr, &now);
}

std::optional<std::string> user_cache_folder(std::string_view name) {
  std::optional<std::string> caches = environment_variable("XDG_CACHE_HOME");
  if (!caches) caches = environment_variable("LOCALAPPDATA");
  if (!caches) return std::nullopt;
  return join_path(join_path(*caches, "plumbline"), name);
}

}  // namespace plumb
