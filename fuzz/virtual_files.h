#pragma once

#include <string>
#include <vector>

#include "platform/file_tree.h"

// A fuzzer's input is a small archive of sparse files, so that a terabyte costs nothing.
namespace plumb::fuzz {

struct VirtualFile {
  std::string name;
  std::string bytes;
  uint64_t size = 0;  // Beyond the bytes are zeros; below, the file is cut. 0 means just the bytes.
  uint64_t hole_at = 0;  // Before this one of `bytes` stand `hole_bytes` zeros.
  uint64_t hole_bytes = 0;
  uint64_t failing_read = 0;  // Counts from 1; 0 is none.
  // Scanning megabytes of zeros costs a hundred ordinary runs, so such reads fail unless this is
  // set. It also asks a target for its slower checks.
  bool thorough = false;

  uint64_t length() const;
};

using Files = std::vector<VirtualFile>;

// Each file is a marker, its name, a newline, its numbers, and its bytes.
Files unpack(std::string_view input);
std::string pack(const Files& files);

SourcePtr source_of(VirtualFile file);

// The folder that holds `files`.
Location folder_of(Files files);

}  // namespace plumb::fuzz
