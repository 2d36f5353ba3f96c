#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_source.h"

namespace plumb {

// One of our UTF-8 paths, for the standard library.
std::filesystem::path standard_path(std::string_view path);

// An empty file whose holes will take no room. On Windows that has to be asked for.
void make_sparse_file(const std::string& path);

// A temporary folder that goes away with the test.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  std::string path(std::string_view name) const;

  // Makes the folders on the way too, and returns the path.
  std::string write(std::string_view name, std::string_view bytes) const;

 private:
  std::string path_;
};

// Sets a variable, or unsets it, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

struct StringSink final : ByteSink {
  Status write(std::span<const std::byte> more) override;
  std::string bytes;
};

std::string file_bytes(const std::string& path);

}  // namespace plumb
