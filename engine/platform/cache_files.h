#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"

// What a cache on disk needs beyond reading and writing whole files.
namespace plumb {

// The size of a regular file, through any links; nothing for anything else.
std::optional<uint64_t> regular_file_size(const std::string& path);

// Makes the folders on the way too.
Status make_folders(const std::string& path);

// Whether files could be made in `folder`, which need not exist yet. Changes nothing.
bool can_write_in(const std::string& folder);

// A file that is not there, or cannot be removed, is no error.
void remove_file(const std::string& path);

// For files that are verified whenever they are read: written under a temporary name and renamed,
// but not forced to the disk.
Status write_cache_file(const std::string& path, std::string_view bytes);

// Makes a new file that only this user can read, and never replaces one.
Status write_secret_file(const std::string& path, std::string_view bytes);

// In seconds since 1970; 0 if unknown.
int64_t modification_time(const std::string& path);
void mark_as_modified(const std::string& path);

// $XDG_CACHE_HOME/plumbline/`name`, or nothing for a user with no home.
std::optional<std::string> user_cache_folder(std::string_view name);

// Makes `link` a relative link to `target`, or on Windows a hard one, replacing what was there in
// one step. Where the file system has no links, `target` is moved there instead.
Status link_file(const std::string& target, const std::string& link);

// A folder under TMPDIR that only this user can enter. It is the same one on every run, unless
// someone else holds that name.
Result<std::string> private_temporary_folder();

}  // namespace plumb
