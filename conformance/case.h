#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/result.h"

namespace plumb {

enum class Verdict : uint8_t { pass, fail, skip };

std::string_view verdict_name(Verdict verdict);

struct Judgement {
  Verdict verdict = Verdict::fail;
  std::string detail;  // What was measured, or why nothing could be.
};

inline Judgement pass_if(bool passed, std::string detail) {
  return {passed ? Verdict::pass : Verdict::fail, std::move(detail)};
}

struct Case {
  std::string name;
  std::function<Result<Judgement>()> judge;
};

// A finding fails the case, and is added to `findings`; but a case that has no room to run is a
// skip, and an interrupt is passed on.
Result<Judgement> run_case(const Case& to_run, Findings& findings);

}  // namespace plumb
