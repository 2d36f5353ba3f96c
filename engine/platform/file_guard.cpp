#include "platform/file_guard.h"

#include <atomic>

#include "platform/file.h"

namespace plumb {
namespace {

std::atomic<FileGuard*> current_guard = nullptr;

}  // namespace

FileGuard::FileGuard() : outer_(current_guard.exchange(this)) {}
FileGuard::~FileGuard() { current_guard = outer_; }

Status guard_reading(const std::string& path) {
  FileGuard* guard = current_guard;
  return guard != nullptr ? guard->allow_reading(path) : Status();
}

Status guard_writing(const std::string& path) {
  FileGuard* guard = current_guard;
  return guard != nullptr ? guard->allow_writing(path) : Status();
}

Result<SourcePtr> open_file(const std::string& path) {
  TRY(guard_reading(path));
  return open_unguarded(path);
}

}  // namespace plumb
