#include "fuzz/promises.h"

#include <stdexcept>

#include "base/json_text.h"

namespace plumb::fuzz {

void promise(bool kept, const char* what) {
  if (!kept) throw std::logic_error(what);
}

void check_finding(const Finding& finding) {
  promise(!finding.message.empty() && !finding.fix.empty(), "a finding has a cause and a fix");
  promise(finding.code != Code::internal_error, "bad input is no internal error");
  promise(to_text(finding).find('\x1b') == std::string::npos, "text from a file stays text");
  promise(parse_json(to_json_text(to_json(finding)), "").ok(), "a finding is valid JSON");
}

void check_findings(const Findings& findings) {
  for (const Finding& finding : findings) check_finding(finding);
}

}  // namespace plumb::fuzz
