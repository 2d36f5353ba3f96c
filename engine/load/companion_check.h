#pragma once

#include <functional>

#include "diagnose/inspected_model.h"
#include "load/model_files.h"

namespace plumb {

struct CompanionCheck {
  std::string model;  // As the user named it.
  std::optional<std::string> mmproj;
  std::optional<std::string> draft;
  std::optional<std::string> lora;
  bool to_run = false;  // As the model was examined.
  std::function<Result<std::unique_ptr<ModelFiles>>(const std::string& name)> open;
  std::function<Status(const ModelFiles&)> further;
  // What would stop a run with `mmproj`, if nothing else is wrong. It may be empty.
  std::function<Findings(const ModelFiles&)> faults_of_tower = {};
};

// Checks the named files, and those that ollama keeps with the model: each by itself, with the
// `further` checks, and then against `model`. Leaves `findings` in order of severity.
void check_companions(const InspectedModel& model, const CompanionCheck& check, Findings& findings);

}  // namespace plumb
