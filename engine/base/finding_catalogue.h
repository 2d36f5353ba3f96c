#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/finding.h"

// What `plumb explain` and docs/findings.md say about each code.
namespace plumb {

// The short error by which another engine shows a fault. "..." stands for the parts that vary.
struct ErrorElsewhere {
  std::string_view engine;
  std::string_view error;
};

struct Explanation {
  Code code = Code::internal_error;
  std::string_view summary;
  std::string_view text;
  std::vector<ErrorElsewhere> elsewhere;
};

std::span<const Explanation> explanations();  // One for each code, in their order.

// The entry of a code, in any case and with any separators, or those that fit an error pasted from
// another engine, best first.
std::vector<const Explanation*> find_explanations(std::string_view query);

// The codes that `query` may be a misspelling of.
std::vector<std::string> similar_codes(std::string_view query);

Json to_json(const Explanation& entry);
std::string to_text(const Explanation& entry);
std::string catalogue_as_markdown();

}  // namespace plumb
