// Infers why a file was truncated from its size and name.
#include <fmt/core.h>

#include "base/byte_source.h"
#include "base/strings.h"

namespace plumb {
namespace {

constexpr uint64_t two_gib = uint64_t{1} << 31;
constexpr uint64_t four_gib = uint64_t{1} << 32;

// A copy stops at the last whole buffer below a limit.
bool stops_at(uint64_t bytes, uint64_t limit) {
  constexpr uint64_t largest_buffer = 1 << 20;
  return bytes <= limit && bytes >= limit - largest_buffer;
}

bool is_named_like_first_slice(const std::string& name) {
  for (const char* ending : {"-split-a", ".001", ".aa", "-aa", ".partaa", ".part0", ".part1"}) {
    if (name.ends_with(ending)) return true;
  }
  return name.find(".part1of") != std::string::npos || name.find(".part01of") != std::string::npos;
}

bool is_named_like_download(const std::string& name) {
  for (const char* ending :
       {".crdownload", ".part", ".partial", "-partial", ".incomplete", ".download", ".!qb"}) {
    if (name.ends_with(ending)) return true;
  }
  return false;
}

void guess_cause(Finding& finding, const std::string& name, uint64_t bytes, uint64_t needed) {
  if (stops_at(bytes, four_gib)) {
    finding.message += ", at the 4 GiB limit: probably it passed over a FAT32 disk";
    finding.add_evidence("limit_bytes", four_gib);
    finding.fix = "copy it again by way of exFAT, NTFS or ext4, or as parts from llama-gguf-split";
  } else if (stops_at(bytes, two_gib)) {
    finding.message +=
        ", at the 2 GiB limit: probably a 32-bit program or a share with that limit copied it";
    finding.add_evidence("limit_bytes", two_gib);
    finding.fix = "download or copy it again with another program, such as plumb pull or rsync";
  } else if (needed != UINT64_MAX && (needed - bytes) % four_gib == 0) {
    finding.message += ", a multiple of 4 GiB short: probably its size passed through 32 bits";
    finding.add_evidence("limit_bytes", four_gib);
    finding.fix = "download or copy it again with another program, such as plumb pull or rsync";
  } else if (is_named_like_first_slice(name)) {
    finding.message += "; by its name it is the first slice of a file";
    finding.fix = "join all the slices in order, with cat or copy /b";
  } else if (is_named_like_download(name)) {
    finding.message += "; by its name it is a download that has not finished";
    finding.fix = "let the download finish, or resume it";
  }
}

}  // namespace

Finding truncated_file(std::string_view file, uint64_t file_bytes, uint64_t needed_bytes,
                       std::string_view what) {
  Finding finding = failure(Code::truncated_file, fmt::format("the file ends inside {}", what),
                            {{"file", file},
                             {"file_bytes", file_bytes},
                             {"needed_bytes", needed_bytes},
                             {"missing_bytes", needed_bytes - file_bytes}});
  guess_cause(finding, lower_case(file), file_bytes, needed_bytes);
  return finding;
}

}  // namespace plumb
