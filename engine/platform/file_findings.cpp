#include "platform/file_findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/byte_source.h"

namespace plumb {

Finding cannot_read(const std::string& path, std::string_view reason, bool absent) {
  return failure(absent ? Code::file_not_found : Code::read_failed,
                 fmt::format("cannot read the file: {}", reason), {{"file", path}});
}

Finding cannot_write(const std::string& path, std::string_view reason, bool disk_full) {
  return failure(disk_full ? Code::disk_full : Code::write_failed,
                 fmt::format("cannot write the file: {}", reason), {{"file", path}});
}

Finding not_a_regular_file(const std::string& path) {
  return failure(Code::read_failed, "this is a folder, pipe or device, not a regular file",
                 {{"file", path}}, "give the path of a file on disk");
}

Finding cut_while_read(const std::string& path, uint64_t bytes_now, uint64_t needed_bytes) {
  Finding finding = truncated_file(path, std::min(bytes_now, needed_bytes), needed_bytes,
                                   "its data; it was cut while it was being read");
  finding.fix = usual_fix(Code::file_changed);
  return finding;
}

Finding changed_while_read(const std::string& path) {
  return failure(Code::file_changed, "the file was written to after it had been opened",
                 {{"file", path}});
}

Finding stream_too_long(const std::string& path, uint64_t limit) {
  return failure(Code::limit_exceeded, "the input is longer than the limit",
                 {{"file", path}, {"limit", limit}}, "cut the input into pieces");
}

Status check_room(const std::string& folder, uint64_t needed_bytes, uint64_t free_bytes) {
  if (needed_bytes <= free_bytes) return {};
  return failure(Code::disk_full, "the disk has too little room for the file",
                 {{"folder", folder}, {"needed_bytes", needed_bytes}, {"free_bytes", free_bytes}});
}

Finding unreadable_input(std::string reason) {
  return failure(Code::read_failed, "standard input cannot be read",
                 {{"reason", std::move(reason)}}, "give a terminal, a pipe or a file");
}

}  // namespace plumb
