#include "formats/surplus.h"

#include <fmt/core.h>

namespace plumb {
namespace {

// Empty if the file does not hold them.
std::string bytes_at(const ByteSource& source, uint64_t offset, uint64_t count) {
  if (offset > source.size() || count > source.size() - offset) return "";
  std::string bytes(count, '\0');
  return source.read_at(offset, std::as_writable_bytes(std::span(bytes))).ok() ? bytes : "";
}

}  // namespace

std::optional<Finding> surplus_finding(const ByteSource& source, uint64_t needed_bytes,
                                       uint64_t padding) {
  if (source.size() <= needed_bytes + padding) return std::nullopt;
  const uint64_t expected = needed_bytes + padding;
  Finding finding = warning(
      Code::trailing_data, "the file goes on after its last tensor",
      {{"file", source.name()},
       {"file_bytes", source.size()},
       {"needed_bytes", expected},
       {"surplus_bytes", source.size() - expected}},
      "compare its checksum with the published one: a download that was resumed at the wrong place "
      "leaves the weights shifted");

  const std::string start = bytes_at(source, 0, 24);
  if (start.empty()) return finding;
  for (const uint64_t length : {expected, needed_bytes}) {
    const uint64_t second = source.size() - length;
    if (second < needed_bytes && bytes_at(source, second, start.size()) == start) {
      finding.severity = Severity::error;
      finding.message =
          "a whole download was appended to a cut one, so the weights are out of place";
      finding.add_evidence("second_copy_offset", second);
      finding.fix = fmt::format("keep the second copy: tail -c +{} FILE > NEW", second + 1);
      return finding;
    }
    if (bytes_at(source, length, 4) == start.substr(0, 4)) {
      finding.message = "another model file is joined to the end of this one";
      finding.add_evidence("second_copy_offset", length);
      finding.fix = "keep the files apart: parts named -00001-of- are not joined with cat";
      return finding;
    }
  }
  return finding;
}

}  // namespace plumb
