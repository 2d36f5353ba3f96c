#include "conformance/test_support/scratch.h"

#include <cstdlib>
#include <fstream>
#include <random>

#include "conformance/test_support/expect.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/process.h"

#ifdef _WIN32
#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <winioctl.h>
#endif

namespace plumb {
namespace {

void set_variable(const std::string& name, const std::optional<std::string>& value) {
#ifdef _WIN32
  ::_wputenv_s(win32::wide(name).c_str(), win32::wide(value.value_or("")).c_str());
#else
  if (value) {
    ::setenv(name.c_str(), value->c_str(), 1);
  } else {
    ::unsetenv(name.c_str());
  }
#endif
}

}  // namespace

std::filesystem::path standard_path(std::string_view path) {
  return std::u8string(path.begin(), path.end());
}

void make_sparse_file(const std::string& path) {
  if (!std::ofstream(standard_path(path))) throw std::runtime_error("cannot make " + path);
#ifdef _WIN32
  DWORD unused = 0;
  ::DeviceIoControl(win32::open(path, GENERIC_WRITE).get(), FSCTL_SET_SPARSE, nullptr, 0, nullptr,
                    0, &unused, nullptr);
#endif
}

ScratchFolder::ScratchFolder() {
  const std::u8string parent = std::filesystem::temp_directory_path().u8string();
  do {
    const std::string name = "plumb-" + std::to_string(std::random_device()());
    path_ = join_path(std::string(parent.begin(), parent.end()), name);
  } while (!std::filesystem::create_directory(standard_path(path_)));
  std::filesystem::permissions(standard_path(path_), std::filesystem::perms::owner_all);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(standard_path(path_), ignored);
}

std::string ScratchFolder::path(std::string_view name) const { return join_path(path_, name); }

std::string ScratchFolder::write(std::string_view name, std::string_view bytes) const {
  std::filesystem::create_directories(standard_path(parent_path(path(name))));
  must(write_file(path(name), bytes));
  return path(name);
}

ScopedVariable::ScopedVariable(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)), before_(environment_variable(name_.c_str())) {
  set_variable(name_, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, before_); }

Status StringSink::write(std::span<const std::byte> more) {
  bytes.append(reinterpret_cast<const char*>(more.data()), more.size());
  return {};
}

std::string file_bytes(const std::string& path) { return must(read_stream(path, UINT32_MAX)); }

}  // namespace plumb
