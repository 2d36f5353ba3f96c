#include "platform/file.h"
#include "platform/partial_names.h"
#include "platform/temporary_folder.h"
#include "platform/windows/win32.h"

namespace plumb {

void remove_if_abandoned(const std::string& path, uint32_t process) {
  const win32::Handle writer(::OpenProcess(SYNCHRONIZE, FALSE, process));
  const bool has_ended = writer.valid() ? ::WaitForSingleObject(writer.get(), 0) == WAIT_OBJECT_0
                                        : ::GetLastError() == ERROR_INVALID_PARAMETER;
  if (!has_ended) return;
  if (is_directory(path)) {
    const TemporaryFolder removed(path);
    return;
  }
  // With no sharing, this fails while a run on another machine has the file open.
  const win32::Handle removed(::CreateFileW(win32::native_path(path).c_str(), DELETE, 0, nullptr,
                                            OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, nullptr));
}

}  // namespace plumb
