#include "diagnose/file_role.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "diagnose/adapter.h"
#include "diagnose/draft.h"
#include "diagnose/model_traits.h"
#include "diagnose/projector.h"

namespace plumb {
namespace {

struct RoleFacts {
  std::string_view name;
  std::string_view what;
  GivenAs place;
  std::string_view other_use;  // If no flag of ours takes it.
};

// In the order of FileRole.
constexpr RoleFacts role_table[] = {
    {"model", "a whole model", GivenAs::model, ""},
    {"projector", "a projector for images or audio", GivenAs::mmproj, ""},
    {"adapter", "a LoRA adapter", GivenAs::lora, ""},
    {"draft-head", "a draft head that reads another model's hidden states", GivenAs::draft, ""},
    {"vocabulary", "a tokenizer with no weights", GivenAs::tokenizer, ""},
    {"importance-matrix", "an importance matrix", GivenAs::model, "llama-quantize --imatrix"},
    {"control-vector", "a control vector", GivenAs::model, "llama-cli --control-vector"},
};

const RoleFacts& facts_of_role(FileRole role) { return role_table[static_cast<size_t>(role)]; }

std::string_view place_name(GivenAs place) {
  constexpr std::string_view names[] = {"the model", "--mmproj", "--draft", "--lora",
                                        "--tokenizer"};
  return names[static_cast<size_t>(place)];
}

std::string proper_use(const Specimen& specimen, FileRole role, std::string_view model) {
  const RoleFacts& facts = facts_of_role(role);
  const std::string file = shell_word(specimen.name);
  if (!facts.other_use.empty()) {
    return fmt::format("give Plumbline the model itself; this file is for {}", facts.other_use);
  }
  if (role == FileRole::model) return "give it as the model: plumb check " + file;
  return fmt::format("give it beside its model: plumb check {} {} {}", shell_word(model),
                     place_name(facts.place), file);
}

FileRole role_of_gguf(const Specimen& specimen) {
  const std::string_view type = gguf_text(specimen, "general.type");
  const std::string_view architecture = gguf_text(specimen, gguf_architecture_key);
  if (type == "imatrix") return FileRole::importance_matrix;
  if (architecture == "controlvector") return FileRole::control_vector;
  if (type == "adapter" || has_only_lora_tensors(specimen)) return FileRole::adapter;
  if (architecture == "clip" || type == "mmproj" || type == "projector") return FileRole::projector;
  for (const char* head : {"dspark", "dflash", "eagle3", "gemma4-assistant"}) {
    if (architecture == head) return FileRole::draft_head;
  }
  const bool has_tokens = specimen.gguf->metadata.find("tokenizer.ggml.tokens") != nullptr;
  const bool no_weights = specimen.complete && specimen.tensors.empty();
  return has_tokens && no_weights ? FileRole::vocabulary : FileRole::model;
}

bool names_a_draft_head(const Json& class_name) {
  const std::string name = lower_case(class_name.text().value_or(""));
  // NVIDIA's Eagle and Eagle2 are whole models that see images.
  return name.ends_with("eagle") || name.find("eagle3") != std::string::npos ||
         name.find("dflash") != std::string::npos || name.find("dspark") != std::string::npos;
}

}  // namespace

FileRole role_of(const Specimen& specimen) {
  if (specimen.gguf != nullptr) return role_of_gguf(specimen);
  if (specimen.dllama_file != nullptr) return FileRole::model;
  const Json& config = specimen.config;
  if (config["peft_type"].text() || has_only_lora_tensors(specimen)) return FileRole::adapter;
  if (std::ranges::any_of(config["architectures"].items(), names_a_draft_head)) {
    return FileRole::draft_head;
  }
  return specimen.only_tokenizer ? FileRole::vocabulary : FileRole::model;
}

Status check_role(const Specimen& specimen, GivenAs place, std::string_view model) {
  const FileRole role = role_of(specimen);
  const RoleFacts& facts = facts_of_role(role);
  if (place == facts.place && facts.other_use.empty()) return {};
  if (role == FileRole::model && (place == GivenAs::draft || place == GivenAs::tokenizer))
    return {};
  return failure(Code::wrong_file_role,
                 fmt::format("the file is {}, but was given as {}", facts.what, place_name(place)),
                 {{"file", specimen.name}, {"role", facts.name}, {"given_as", place_name(place)}},
                 proper_use(specimen, role, model));
}

Findings check_in_own_role(const Specimen& specimen) {
  switch (role_of(specimen)) {
    case FileRole::projector: return check_projector(specimen);
    case FileRole::adapter: return check_adapter(specimen);
    case FileRole::draft_head: return check_draft_head(specimen);
    default: return {};
  }
}

Finding role_note(const Specimen& specimen) {
  const FileRole role = role_of(specimen);
  const RoleFacts& facts = facts_of_role(role);
  return note(Code::companion_file,
              fmt::format("the file is {}, and does not run by itself", facts.what),
              {{"file", specimen.name}, {"role", facts.name}}, proper_use(specimen, role, "MODEL"));
}

Findings check_pair(const Specimen& model, const Specimen& companion) {
  switch (role_of(companion)) {
    case FileRole::projector: return check_projector_pair(model, companion);
    case FileRole::adapter: return check_adapter_pair(model, companion);
    case FileRole::draft_head: return check_draft_head_pair(model, companion);
    case FileRole::model: return check_draft_pair(model, companion);
    default: return {};
  }
}

}  // namespace plumb
