#include "platform/cache_files.h"

#include "base/byte_source.h"
#include "platform/file.h"
#include "platform/partial_names.h"
#include "platform/process.h"
#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <sddl.h>

namespace plumb {
namespace {

using LocalMemory = std::unique_ptr<void, decltype(&::LocalFree)>;

// Null if it cannot be made. It names the user, since an administrator's files belong to a group.
LocalMemory access_for_this_user_only() {
  HANDLE opened = nullptr;
  ::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &opened);
  const win32::Handle token(opened);
  struct {
    TOKEN_USER user;
    std::byte sid[SECURITY_MAX_SID_SIZE];
  } facts{};
  DWORD bytes = 0;
  wchar_t* sid = nullptr;
  void* descriptor = nullptr;
  if (::GetTokenInformation(token.get(), TokenUser, &facts, sizeof(facts), &bytes) &&
      ::ConvertSidToStringSidW(facts.user.User.Sid, &sid)) {
    const LocalMemory owner(sid, ::LocalFree);
    const std::wstring rules = L"D:P(A;;FA;;;" + std::wstring(sid) + L")";
    ::ConvertStringSecurityDescriptorToSecurityDescriptorW(rules.c_str(), SDDL_REVISION_1,
                                                           &descriptor, nullptr);
  }
  return {descriptor, ::LocalFree};
}

}  // namespace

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

bool can_write_in(const std::string& folder) {
  const std::string nearest = nearest_existing(folder);
  // The root of a drive lets users add folders, but no files.
  const DWORD access = nearest == folder ? FILE_ADD_FILE : FILE_ADD_SUBDIRECTORY;
  return is_directory(nearest) && win32::open(nearest, access).valid();
}

void remove_file(const std::string& path) { ::DeleteFileW(win32::native_path(path).c_str()); }

Status write_cache_file(const std::string& path, std::string_view bytes) {
  const std::string folder = parent_path(path);
  clear_abandoned_partials_once(folder);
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

Status write_secret_file(const std::string& path, std::string_view bytes) {
  const LocalMemory access = access_for_this_user_only();
  if (!access) return win32::last_write_failure(path);
  SECURITY_ATTRIBUTES attributes{sizeof(attributes), access.get(), FALSE};
  win32::Handle file(::CreateFileW(win32::native_path(path).c_str(), GENERIC_WRITE, 0, &attributes,
                                   CREATE_NEW, FILE_FLAG_WRITE_THROUGH, nullptr));
  if (!file.valid()) return win32::last_write_failure(path);
  Status outcome = win32::write_all(file.get(), path, bytes_of(bytes));
  file.close();
  if (!outcome.ok()) remove_file(path);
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

// A hard link, since ordinary users may make no symbolic ones. A target that is another user's can
// be neither linked nor moved.
Status link_file(const std::string& target, const std::string& link) {
  const std::wstring source = win32::native_path(follow_link(target).value_or(target));
  const std::string draft = partial_path(parent_path(link), ::GetCurrentProcessId());
  const std::wstring fresh = win32::native_path(draft);
  remove_file(draft);
  if (!::CreateHardLinkW(fresh.c_str(), source.c_str(), nullptr)) {
    if (::MoveFileExW(source.c_str(), win32::native_path(link).c_str(), MOVEFILE_REPLACE_EXISTING))
      return {};
    if (!::CopyFileW(source.c_str(), fresh.c_str(), TRUE)) return win32::last_write_failure(link);
  }
  Status outcome = win32::replace_file(fresh, link);
  remove_file(draft);
  return outcome;
}

Result<std::string> private_temporary_folder() {
  std::string folder = join_path(win32::temporary_path(), "plumbline");
  TRY(make_folders(folder));
  return folder;
}

}  // namespace plumb
