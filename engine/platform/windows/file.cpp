#include "platform/file.h"

#include <tuple>

#include "platform/file_findings.h"
#include "platform/file_guard.h"
#include "platform/process.h"
#include "platform/standard_input.h"
#include "platform/standard_output.h"
#include "platform/windows/win32.h"

namespace plumb {
namespace {

Finding last_read_failure(const std::string& path) {
  const DWORD error = ::GetLastError();
  if (error == ERROR_SHARING_VIOLATION) {
    return failure(Code::file_changed, "another program has the file open, and may write to it",
                   {{"file", path}});
  }
  const bool absent =
      error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND || error == ERROR_INVALID_NAME;
  return cannot_read(path, win32::error_text(error), absent);
}

std::optional<uint64_t> size_of(const win32::Handle& file) {
  LARGE_INTEGER size{};
  if (!::GetFileSizeEx(file.get(), &size)) return std::nullopt;
  return size.QuadPart;
}

using FileFacts = std::optional<BY_HANDLE_FILE_INFORMATION>;

FileFacts facts_of(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION facts{};
  return ::GetFileInformationByHandle(file, &facts) ? FileFacts(facts) : std::nullopt;
}

// Of what the path leads to, through any links.
FileFacts facts_of(const std::string& path) {
  return facts_of(win32::open(path, FILE_READ_ATTRIBUTES).get());
}

bool are_one_file(const FileFacts& first, const FileFacts& second) {
  const auto identity = [](const BY_HANDLE_FILE_INFORMATION& facts) {
    return std::tuple(facts.dwVolumeSerialNumber, facts.nFileIndexHigh, facts.nFileIndexLow);
  };
  return first && second && identity(*first) == identity(*second);
}

// The file is opened for overlapped reads, since otherwise threads would take turns at it.
class FileSource final : public ByteSource {
 public:
  FileSource(std::string path, win32::Handle file, uint64_t size)
      : path_(std::move(path)), file_(std::move(file)), size_(size) {}

  std::string name() const override { return path_; }
  uint64_t size() const override { return size_; }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const win32::Handle done(::CreateEventW(nullptr, TRUE, FALSE, nullptr));
    if (!done.valid()) return last_read_failure(path_);
    while (!out.empty()) {
      OVERLAPPED request{};
      request.Offset = static_cast<DWORD>(offset);
      request.OffsetHigh = static_cast<DWORD>(offset >> 32);
      request.hEvent = done.get();
      const bool started = ::ReadFile(file_.get(), out.data(), win32::transfer_size(out.size()),
                                      nullptr, &request) ||
                           ::GetLastError() == ERROR_IO_PENDING;
      DWORD got = 0;
      const bool ended = started && ::GetOverlappedResult(file_.get(), &request, &got, TRUE);
      if (!ended && ::GetLastError() != ERROR_HANDLE_EOF) return last_read_failure(path_);
      if (got == 0) {
        return cut_while_read(path_, size_of(file_).value_or(0),
                              std::max(size_, offset + out.size()));
      }
      offset += got;
      out = out.subspan(got);
    }
    return {};
  }

 private:
  std::string path_;
  win32::Handle file_;
  uint64_t size_;
};

}  // namespace

// Writing is not shared, so the file cannot change while it is open.
Result<SourcePtr> open_unguarded(const std::string& path) {
  win32::Handle file(::CreateFileW(win32::native_path(path).c_str(), GENERIC_READ,
                                   FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                                   FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  if (!file.valid()) return last_read_failure(path);
  if (!win32::is_regular(file)) return not_a_regular_file(path);
  const std::optional<uint64_t> size = size_of(file);
  if (!size) return last_read_failure(path);
  return std::make_shared<FileSource>(path, std::move(file), *size);
}

Result<std::string> read_stream(const std::string& path, uint64_t limit) {
  TRY(guard_reading(path));
  const bool standard = path == "-";
  const win32::Handle opened = standard ? win32::Handle(nullptr) : win32::open(path, GENERIC_READ);
  if (!standard && !opened.valid()) return last_read_failure(path);
  if (!standard && win32::is_regular(opened) && size_of(opened) > limit)
    return stream_too_long(path, limit);
  const HANDLE file = standard ? ::GetStdHandle(STD_INPUT_HANDLE) : opened.get();
  std::string bytes;
  std::string chunk(64 << 10, '\0');
  while (bytes.size() <= limit) {
    if (standard && input_is_terminal()) {
      TRY(check_interrupt());
      if (input_arrives_within(100) && !TRY(read_arrived_input(bytes))) return bytes;
      continue;
    }
    DWORD got = 0;
    // A pipe ends with an error.
    if (!::ReadFile(file, chunk.data(), win32::transfer_size(chunk.size()), &got, nullptr) &&
        ::GetLastError() != ERROR_BROKEN_PIPE) {
      return last_read_failure(path);
    }
    TRY(check_interrupt());
    if (got == 0) return bytes;
    bytes.append(chunk, 0, got);
  }
  return stream_too_long(path, limit);
}

bool path_exists(const std::string& path) {
  // A file that may not be opened is still there.
  return win32::open(path, FILE_READ_ATTRIBUTES).valid() ||
         ::GetLastError() == ERROR_ACCESS_DENIED || ::GetLastError() == ERROR_SHARING_VIOLATION;
}

bool is_directory(const std::string& path) {
  const auto facts = facts_of(path);
  return facts && (facts->dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

bool is_read_only(const std::string& path) {
  const auto facts = facts_of(path);
  if (!facts) return false;
  if ((facts->dwFileAttributes & FILE_ATTRIBUTE_READONLY) != 0) return true;
  const win32::Handle writable = win32::open(path, GENERIC_WRITE);
  return !writable.valid() && ::GetLastError() == ERROR_ACCESS_DENIED;
}

bool is_standard_input(const std::string& path) {
  return are_one_file(facts_of(path), facts_of(::GetStdHandle(STD_INPUT_HANDLE)));
}

bool is_standard_output(const std::string& path) { return path == standard_output; }

bool same_file(const std::string& a, const std::string& b) {
  return are_one_file(facts_of(a), facts_of(b));
}

std::optional<std::string> follow_link(const std::string& path) {
  const win32::Handle link =
      win32::open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  FILE_ATTRIBUTE_TAG_INFO kind{};
  if (!link.valid() ||
      !::GetFileInformationByHandleEx(link.get(), FileAttributeTagInfo, &kind, sizeof(kind)) ||
      (kind.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0 ||
      kind.ReparseTag != IO_REPARSE_TAG_SYMLINK) {
    return std::nullopt;
  }
  const win32::Handle target = win32::open(path, FILE_READ_ATTRIBUTES);
  const std::string found = win32::narrow(win32::text_from([&](wchar_t* out, DWORD room) {
    return ::GetFinalPathNameByHandleW(target.get(), out, room, 0);
  }));
  if (found.starts_with(R"(\\?\UNC\)")) return "\\" + found.substr(7);
  if (found.starts_with(R"(\\?\)")) return found.substr(4);
  return std::nullopt;
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  WIN32_FIND_DATAW entry{};
  const HANDLE first = ::FindFirstFileW(win32::native_path(join_path(path, "*")).c_str(), &entry);
  if (first == INVALID_HANDLE_VALUE) return names;
  const std::unique_ptr<void, decltype(&::FindClose)> search(first, ::FindClose);
  do {
    std::string name = win32::narrow(entry.cFileName);
    if (name != "." && name != "..") names.push_back(std::move(name));
  } while (::FindNextFileW(search.get(), &entry));
  std::ranges::sort(names);
  return names;
}

}  // namespace plumb
