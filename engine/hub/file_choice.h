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

  // Fails if the hub gave no whole listing, so that a search of known_paths() would mislead.
  virtual Status check_listed() const { return {}; }
};

struct FileChoice {
  std::vector<std::string> files;  // Small ones first.
  std::string result;              // The file or folder to load; empty for the top folder.
  bool lacks_tokenizer = false;
  bool searched = false;  // The choice rests on known_paths().
  // A file missing from known_paths() might have been a better choice.
  bool by_elimination = false;
};

// The files that a run needs, and no others.
Result<FileChoice> choose_files(RepoFiles& repo, const HubName& name, Wanted wanted);

}  // namespace plumb
