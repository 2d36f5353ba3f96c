#include "transport/chunk_cache.h"

#include "base/hash.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

std::string file_of(const ChunkKey& key) { return format_hash(key[0]) + format_hash(key[1]); }

}  // namespace

ChunkKey key_of(std::string_view bytes) {
  return {hash_bytes(bytes_of(bytes), 0), hash_bytes(bytes_of(bytes), 1)};
}

Result<std::unique_ptr<ChunkCache>> ChunkCache::open(const std::string& folder,
                                                     uint64_t most_bytes) {
  auto cache = std::make_unique<ChunkCache>();
  cache->folder_ = join_path(folder, "chunks-v1");
  cache->most_bytes_ = most_bytes;
  TRY(make_folders(cache->folder_));
  cache->lock_ = TRY(try_lock_file(join_path(cache->folder_, "lock")));
  if (!cache->lock_) {
    return failure(Code::write_failed, "another worker is using this cache", {{"folder", folder}},
                   "give each worker a --cache folder of its own");
  }
  for (const std::string& name : list_directory(cache->folder_)) {
    const std::string path = join_path(cache->folder_, name);
    if (name.ends_with(".tmp")) remove_file(path);
    if (name.size() != file_of({}).size()) continue;
    const Entry entry{regular_file_size(path).value_or(0), modification_time(path)};
    cache->entries_[name] = entry;
    cache->by_age_.emplace(entry.last_use, name);
    cache->bytes_ += entry.bytes;
    cache->clock_ = std::max(cache->clock_, entry.last_use + 1);
  }
  cache->make_room(0);
  return cache;
}

std::optional<std::string> ChunkCache::find(const ChunkKey& key) {
  const std::string name = file_of(key);
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) return std::nullopt;
  const std::string path = join_path(folder_, name);
  const Result<SourcePtr> file = open_file(path);
  Result<std::string> bytes = file.ok() ? read_all(**file, entry->second.bytes) : file.status();
  if (!bytes.ok() || key_of(*bytes) != key) {
    forget(name);
    return std::nullopt;
  }
  mark_as_modified(path);
  note_use(name, bytes->size());
  return bytes.take();
}

void ChunkCache::keep(std::string_view bytes) {
  const std::string name = file_of(key_of(bytes));
  if (entries_.contains(name) || !make_room(bytes.size())) return;
  if (write_cache_file(join_path(folder_, name), bytes).ok()) note_use(name, bytes.size());
}

bool ChunkCache::make_room(uint64_t bytes) {
  if (bytes > most_bytes_) return false;
  while (bytes_ > most_bytes_ - bytes) {
    const std::string oldest = by_age_.begin()->second;
    if (in_use_.contains(oldest)) return false;
    forget(oldest);
  }
  return true;
}

void ChunkCache::note_use(const std::string& name, uint64_t bytes) {
  Entry& entry = entries_[name];
  by_age_.erase({entry.last_use, name});
  bytes_ = bytes_ - entry.bytes + bytes;
  entry = {bytes, clock_++};
  by_age_.emplace(entry.last_use, name);
  in_use_.insert(name);
}

void ChunkCache::forget(const std::string& name) {
  const Entry entry = entries_.at(name);
  remove_file(join_path(folder_, name));
  by_age_.erase({entry.last_use, name});
  bytes_ -= entry.bytes;
  entries_.erase(name);
}

}  // namespace plumb
