#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "base/result.h"
#include "platform/file_lock.h"

namespace plumb {

using ChunkKey = std::array<uint64_t, 2>;

ChunkKey key_of(std::string_view bytes);

// A content-addressed LRU cache of weight chunks on a worker's disk. Each is verified when it is
// read, and a disk that fails only makes the cache miss.
class ChunkCache {
 public:
  // Fails if the folder cannot be written, or another process has it.
  static Result<std::unique_ptr<ChunkCache>> open(const std::string& folder, uint64_t most_bytes);

  // A job never evicts its own chunks, so a share larger than the cache keeps its first chunks
  // there instead of thrashing.
  void start_job() { in_use_.clear(); }

  std::optional<std::string> find(const ChunkKey& key);
  void keep(std::string_view bytes);

 private:
  struct Entry {
    uint64_t bytes = 0;
    int64_t last_use = 0;
  };

  bool make_room(uint64_t bytes);
  void note_use(const std::string& name, uint64_t bytes);
  void forget(const std::string& name);

  std::string folder_;
  uint64_t most_bytes_ = 0;
  std::unique_ptr<FileLock> lock_;
  std::map<std::string, Entry> entries_;
  std::set<std::pair<int64_t, std::string>> by_age_;
  std::set<std::string> in_use_;
  uint64_t bytes_ = 0;
  int64_t clock_ = 0;  // Later than every use so far.
};

}  // namespace plumb
