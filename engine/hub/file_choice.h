#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "hub/hub.h"
#include "hub/hub_name.h"

namespace plumb {

// One commit of a repository, on the hub or in the cache.
class RepoFiles {
 public:
  virtual ~RepoFiles() = default;

  virtual Result<bool> has(const std::string& path) = 0;
  virtual std::vector<std::string> known_paths() const = 0;  // Without a listing, not all of them.
  virtual Result<Json> read_index(const std::string& path) = 0;
};

struct FileChoice {
  std::vector<std::string> files;  // Small ones first.
  std::string result;              // The file or folder to load; empty for the top folder.
  bool lacks_tokenizer = false;
};

// The files that a run needs, and no others.
Result<FileChoice> choose_files(RepoFiles& repo, const HubName& name, Wanted wanted);

// Every part of PREFIX-00002-of-00003.gguf, in order. Any other path is its own only part.
std::vector<std::string> split_gguf_parts(const std::string& path);

}  // namespace plumb
