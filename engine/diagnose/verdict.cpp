#include "diagnose/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "diagnose/model_traits.h"
#include "diagnose/upstream.h"
#include "model/binding.h"

namespace plumb {
namespace {

// Returns whether a mainstream engine knows it.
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
  if (of_config && transformers_knows_model_type(name)) {
    finding.message =
        fmt::format("transformers knows the model type {}, but Plumbline does not run it", name);
    finding.fix = "run it with transformers, or with the engine that the model's publisher names";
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

Findings fork_types(const GgufFile& file) {
  Findings found;
  for (const TensorType& type : tensor_types()) {
    const auto has_it = [&](const StoredTensor& t) { return t.type == &type && !t.faulty; };
    const auto first = std::ranges::find_if(file.tensors, has_it);
    if (type.fork.empty() || first == file.tensors.end()) continue;
    found.push_back(unrunnable_type(*first));
    found.back().add_evidence("count", std::ranges::count_if(file.tensors, has_it));
  }
  return found;
}

void check_embedding(const GgufFile& file, std::string_view architecture, const Settings& settings,
                     Findings& found) {
  const auto embedding = std::ranges::find(file.tensors, "token_embd.weight", &StoredTensor::name);
  if (embedding == file.tensors.end() || embedding->sizes.size() != 2) return;
  const auto compare = [&](const std::string& key, uint64_t value, uint64_t implied) {
    if (value == implied) return;
    found.push_back(
        failure(Code::shape_mismatch,
                fmt::format("{} gives {}, and token_embd.weight {}", key, value, implied),
                {{"file", file.name},
                 {"tensor", embedding->name},
                 {"shape", Json::list(embedding->sizes)},
                 {"key", key},
                 {"value", value},
                 {"implied_value", implied}}));
  };
  // Some models embed in another width than their layers have, so a norm has to agree.
  const uint64_t width = embedding->sizes[0];
  const auto norm = std::ranges::find(file.tensors, "blk.0.attn_norm.weight", &StoredTensor::name);
  if (norm != file.tensors.end() && norm->sizes == std::vector{width}) {
    compare(fmt::format("{}.embedding_length", architecture),
            settings.get("embedding_length").count().value_or(width), width);
  }
  if (const Value* tokens = file.metadata.find("tokenizer.ggml.tokens")) {
    compare("tokenizer.ggml.tokens", tokens->size(), embedding->sizes[1]);
  }
}

void check_last_layer(const GgufFile& file, std::string_view architecture, const Settings& settings,
                      Findings& found) {
  // These may have layers without tensors of their own.
  for (const char* name : {"deci", "graniteswitch", "nanbeige"}) {
    if (architecture == name) return;
  }
  uint64_t layers = 0;
  for (const StoredTensor& tensor : file.tensors) {
    if (!tensor.name.starts_with("blk.")) continue;
    const std::string_view rest = std::string_view(tensor.name).substr(4);
    const uint64_t layer = parse_count(rest.substr(0, rest.find('.'))).value_or(0);
    layers = std::max(layers, checked_add(layer, 1).value_or(layer));
  }
  const uint64_t given = settings.get("block_count").count().value_or(0);
  // Layers that predict further tokens are counted, but may be left out.
  const uint64_t optional = settings.get("nextn_predict_layers").count().value_or(0);
  if (layers == 0 || layers + optional >= given) return;
  const std::string key = fmt::format("{}.block_count", architecture);
  found.push_back(
      failure(Code::missing_tensor,
              fmt::format("{} says {} layers, but there are tensors for {}", key, given, layers),
              {{"file", file.name}, {"key", key}, {"value", given}, {"implied_value", layers}}));
}

}  // namespace

void downgrade_unsupported(Findings& findings, bool to_run) {
  for (Finding& finding : findings) {
    if (finding.severity == Severity::error && only_we_lack(finding) && !to_run)
      finding.severity = Severity::note;
  }
}

Findings check_any_architecture(const GgufFile& file) {
  const std::string_view architecture = architecture_name(file);
  Findings found = fork_types(file);
  if (!upstream_knows_architecture(architecture) || architecture == "clip") return found;
  if (const Status keys = check_keys_are_under(file, architecture); !keys.ok()) {
    found.push_back(keys.finding());
    return found;
  }
  const Settings settings(file.metadata, architecture, file.name, found);
  for (const char* key : {"context_length", "embedding_length", "block_count"}) {
    if (!settings.get(key).number()) found.push_back(settings.bad(key, "is missing, or no number"));
  }
  check_embedding(file, architecture, settings, found);
  if (file.complete) check_last_layer(file, architecture, settings, found);
  return found;
}

bool is_repairable(const Finding& finding) {
  return finding.evidence["repairable"].boolean() == true;
}

void offer_repair(Findings& findings, std::string_view model) {
  const auto would_remain = [](const Finding& f) {
    return (f.severity == Severity::error && !is_repairable(f)) || f.code == Code::trailing_data;
  };
  if (std::ranges::any_of(findings, would_remain)) return;
  for (Finding& finding : findings) {
    if (is_repairable(finding))
      finding.fix = fmt::format("plumb repair {} --out repaired.gguf", shell_word(model));
  }
}

void order_by_severity(Findings& findings) {
  Findings ordered;
  std::set<std::string> said;  // Weights and tokenizer may both trip over one file.
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    std::ranges::copy_if(findings, std::back_inserter(ordered), [&](const Finding& f) {
      return f.severity == severity && said.insert(to_text(f)).second;
    });
  }
  findings = std::move(ordered);
}

}  // namespace plumb
