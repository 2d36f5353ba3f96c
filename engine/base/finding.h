#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace plumb {

enum class Code : uint8_t {
#define CODE(identifier, fix) identifier,
#include "base/finding_codes.inc"
#undef CODE
};

enum class Severity : uint8_t { error, warning, note };

// Exact facts by snake_case name. Byte counts are integers.
using Evidence = Json::Object;

// Every fault ends in one of these. Message and evidence may hold raw text from a file; it is
// escaped where it is printed.
struct Finding {
  Code code = Code::internal_error;
  Severity severity = Severity::error;
  std::string message;
  Json evidence;
  std::string fix;

  void add_evidence(std::string name, Json value);
};

using Findings = std::vector<Finding>;

// An empty `fix` takes the usual one from the catalogue.
Finding failure(Code code, std::string message, Evidence evidence = {}, std::string fix = {});
Finding warning(Code code, std::string message, Evidence evidence = {}, std::string fix = {});
Finding note(Code code, std::string message, Evidence evidence = {}, std::string fix = {});

std::string code_name(Code code);
std::string_view usual_fix(Code code);
Json to_json(const Finding& finding);

// Lines for a person, safe to print on a terminal.
std::string to_text(const Finding& finding);

}  // namespace plumb
