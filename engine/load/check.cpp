#include "load/check.h"

#include <algorithm>

#include "diagnose/other_engines.h"
#include "diagnose/verdict.h"
#include "load/open_model.h"

namespace plumb {
namespace {

// Loaders return their first error apart from the rest.
template <class Load>
auto collect(Findings& findings, const Load& load) {
  const size_t start = findings.size();
  auto result = load();
  if (!result.ok()) findings.insert(findings.begin() + start, result.finding());
  return result;
}

Specimen specimen_of(const ModelFiles& files) {
  Specimen specimen{files.name(), files.gguf(), files.dllama_file()};
  if (specimen.gguf == nullptr && specimen.dllama_file == nullptr) {
    if (Result<Json> config = files.settings(); config.ok()) specimen.config = config.take();
  }
  if (auto tensors = files.tensors(); tensors.ok()) specimen.tensors = tensors.take();
  specimen.complete = files.complete();
  return specimen;
}

Examination examine_weights(const ModelFiles& files, bool to_run) {
  Examination result{specimen_of(files)};
  Findings& findings = result.findings;
  // ROLES: a file that is no whole model leaves here, with files.faults() and its own checks.
  Result<Model> model = collect(findings, [&] { return files.model(findings); });
  if (model.ok()) {
    result.specimen.model = model.take();
  } else if (result.specimen.gguf != nullptr) {
    std::ranges::move(check_any_architecture(*result.specimen.gguf), std::back_inserter(findings));
  }
  weigh_against_upstream(findings, to_run);
  return result;
}

}  // namespace

Examination examine(const ModelFiles& files, bool to_run) {
  Examination result = examine_weights(files, to_run);
  Findings& findings = result.findings;
  if (files.has_vocabulary()) {
    Findings of_tokenizer;
    auto tokenizer = collect(of_tokenizer, [&] { return open_tokenizer(files, of_tokenizer); });
    if (tokenizer.ok()) result.specimen.tokenizer = tokenizer.take();
    weigh_against_upstream(of_tokenizer, to_run);
    std::ranges::move(of_tokenizer, std::back_inserter(findings));
  }
  std::ranges::move(notes_on_other_engines(result.specimen), std::back_inserter(findings));
  offer_repair(findings, files.name());
  order_by_severity(findings);
  return result;
}

Result<Model> checked_model(const ModelFiles& files, Findings& findings) {
  Examination result = examine_weights(files, true);
  offer_repair(result.findings, files.name());
  order_by_severity(result.findings);
  TRY(first_error(std::move(result.findings), findings));
  return std::move(result.specimen.model.value());
}

}  // namespace plumb
