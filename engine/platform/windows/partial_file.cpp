#include "platform/partial_file.h"

#include <optional>

#include "platform/cache_files.h"
#include "platform/windows/win32.h"

namespace plumb {
namespace {

class WindowsPartial final : public PartialFile {
 public:
  explicit WindowsPartial(std::string path)
      : path_(std::move(path)), size_(regular_file_size(path_).value_or(0)) {}

  ~WindowsPartial() override {
    file_.reset();
    if (size_ == 0) remove_file(path_);
  }

  // At its end.
  Result<HANDLE> opened() {
    if (!file_ || !file_->valid()) file_.emplace(win32::open(path_, GENERIC_WRITE, OPEN_ALWAYS));
    const LARGE_INTEGER end{.QuadPart = static_cast<LONGLONG>(size_)};
    if (!file_->valid() || !::SetFilePointerEx(file_->get(), end, nullptr, FILE_BEGIN))
      return win32::last_write_failure(path_);
    return file_->get();
  }

  uint64_t size() const override { return size_; }

  Status write(std::span<const std::byte> bytes) override {
    TRY(win32::write_all(TRY(opened()), path_, bytes));
    size_ += bytes.size();
    return {};
  }

  Status clear() override {
    size_ = 0;
    return ::SetEndOfFile(TRY(opened())) ? Status() : win32::last_write_failure(path_);
  }

  // A reader does not share the file with a writer.
  void allow_reading() override { file_.reset(); }

  Status commit(const std::string& path) override {
    if (!::FlushFileBuffers(TRY(opened())) && ::GetLastError() != ERROR_INVALID_FUNCTION)
      return win32::last_write_failure(path_);
    file_.reset();
    return win32::replace_file(win32::native_path(path_), path);
  }

 private:
  std::string path_;
  uint64_t size_;
  std::optional<win32::Handle> file_;
};

}  // namespace

Result<std::unique_ptr<PartialFile>> open_partial(const std::string& path) {
  auto file = std::make_unique<WindowsPartial>(path);
  TRY(file->opened());
  return file;
}

}  // namespace plumb
