#include "base/result.h"

#include <algorithm>

namespace plumb {

Status first_error(Findings found, Findings& others) {
  Status status;
  for (Finding& finding : found) {
    if (status.ok() && finding.severity == Severity::error) {
      status = std::move(finding);
    } else {
      others.push_back(std::move(finding));
    }
  }
  return status;
}

Status first_error(const Findings& found) {
  const auto error = std::ranges::find(found, Severity::error, &Finding::severity);
  return error == found.end() ? Status() : Status(*error);
}

}  // namespace plumb
