#pragma once

#include <string>
#include <vector>

#include "platform/file_tree.h"

// A fuzzer's input is a small archive of sparse files, so that a terabyte costs nothing.
namespace plumb::fuzz {

struct VirtualFile {
  std::string name;
  std::string bytes;
  uint64_t size = 0;  // Beyond `bytes` are zeros; below, the file is cut. 0 means just `bytes`.

  uint64_t length() const { return size != 0 ? size : bytes.size(); }
};

// Each file is a marker, its name, a newline, 8 bytes of size, and its bytes.
std::vector<VirtualFile> unpack(std::string_view input);
std::string pack(const std::vector<VirtualFile>& files);

SourcePtr source_of(VirtualFile file);

// The folder that holds `files`.
Location folder_of(std::vector<VirtualFile> files);

}  // namespace plumb::fuzz
