#include "platform/temporary_folder.h"

#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/partial_names.h"
#include "platform/windows/win32.h"

namespace plumb {
namespace {

void remove_tree(const std::string& path) {
  const std::wstring native = win32::native_path(path);
  constexpr DWORD kind = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT;
  if ((::GetFileAttributesW(native.c_str()) & kind) == FILE_ATTRIBUTE_DIRECTORY) {
    for (const std::string& name : list_directory(path)) remove_tree(join_path(path, name));
  }
  if (!::RemoveDirectoryW(native.c_str())) remove_file(path);
}

}  // namespace

// Under %TMP%, which is the user's own.
Result<std::unique_ptr<TemporaryFolder>> TemporaryFolder::create() {
  const std::string parent = win32::narrow(
      win32::text_from([](wchar_t* out, DWORD room) { return ::GetTempPathW(room, out); }));
  clear_abandoned_partials(parent);
  while (true) {
    std::string path = partial_path(parent, ::GetCurrentProcessId());
    if (::CreateDirectoryW(win32::native_path(path).c_str(), nullptr))
      return std::make_unique<TemporaryFolder>(std::move(path));
    if (::GetLastError() != ERROR_ALREADY_EXISTS) return win32::last_write_failure(parent);
  }
}

TemporaryFolder::~TemporaryFolder() { remove_tree(path_); }

}  // namespace plumb
