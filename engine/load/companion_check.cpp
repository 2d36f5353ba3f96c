#include "load/companion_check.h"

#include <algorithm>

#include "diagnose/draft.h"
#include "diagnose/file_role.h"
#include "diagnose/verdict.h"
#include "hub/ollama.h"
#include "load/check.h"
#include "load/checked_head.h"
#include "load/own_tower.h"

namespace plumb {
namespace {

struct Companion {
  GivenAs place;
  std::string name;
};

std::vector<Companion> companions_named_by(const CompanionCheck& check) {
  std::vector<Companion> all;
  if (check.mmproj) all.push_back({GivenAs::mmproj, *check.mmproj});
  if (check.draft && check.draft != ngram_draft_name) all.push_back({GivenAs::draft, *check.draft});
  if (check.lora) all.push_back({GivenAs::lora, *check.lora});
  if (!check.model.starts_with(ollama_scheme)) return all;
  const auto layers = ollama_layers(check.model);
  if (!layers.ok()) return all;
  for (const OllamaLayer& layer : *layers) {
    if (layer.kind == "projector") all.push_back({GivenAs::mmproj, layer.path});
    if (layer.kind == "adapter") all.push_back({GivenAs::lora, layer.path});
  }
  return all;
}

Status check_companion(const InspectedModel& model, const Companion& companion,
                       const CompanionCheck& check, Findings& findings) {
  if (companion.place == GivenAs::draft && companion.name == mtp_draft_name) {
    if (!model.model) return {};  // Already reported.
    return head_for(*model.model, model.name, model, findings).status();
  }
  const auto files = TRY(check.open(companion.name));
  Examination result = examine(*files, false);
  if (companion.place == GivenAs::draft) excuse_prisms_form(result.inspected, result.findings);
  std::ranges::move(result.findings, std::back_inserter(findings));
  TRY(check.further(*files));
  if (role_of(model) != FileRole::model) {
    if (check.to_run) return {};  // Already reported.
    const bool swapped = role_of(result.inspected) == FileRole::model;
    return check_role(model, GivenAs::model, swapped ? companion.name : "MODEL");
  }
  if (companion.place != GivenAs::mmproj || !has_own_tower(*files)) {
    TRY(check_role(result.inspected, companion.place, check.model));
    std::ranges::move(check_pair(model, result.inspected), std::back_inserter(findings));
  }
  const bool is_named_tower = companion.place == GivenAs::mmproj && companion.name == check.mmproj;
  if (is_named_tower && check.faults_of_tower && first_error(findings).ok())
    std::ranges::move(check.faults_of_tower(*files), std::back_inserter(findings));
  return {};
}

}  // namespace

void check_companions(const InspectedModel& model, const CompanionCheck& check,
                      Findings& findings) {
  const std::vector<Companion> companions = companions_named_by(check);
  if (companions.empty() && !check.to_run && role_of(model) != FileRole::model) {
    findings.push_back(role_note(model));
  }
  for (const Companion& companion : companions) {
    const Status status = check_companion(model, companion, check, findings);
    if (!status.ok()) findings.push_back(status.finding());
  }
  order_by_severity(findings);
}

}  // namespace plumb
