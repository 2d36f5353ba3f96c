#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/result.h"

// Paths are plain UTF-8 strings outside platform/.
namespace plumb {

constexpr int most_links = 40;  // In a row, as in Linux.

// A regular file, read by position and never mapped: if it shrinks, that is a finding, not a
// signal. A read gives only bytes that the file had when it was opened: once it has been written
// to, every read fails, even one of no bytes. It may be renamed, replaced or deleted meanwhile.
Result<SourcePtr> open_file(const std::string& path);

// The same without asking the FileGuard, for a look at a file that an output is to replace.
Result<SourcePtr> open_unguarded(const std::string& path);

std::unique_ptr<Folder> disk_folder(std::string path);

// Everything in a file or pipe; "-" is standard input.
Result<std::string> read_stream(const std::string& path, uint64_t limit);

bool path_exists(const std::string& path);
std::string nearest_existing(std::string path);  // Itself, or the first of its parents that exists.
bool is_directory(const std::string& path);
bool is_read_only(const std::string& path);  // By its mode, so for root too.
bool is_standard_input(const std::string& path);
bool is_standard_output(const std::string& path);
bool same_file(const std::string& a, const std::string& b);
std::optional<std::string> follow_link(const std::string& path);   // One step; on Windows, all.
std::vector<std::string> list_directory(const std::string& path);  // Sorted names.

// False on Windows for names that it forbids, changes, or takes for a device or a stream.
bool is_allowed_name(std::string_view name);

std::string join_path(std::string_view folder, std::string_view name);
std::string parent_path(std::string_view path);  // "." for a bare name.
std::string file_name(std::string_view path);

}  // namespace plumb
