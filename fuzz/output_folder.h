#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

namespace plumb::fuzz {

// For code that works only on real files. A process has one at a time.
class OutputFolder {
 public:
  OutputFolder() { std::filesystem::create_directory(folder_); }
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string path(std::string_view name) const { return folder_ / name; }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("plumb-fuzz-" + std::to_string(getpid()));
};

}  // namespace plumb::fuzz
