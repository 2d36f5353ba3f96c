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

Result<std::unique_ptr<TemporaryFolder>> TemporaryFolder::create() {
  const std::string parent = win32::temporary_path();
  clear_abandoned_partials(parent);
  while (true) {
    std::string path = partial_path(parent, ::GetCurrentProcessId());
    if (::CreateDirectoryW(win32::native_path(path).c_str(), nullptr))
      return std::make_unique<TemporaryFolder>(std::move(path));
    if (::GetLastError() != ERROR_ALREADY_EXISTS) return win32::last_write_failure(parent);
  }
}

TemporaryFolder::~TemporaryFolder() { remove_tree(path_); }

// A hard link cannot cross volumes, and a symbolic one needs Developer Mode.
Status TemporaryFolder::link(const std::string& name, const std::string& target) const {
  constexpr DWORD without_privilege = 2;  // MinGW has no name for it.
  const std::string path = join_path(path_, name);
  TRY(make_folders(parent_path(path)));
  const std::wstring made = win32::native_path(path);
  const std::wstring source = win32::native_path(follow_link(target).value_or(target));
  if (::CreateHardLinkW(made.c_str(), source.c_str(), nullptr) ||
      (::CreateSymbolicLinkW(made.c_str(), source.c_str(), without_privilege) &&
       path_exists(path)) ||
      ::CopyFileW(source.c_str(), made.c_str(), TRUE))
    return {};
  return win32::last_write_failure(path);
}

}  // namespace plumb
