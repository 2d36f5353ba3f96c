#include "load/check.h"

#include <algorithm>

#include "diagnose/file_role.h"
#include "diagnose/model_traits.h"
#include "diagnose/other_engines.h"
#include "diagnose/prompt_format.h"
#include "load/open_model.h"
#include "load/scanned_model.h"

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

Findings examine_companion(const ModelFiles& files, const InspectedModel& inspected, bool to_run) {
  Findings findings;
  if (to_run) collect(findings, [&] { return check_role(inspected, GivenAs::model); }).take();
  std::ranges::move(files.faults(), std::back_inserter(findings));
  if (const auto tensors = files.tensors(); !tensors.ok() && !inspected.only_tokenizer) {
    findings.push_back(tensors.finding());
    return findings;
  }
  std::ranges::move(check_in_own_role(inspected), std::back_inserter(findings));
  downgrade_unsupported(findings, false);
  return findings;
}

// `tokenizer` is null for a kind that we do not run.
Findings examine_prompts(const ModelFiles& files, const Tokenizer* tokenizer) {
  const std::optional<std::string> other = files.other_tokenizer();
  InspectedModel inspected = other ? InspectedModel{*other} : inspect_model(files);
  const FileRole role = role_of(inspected);
  if (role != FileRole::model && role != FileRole::vocabulary) return {};
  inspected.tokenizer = {std::shared_ptr<const Tokenizer>(), tokenizer};  // Borrowed.
  Findings findings = check_tokens_against_embedding(inspected);
  if (first_error(findings).ok()) {
    std::ranges::move(check_prompt_format(inspected), std::back_inserter(findings));
  }
  return findings;
}

Result<std::unique_ptr<Tokenizer>> tokenizer_of(const ModelFiles& files, Findings& warnings) {
  Vocabulary vocabulary = TRY(files.vocabulary(warnings));
  return Tokenizer::create(std::move(vocabulary));
}

// A model that names a kind of tokenizer has to bring its tokens.
bool names_a_tokenizer(const InspectedModel& inspected) {
  const std::string_view kind = gguf_text(inspected, "tokenizer.ggml.model");
  return role_of(inspected) == FileRole::model &&
         (kind == "llama" || kind == "gpt2" || kind == gemma4_tokenizer_name);
}

Examination examine_weights(const ModelFiles& files, bool to_run) {
  Examination result{inspect_model(files)};
  Findings& findings = result.findings;
  if (role_of(result.inspected) != FileRole::model) {
    findings = examine_companion(files, result.inspected, to_run);
    if (role_of(result.inspected) == FileRole::draft_head)
      result.unchecked = unchecked_in_model(findings);
    return result;
  }
  Result<Model> model = collect(findings, [&] { return files.model(findings); });
  if (model.ok()) {
    result.inspected.model = model.take();
  } else {
    if (result.inspected.gguf != nullptr) check_any_architecture(*result.inspected.gguf, findings);
    result.unchecked = unchecked_in_model(findings);
  }
  downgrade_unsupported(findings, to_run);
  return result;
}

}  // namespace

InspectedModel inspect_model(const ModelFiles& files) {
  InspectedModel inspected{files.name(), files.gguf(), files.dllama_file()};
  if (auto tensors = files.tensors(); tensors.ok()) inspected.tensors = tensors.take();
  inspected.complete = files.complete();
  inspected.only_tokenizer = files.only_tokenizer();
  if (inspected.gguf == nullptr && inspected.dllama_file == nullptr && !inspected.only_tokenizer) {
    if (Result<Json> config = files.settings(); config.ok()) inspected.config = config.take();
  }
  return inspected;
}

Result<std::unique_ptr<Tokenizer>> open_tokenizer(const ModelFiles& files, Findings& warnings) {
  auto tokenizer = tokenizer_of(files, warnings);
  if (!tokenizer.ok()) {
    Findings refusal = {tokenizer.finding()};
    downgrade_unsupported(refusal, true);
    return std::move(refusal.front());
  }
  Findings found = examine_prompts(files, tokenizer->get());
  std::erase_if(found, [](const Finding& finding) { return finding.severity == Severity::note; });
  TRY(first_error(std::move(found), warnings));
  return tokenizer;
}

Examination examine(const ModelFiles& files, bool to_run) {
  Examination result = examine_weights(files, to_run);
  Findings& findings = result.findings;
  if (files.has_vocabulary() || names_a_tokenizer(result.inspected)) {
    Findings of_tokenizer;
    auto tokenizer = collect(of_tokenizer, [&] { return tokenizer_of(files, of_tokenizer); });
    if (tokenizer.ok()) {
      result.inspected.tokenizer = tokenizer.take();
    } else {
      std::ranges::move(unchecked_in_tokenizer({tokenizer.finding()}),
                        std::back_inserter(result.unchecked));
    }
    if (tokenizer.ok() || tokenizer.finding().code == Code::unsupported_feature) {
      std::ranges::move(examine_prompts(files, result.inspected.tokenizer.get()),
                        std::back_inserter(of_tokenizer));
    }
    downgrade_unsupported(of_tokenizer, to_run);
    std::ranges::move(of_tokenizer, std::back_inserter(findings));
  }
  std::ranges::move(notes_on_other_engines(result.inspected), std::back_inserter(findings));
  offer_repair(findings, files.name());
  order_by_severity(findings);
  return result;
}

Result<Model> checked_model(const ModelFiles& files, Findings& findings) {
  Examination result = examine_weights(files, true);
  std::erase_if(result.findings, [](const Finding& f) { return f.severity == Severity::note; });
  offer_repair(result.findings, files.name());
  order_by_severity(result.findings);
  TRY(first_error(std::move(result.findings), findings));
  return scanned_model(std::move(result.inspected));
}

}  // namespace plumb
