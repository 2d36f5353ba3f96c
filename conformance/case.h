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
  Json::Object facts = {};
  Findings findings = {};
  // If all other cases are skipped, this one does not make the run pass.
  bool is_preliminary = false;
  bool compared_logits = false;
};

inline Judgement pass_if(bool passed, std::string detail) {
  return {passed ? Verdict::pass : Verdict::fail, std::move(detail)};
}

struct Case {
  std::string name;
  std::function<Result<Judgement>()> judge;
  // It compares another engine's logits for the model with those of an independent source.
  bool is_logit_case = false;
};

// Whether this finding means that no later case could be judged either.
bool stops_judging(const Finding& finding);

// A finding fails the case, and is added to `findings`; but a note, an unsupported feature, or a
// lack of memory or context makes it a skip. An interrupt, wrong usage, and findings for which
// stops_judging() holds are returned.
Result<Judgement> run_case(const Case& to_run, Findings& findings);

}  // namespace plumb
