#include "diagnose/known_checksum.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/strings.h"
#include "base/utf8.h"
#include "hub/checksum.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr const char* unless_edited =
    "download the file again, unless you have changed it on purpose";

// The lines that are not blank. A list that cannot be read says nothing about the model.
std::vector<std::string> lines_of_list(const std::string& path) {
  constexpr uint64_t longest_list = 4 << 20;
  const auto file = open_file(path);
  if (!file.ok()) return {};
  const auto text = read_all(**file, longest_list);
  if (!text.ok()) return {};
  const std::string decoded = decode_text_file(*text);
  std::vector<std::string> lines;
  for (std::string_view rest = decoded; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (!trimmed(line).empty()) lines.emplace_back(trimmed(line));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  return lines;
}

std::optional<KnownChecksum> checksum_in_name(const std::string& path) {
  const std::string name = file_name(path);
  if (name.starts_with("sha256-") || name.starts_with("sha256:")) {
    const std::string hex = name.substr(std::string_view("sha256-").size());
    if (!is_hex(hex, sha256_digits)) return std::nullopt;
    return KnownChecksum{hex, path, "delete the blob, and run `ollama pull` again"};
  }
  // Elsewhere a name of hexadecimal digits may be the hash of anything, such as an address.
  if (!is_hex(name, sha256_digits) && !is_hex(name, git_id_digits)) return std::nullopt;
  const std::string folder = parent_path(path);
  if (!same_file(folder, join_path(folder, "../blobs"))) return std::nullopt;
  return KnownChecksum{name, path, fmt::format("delete {}, and download the model again", path)};
}

// `hf download --local-dir` keeps three lines for each file: commit, ETag and time.
std::optional<KnownChecksum> checksum_in_download_record(const std::string& path) {
  constexpr int deepest = 4;
  std::string relative = file_name(path);
  std::string folder = parent_path(path);
  for (int depth = 0; depth < deepest; ++depth) {
    const std::string record =
        join_path(folder, fmt::format(".cache/huggingface/download/{}.metadata", relative));
    const std::vector<std::string> lines = lines_of_list(record);
    const std::string value = lines.size() >= 2 ? checksum_in_etag(lines[1]) : "";
    if (!value.empty()) return KnownChecksum{value, record, unless_edited};
    relative = join_path(file_name(folder), relative);
    folder = parent_path(folder);
  }
  return std::nullopt;
}

struct ListedSum {
  std::string value;
  std::string_view name;
};

// GNU's "HEX  NAME" and "HEX *NAME", BSD's "SHA256 (NAME) = HEX", or the digits alone.
ListedSum parse_listed_sum(std::string_view line) {
  constexpr std::string_view bsd_start = "SHA256 (";
  constexpr std::string_view bsd_joint = ") = ";
  ListedSum sum;
  if (const size_t joint = line.rfind(bsd_joint);
      line.starts_with(bsd_start) && joint != std::string_view::npos) {
    sum = {lower_case(line.substr(joint + bsd_joint.size())),
           line.substr(bsd_start.size(), joint - bsd_start.size())};
  } else {
    const std::string_view digits = line.substr(0, line.find_first_of(" \t"));
    sum = {lower_case(digits), trimmed(line.substr(digits.size()))};
  }
  if (sum.name.starts_with('*')) sum.name.remove_prefix(1);
  if (sum.name.starts_with("./")) sum.name.remove_prefix(2);
  return sum;
}

std::optional<KnownChecksum> checksum_in_list(const std::string& path) {
  const std::string name = file_name(path);
  for (const std::string& list_name :
       {name + ".sha256", name + ".sha256sum", std::string("SHA256SUMS"),
        std::string("SHA256SUMS.txt"), std::string("sha256sums.txt")}) {
    const std::string list = join_path(parent_path(path), list_name);
    const std::vector<std::string> lines = lines_of_list(list);
    const bool only_for_this_file = lines.size() == 1 && list_name.starts_with(name + ".");
    for (const std::string& line : lines) {
      const ListedSum sum = parse_listed_sum(line);
      if (is_hex(sum.value, sha256_digits) && (only_for_this_file || sum.name == name)) {
        return KnownChecksum{sum.value, list, unless_edited};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<KnownChecksum> known_checksum(const std::string& path) {
  std::optional<std::string> step = path;
  for (int links = 0; step && links <= most_links; ++links, step = follow_link(*step)) {
    for (const auto find : {checksum_in_name, checksum_in_list, checksum_in_download_record}) {
      if (auto known = find(*step)) return known;
    }
  }
  return std::nullopt;
}

}  // namespace plumb
