#include "hub/cache_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/json_text.h"
#include "base/limits.h"
#include "hub/checksum.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/pause.h"
#include "platform/process.h"

namespace plumb {
namespace {

// huggingface_hub puts a random word into the name of its partial file.
uint64_t partial_bytes(const std::string& growing) {
  const std::string folder = parent_path(growing);
  const std::string start = file_name(growing);
  uint64_t bytes = 0;
  for (const std::string& name : list_directory(folder)) {
    if (!name.starts_with(start) || !name.ends_with(".incomplete")) continue;
    bytes += regular_file_size(join_path(folder, name)).value_or(0);
  }
  return bytes;
}

}  // namespace

Result<std::string> temporary_cache(std::string_view name) {
  return join_path(TRY(private_temporary_folder()), name);
}

Finding temporary_cache_note(const std::string& usual, const std::string& temporary) {
  return note(Code::temporary_cache, "the cache cannot be written to, so a temporary one is used",
              {{"cache", usual}, {"temporary_cache", temporary}},
              "to keep downloads, set XDG_CACHE_HOME or HF_HOME to a folder that you may write to");
}

Result<std::unique_ptr<FileLock>> wait_for_lock(const Pull& pull, const std::string& path,
                                                const std::string& growing, std::string_view what,
                                                uint64_t total) {
  TRY(make_folders(parent_path(path)));
  const Timeouts& timeouts = pull.client.timeouts();
  const std::string label = fmt::format("{} (in another process)", what);
  uint64_t seen = 0;
  double moved_at = monotonic_seconds();
  while (true) {
    if (auto lock = TRY(try_lock_file(path))) return lock;
    const uint64_t bytes = partial_bytes(growing);
    if (std::exchange(seen, bytes) != bytes) moved_at = monotonic_seconds();
    // The holder reads its file once more to hash it, which a slow disk does at about this rate.
    const double hashing = static_cast<double>(bytes) / 50e6;
    const double waited = monotonic_seconds() - moved_at;
    if (waited > timeouts.stall + timeouts.lock + hashing) {
      return failure(Code::download_failed,
                     "another process holds the lock on this file, and its download stands still",
                     {{"file", what}, {"lock", path}, {"waited_seconds", waited}},
                     "end that process, then run the command again");
    }
    pull.progress(label, bytes, bytes <= total ? total : 0);
    TRY(pause_for(0.1));
  }
}

Result<bool> holds_version(const Pull& pull, const std::string& path, const FileVersion& version) {
  const auto size = regular_file_size(path);
  if (!size || *size != version.size.value_or(*size)) return false;
  if (!pull.recheck || version.checksum.empty()) return true;
  const std::string actual =
      TRY(file_checksum(path, version.checksum, file_name(path), pull.progress));
  return actual == version.checksum;
}

Result<std::string> read_cache_file(const std::string& path) {
  if (!regular_file_size(path)) return "";
  const Result<SourcePtr> file = open_file(path);
  Result<std::string> text = file.ok() ? read_all(**file, limits::json_bytes) : file.status();
  return text.ok() || text.finding().code == Code::read_failed ? std::move(text) : "";
}

Result<Json> read_record(const std::string& path) {
  Result<Json> record = parse_json(TRY(read_cache_file(path)), path);
  return record.ok() ? record.take() : Json();
}

Status write_record(const std::string& path, const Json& record) {
  TRY(make_folders(parent_path(path)));
  return write_file(path, to_json_text(record));
}

bool allows_cached_copy(const Finding& reason) {
  return reason.code == Code::download_failed || reason.code == Code::access_denied;
}

Finding cached_copy_used(const std::string& path, const Finding& reason) {
  Evidence evidence = reason.evidence.members();
  evidence.emplace_back("cause", code_name(reason.code));
  evidence.emplace_back("cached_copy", path);
  // Being offline is ordinary, but a refusal needs the user's attention.
  const bool offline = reason.code == Code::download_failed;
  return (offline ? note : warning)(
      Code::cached_copy_used,
      fmt::format("using the cached copy, which may be old: {}", reason.message),
      std::move(evidence), offline ? "to skip the network, set HF_HUB_OFFLINE=1" : reason.fix);
}

Finding not_cached(std::string_view model, const std::string& cache, std::string_view reason) {
  return failure(Code::download_failed,
                 "HF_HUB_OFFLINE forbids the network, and the cache has no whole copy",
                 {{"model", model}, {"cache", cache}, {"reason", reason}},
                 "unset HF_HUB_OFFLINE and run the command again");
}

}  // namespace plumb
