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
// signal.
Result<SourcePtr> open_file(const std::string& path);

std::unique_ptr<Folder> disk_folder(std::string path);

// Everything in a file or pipe; "-" is standard input.
Result<std::string> read_stream(const std::string& path, uint64_t limit);

bool path_exists(const std::string& path);
bool is_directory(const std::string& path);
bool same_file(const std::string& a, const std::string& b);
std::optional<std::string> follow_link(const std::string& path);   // One step; on Windows, all.
std::vector<std::string> list_directory(const std::string& path);  // Sorted names.

std::string join_path(std::string_view folder, std::string_view name);
std::string parent_path(std::string_view path);  // "." for a bare name.
std::string file_name(std::string_view path);

}  // namespace plumb
