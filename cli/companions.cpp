#include "cli/companions.h"

#include <algorithm>

#include "cli/inputs.h"
#include "diagnose/file_role.h"
#include "diagnose/verdict.h"
#include "hub/ollama.h"
#include "load/check.h"

namespace plumb {
namespace {

struct Companion {
  GivenAs place;
  std::string name;
};

std::vector<Companion> companions_named_by(const Options& options) {
  std::vector<Companion> all;
  if (options.mmproj) all.push_back({GivenAs::mmproj, *options.mmproj});
  if (options.draft) all.push_back({GivenAs::draft, *options.draft});
  if (options.lora) all.push_back({GivenAs::lora, *options.lora});
  if (!options.model.starts_with(ollama_scheme)) return all;
  const auto layers = ollama_layers(options.model);
  if (!layers.ok()) return all;
  for (const OllamaLayer& layer : *layers) {
    if (layer.kind == "projector") all.push_back({GivenAs::mmproj, layer.path});
    if (layer.kind == "adapter") all.push_back({GivenAs::lora, layer.path});
  }
  return all;
}

Status check_companion(const Specimen& model, const Companion& companion, const Options& options,
                       const FurtherCheck& further, Console& console) {
  const auto files = TRY(open_files(options_for_companion(options, companion.name), console,
                                    wanted_by_check(options)));
  Examination result = examine(*files, false);
  Findings& findings = console.findings();
  std::ranges::move(result.findings, std::back_inserter(findings));
  TRY(further(*files));
  if (role_of(model) != FileRole::model) {
    if (options.placement_given) return {};  // That has been said.
    const bool swapped = role_of(result.specimen) == FileRole::model;
    return check_role(model, GivenAs::model, swapped ? companion.name : "MODEL");
  }
  TRY(check_role(result.specimen, companion.place, options.model));
  std::ranges::move(check_pair(model, result.specimen), std::back_inserter(findings));
  return {};
}

}  // namespace

void check_companions(const Specimen& model, const Options& options, const FurtherCheck& further,
                      Console& console) {
  const std::vector<Companion> companions = companions_named_by(options);
  Findings& findings = console.findings();
  if (companions.empty() && !options.placement_given && role_of(model) != FileRole::model) {
    findings.push_back(role_note(model));
  }
  for (const Companion& companion : companions) {
    const Status status = check_companion(model, companion, options, further, console);
    if (!status.ok()) findings.push_back(status.finding());
  }
  order_by_severity(findings);
}

}  // namespace plumb
