#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/result.h"
#include "hub/download.h"
#include "hub/settings.h"
#include "platform/file_lock.h"

// What the hub's cache and the cache of plain URLs have in common.
namespace plumb {

// Where downloads go when the usual cache cannot be written to.
Result<std::string> temporary_cache(std::string_view name);
Finding temporary_cache_note(const std::string& usual, const std::string& temporary);

// Waits as long as the lock holder's download makes progress, in files that start with `growing`.
Result<std::unique_ptr<FileLock>> wait_for_lock(const Pull& pull, const std::string& path,
                                                const std::string& growing, std::string_view what,
                                                uint64_t total);

// Whether `path` has the size of `version`, and under `recheck` its checksum.
Result<bool> holds_version(const Pull& pull, const std::string& path, const FileVersion& version);

// The text of a small file in the cache. It is empty if the file is missing or far too long; but a
// file that cannot be read may be sound, so that is a failure.
Result<std::string> read_cache_file(const std::string& path);

// Our own small JSON files. One that is missing or damaged reads as null.
Result<Json> read_record(const std::string& path);
Status write_record(const std::string& path, const Json& record);

// Whether a failure to reach the current version leaves a cached one worth using.
bool allows_cached_copy(const Finding& reason);
Finding cached_copy_used(const std::string& path, const Finding& reason);

Finding not_cached(std::string_view model, const std::string& cache, std::string_view reason);

}  // namespace plumb
