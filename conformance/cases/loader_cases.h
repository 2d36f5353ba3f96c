#pragma once

#include "conformance/cases/harness.h"

namespace plumb {

// Starts the engine on files that it has to load, or to refuse.
class LoaderCases {
 public:
  explicit LoaderCases(HarnessOptions options);

  Result<Judgement> judge(const CaseSpec& spec);

 private:
  Status check_command_serves_any_model();
  Result<Served> files_for(const CaseSpec& spec, const std::string& folder) const;
  Result<Judgement> judge_sound(const Served& served) const;
  Result<Judgement> judge_damaged(const Served& served) const;

  HarnessOptions options_;
  std::optional<Status> control_;
};

}  // namespace plumb
