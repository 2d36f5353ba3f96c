#include "diagnose/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "diagnose/upstream.h"

namespace plumb {
namespace {

// Returns whether llama.cpp knows it.
bool weigh_architecture(Finding& finding) {
  const std::string name(finding.evidence["architecture"].text().value_or(""));
  const bool of_config = finding.evidence["key"].text() == "model_type";
  if (of_config ? upstream_knows_model_type(name) : upstream_knows_architecture(name)) {
    finding.message =
        fmt::format("llama.cpp knows the architecture {}, but Plumbline does not run it", name);
    finding.fix =
        "run it with llama.cpp; if that says \"unknown model architecture\", update it and "
        "whatever bundles it";
    return true;
  }
  finding.message = fmt::format(
      "neither Plumbline nor llama.cpp as of {} knows the architecture {}", upstream_date, name);
  finding.fix =
      name == "dspark"
          ? "only Prism's fork (PrismML-Eng/llama.cpp) reads this draft model: use that, run "
            "without "
            "the draft, or get it converted as upstream's dflash"
          : "use the engine that the model's publisher names; it may be a fork, or newer than that";
  return false;
}

bool weigh_feature(Finding& finding) {
  const auto pre_tokenizer = finding.evidence["pre_tokenizer"].text();
  const auto model = finding.evidence["tokenizer_model"].text();
  if ((!pre_tokenizer || upstream_knows_pre_tokenizer(*pre_tokenizer)) &&
      (!model || upstream_knows_tokenizer_model(*model))) {
    return true;
  }
  finding.code = Code::bad_tokenizer;
  finding.message = fmt::format("neither Plumbline nor llama.cpp as of {} knows the {} {}",
                                upstream_date, pre_tokenizer ? "pre-tokenizer" : "tokenizer",
                                pre_tokenizer ? *pre_tokenizer : *model);
  finding.fix = "use a newer engine, or give the model's Hugging Face folder as --tokenizer";
  return false;
}

bool only_we_lack(Finding& finding) {
  switch (finding.code) {
    case Code::unknown_architecture: return weigh_architecture(finding);
    case Code::unsupported_feature: return weigh_feature(finding);
    case Code::unsupported_tensor_type: return finding.evidence["standard"].boolean() == true;
    default: return false;
  }
}

}  // namespace

void weigh_against_upstream(Findings& findings, bool to_run) {
  for (Finding& finding : findings) {
    if (finding.severity == Severity::error && only_we_lack(finding) && !to_run)
      finding.severity = Severity::note;
  }
}

Findings check_any_architecture(const GgufFile& file) {
  const Value* named = file.metadata.find(gguf_architecture_key);
  const std::string_view architecture = named != nullptr ? named->text().value_or("") : "";
  if (!upstream_knows_architecture(architecture) || architecture == "clip" ||
      find_architecture(architecture, Dialect::gguf) != nullptr) {
    return {};
  }
  Findings found;
  const Settings settings(file.metadata, architecture, file.name, found);
  for (const char* key : {"context_length", "embedding_length", "block_count"}) {
    if (!settings.get(key).number()) found.push_back(settings.bad(key, "is missing, or no number"));
  }
  const Value* tokens = file.metadata.find("tokenizer.ggml.tokens");
  const auto embedding = std::ranges::find(file.tensors, "token_embd.weight", &StoredTensor::name);
  if (tokens != nullptr && embedding != file.tensors.end() && embedding->sizes.size() == 2 &&
      embedding->sizes[1] != tokens->size()) {
    found.push_back(failure(Code::shape_mismatch,
                            fmt::format("the model has {} tokens, and token_embd.weight {} rows",
                                        tokens->size(), embedding->sizes[1]),
                            {{"file", file.name},
                             {"tensor", embedding->name},
                             {"shape", Json::list(embedding->sizes)},
                             {"key", "tokenizer.ggml.tokens"},
                             {"value", tokens->size()},
                             {"implied_value", embedding->sizes[1]}}));
  }
  return found;
}

bool is_repairable(const Finding& finding) {
  return finding.evidence["repairable"].boolean() == true;
}

void offer_repair(Findings& findings, std::string_view model) {
  const auto would_remain = [](const Finding& f) {
    return f.severity == Severity::error && !is_repairable(f);
  };
  if (std::ranges::any_of(findings, would_remain)) return;
  for (Finding& finding : findings) {
    if (is_repairable(finding))
      finding.fix = fmt::format("plumb repair {} --out repaired.gguf", shell_word(model));
  }
}

void order_by_severity(Findings& findings) {
  Findings ordered;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    std::ranges::copy_if(findings, std::back_inserter(ordered),
                         [&](const Finding& f) { return f.severity == severity; });
  }
  findings = std::move(ordered);
}

}  // namespace plumb
