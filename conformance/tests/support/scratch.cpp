#include "conformance/tests/support/scratch.h"

#include <cstdlib>
#include <filesystem>

#include "conformance/tests/support/expect.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/process.h"

namespace plumb {
namespace {

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    ::setenv(name.c_str(), value->c_str(), 1);
  } else {
    ::unsetenv(name.c_str());
  }
}

}  // namespace

ScratchFolder::ScratchFolder() : path_(std::filesystem::temp_directory_path() / "plumb-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::path(std::string_view name) const { return join_path(path_, name); }

std::string ScratchFolder::write(std::string_view name, std::string_view bytes) const {
  std::filesystem::create_directories(parent_path(path(name)));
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
