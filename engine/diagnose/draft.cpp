#include "diagnose/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "diagnose/file_role.h"
#include "diagnose/model_traits.h"
#include "model/drafts/prism.h"

namespace plumb {
namespace {

// Both as in llama.cpp.
constexpr uint64_t most_extra_draft_tokens = 128;
constexpr size_t first_compared_token = 5;

class DraftPair {
 public:
  DraftPair(const InspectedModel& target, const InspectedModel& draft)
      : target_(target), draft_(draft) {}

  // Each stage follows from the one before, so only the first that fails is reported.
  Findings compare_tokenizers() {
    const bool has_both = !ours_.texts.empty() && !theirs_.texts.empty();
    if (has_both) compare_kinds();
    if (found_.empty()) compare_sizes();
    if (found_.empty()) compare_texts();
    if (found_.empty() && has_both) {
      compare_added("BOS", &TokenList::add_bos, &TokenList::bos);
      compare_added("EOS", &TokenList::add_eos, &TokenList::eos);
    }
    return std::move(found_);
  }

  Findings compare_head() {
    const Value* layers = target_layers();
    compare_projection(layers == nullptr ? 0 : layers->size());
    if (layers != nullptr) compare_layers(*layers);
    if (const StoredTensor* input = lone_prediction_input(draft_)) compare_prediction(*input);
    const size_t before = found_.size();
    compare_sizes();
    if (found_.size() == before) compare_texts();
    for (Finding& finding : found_) finding.fix = "use the model that this head was trained for";
    return std::move(found_);
  }

 private:
  void mismatch(std::string message, Evidence evidence) {
    evidence.insert(evidence.begin(), {{"draft", draft_.name}, {"model", target_.name}});
    found_.push_back(failure(Code::draft_mismatch, std::move(message), std::move(evidence)));
  }

  void compare_kinds() {
    if (ours_.kind == theirs_.kind || ours_.kind.empty() || theirs_.kind.empty()) return;
    mismatch("the draft has another kind of tokenizer than the model",
             {{"draft_tokenizer", shortened(theirs_.kind, 80)},
              {"model_tokenizer", shortened(ours_.kind, 80)}});
  }

  // GGUF pads its token list to the embedding, and the other formats do not.
  void compare_sizes() {
    const uint64_t model = std::max<uint64_t>(ours_.texts.size(), traits_.embedding_rows);
    const uint64_t draft =
        std::max<uint64_t>(theirs_.texts.size(), traits_of(draft_).embedding_rows);
    const auto [fewer, more] = std::minmax(model, draft);
    if (fewer == 0 || more - fewer <= most_extra_draft_tokens) return;
    mismatch(fmt::format("the draft has {} tokens, and the model {}", draft, model),
             {{"draft_tokens", draft},
              {"model_tokens", model},
              {"allowed_difference", most_extra_draft_tokens}});
  }

  void compare_texts() {
    const size_t shared = std::min(ours_.texts.size(), theirs_.texts.size());
    size_t first = 0;
    size_t differing = 0;
    for (size_t id = first_compared_token; id < shared; ++id) {
      if (ours_.texts[id] != theirs_.texts[id] && differing++ == 0) first = id;
    }
    if (differing == 0) return;
    mismatch(fmt::format("token {} has another text in the draft than in the model", first),
             {{"token", first},
              {"draft_text", shortened(theirs_.texts[first], 80)},
              {"model_text", shortened(ours_.texts[first], 80)},
              {"differing_tokens", differing}});
  }

  void compare_added(std::string_view name, std::optional<bool> TokenList::* adds,
                     std::optional<TokenId> TokenList::* id) {
    const std::string key = lower_case(name);
    const std::optional<bool> model = ours_.*adds;
    const std::optional<bool> draft = theirs_.*adds;
    if (!model || !draft) return;
    if (*model != *draft) {
      mismatch(fmt::format("only the {} adds {} to a text", *model ? "model" : "draft", name),
               {{"draft_add_" + key, *draft}, {"model_add_" + key, *model}});
      return;
    }
    const std::optional<TokenId> model_id = ours_.*id;
    const std::optional<TokenId> draft_id = theirs_.*id;
    if (!*model || !model_id || !draft_id || model_id == draft_id) return;
    mismatch(fmt::format("the draft adds another token as {} than the model", name),
             {{"draft_" + key, *draft_id}, {"model_" + key, *model_id}});
  }

  // The prefix of this key differs between the forks.
  const Value* target_layers() const {
    if (draft_.gguf == nullptr) return nullptr;
    for (const auto& [key, value] : draft_.gguf->metadata.entries()) {
      if (key.ends_with(".target_layers") && value.is_array && value.integer()) return &value;
    }
    return nullptr;
  }

  // It takes the states of the chosen layers, joined. `chosen` is 0 if the file does not say.
  void compare_projection(uint64_t chosen) {
    const StoredTensor* projection = tensor_named(draft_, "dspark.fc.weight");
    if (projection == nullptr) projection = tensor_named(draft_, "fc.weight");
    if (projection == nullptr || traits_.width == 0) return;
    const uint64_t inputs = axis_size(*projection, 0);
    if (inputs % traits_.width == 0 && (chosen == 0 || inputs / traits_.width == chosen)) return;
    Evidence evidence = {
        {"tensor", projection->name}, {"inputs", inputs}, {"model_width", traits_.width}};
    if (chosen != 0) evidence.emplace_back("target_layers", chosen);
    if (chosen != 0 && inputs % chosen == 0) evidence.emplace_back("draft_width", inputs / chosen);
    mismatch("the draft head reads hidden states of another width than the model's",
             std::move(evidence));
  }

  // A prediction layer is one more layer of its model.
  void compare_prediction(const StoredTensor& input) {
    const std::string architecture = traits_of(draft_).architecture;
    if (!traits_.architecture.empty() && architecture != traits_.architecture) {
      mismatch("the prediction layer is of another architecture than the model",
               {{"draft_architecture", shortened(architecture, 80)},
                {"model_architecture", shortened(traits_.architecture, 80)}});
    } else if (traits_.width != 0 && axis_size(input, 1) != traits_.width) {
      mismatch("the prediction layer has another width than the model",
               {{"tensor", input.name},
                {"draft_width", axis_size(input, 1)},
                {"model_width", traits_.width}});
    } else if (const uint64_t layers = traits_of(draft_).layers;
               layers != 0 && traits_.layers != 0 && layers != traits_.layers) {
      mismatch(fmt::format("the prediction layer follows {} layers, and the model has {}", layers,
                           traits_.layers),
               {{"draft_layers", layers}, {"model_layers", traits_.layers}});
    }
  }

  void compare_layers(const Value& layers) {
    if (traits_.layers == 0) return;
    // Upstream names the layer after the one whose output is read.
    const bool is_prisms = gguf_text(draft_, gguf_architecture_key) == prism::architecture;
    for (size_t i = 0; i < layers.size(); ++i) {
      const int64_t layer = layers.integer(i).value_or(0);
      if (layer < 0 || static_cast<uint64_t>(layer) < traits_.layers + (is_prisms ? 0 : 1))
        continue;
      mismatch(
          fmt::format("the draft head reads layer {}, counted from 0, and the model has {} layers",
                      layer, traits_.layers),
          {{"layer", layer}, {"model_layers", traits_.layers}});
      return;
    }
  }

  const InspectedModel& target_;
  const InspectedModel& draft_;
  ModelTraits traits_ = traits_of(target_);
  TokenList ours_ = token_list_of(target_);
  TokenList theirs_ = token_list_of(draft_);
  Findings found_;
};

bool is_of_prisms_blocks(const Finding& finding) {
  return finding.code == Code::block_layout_mismatch && finding.evidence["fork"].text() == "Prism";
}

// After a fault in the files, their tensors may not be what they seem.
bool has_sound_container(const InspectedModel& head) {
  const auto is_fault = [](const Finding& finding) {
    return finding.severity == Severity::error && !is_of_prisms_blocks(finding);
  };
  return head.complete &&
         (head.gguf == nullptr || std::ranges::none_of(head.gguf->faults, is_fault));
}

bool head_runs_here(const InspectedModel& head) {
  Findings ignored;
  return has_sound_container(head) && read_draft_head(head_files(head), ignored).ok();
}

// verdict.cpp words it.
Finding prisms_architecture(const InspectedModel& head) {
  const std::string obstacle = obstacle_to_dflash(head);
  Finding finding = failure(Code::unknown_architecture, "",
                            {{"file", head.name},
                             {"architecture", prism::architecture},
                             {"runs_as_draft", head_runs_here(head)}});
  obstacle.empty() ? finding.add_evidence("repairable", true)
                   : finding.add_evidence("obstacle", obstacle);
  return finding;
}

// What can be said even of a kind of head that we do not run.
Findings check_block_head(const InspectedModel& head, std::string_view architecture) {
  Findings found;
  if (architecture == "dflash" && !gguf_count(head, "dflash.block_size")) {
    found.push_back(failure(Code::bad_metadata, "the draft head does not give its block size",
                            {{"file", head.name}, {"key", "dflash.block_size"}}));
  }
  const std::string projection = architecture == "dflash" ? "fc.weight" : "dspark.fc.weight";
  if (head.complete && tensor_named(head, projection) == nullptr) {
    found.push_back(failure(Code::missing_tensor, "the draft head lacks the tensor " + projection,
                            {{"file", head.name}, {"tensor", projection}}));
  }
  return found;
}

}  // namespace

HeadFiles head_files(const InspectedModel& inspected) {
  return {inspected.name, inspected.gguf, inspected.config, inspected.tensors};
}

Result<DraftHead> head_for(const Model& target, std::string_view target_name,
                           const InspectedModel& files, Findings& others) {
  const bool is_own = role_of(files) == FileRole::model;
  Result<DraftHead> head = is_own || lone_prediction_input(files) != nullptr
                               ? read_prediction_layer(head_files(files), target, others)
                               : read_draft_head(head_files(files), others);
  if (head.ok()) TRY(fit_to_target(*head, target, target_name));
  if (head.ok() || lone_prediction_input(files) == nullptr ||
      head.finding().code != Code::shape_mismatch)
    return head;
  // Its sizes are taken from the model.
  Finding mismatch = head.finding();
  mismatch.code = Code::draft_mismatch;
  mismatch.fix = "use the model that this head was trained for";
  return mismatch;
}

std::string obstacle_to_dflash(const InspectedModel& head) {
  Findings ignored;
  if (!has_sound_container(head)) return "the file is damaged";
  const Result<DraftHead> read = read_draft_head(head_files(head), ignored);
  if (!read.ok()) return read.finding().message;
  for (const StoredTensor& tensor : head.tensors) {
    if (tensor.name.starts_with("dspark.log_snr"))
      return fmt::format("upstream has no place for its noise level ({})", tensor.name);
    if (tensor.name.starts_with("dspark.") &&
        std::ranges::none_of(prism::tensor_names,
                             [&](auto names) { return names.first == tensor.name; }))
      return "upstream has no place for " + shortened(tensor.name, 80);
  }
  if (read->find(HeadRole::markov_in) == nullptr)
    return "it has no Markov head, and upstream would take each guess from another slot";
  const Tensor* confidence = read->find(HeadRole::confidence);
  if (confidence != nullptr && confidence->columns == read->model.config.d_model)
    return "upstream's confidence head also reads the Markov head, and this one does not";
  if (tensor_named(head, "output.weight") == nullptr &&
      tensor_named(head, "token_embd.weight") != nullptr)
    return "its embedding is its output too, where upstream would take the model's";
  return "";
}

bool is_of_prisms_form(const Finding& finding) {
  return is_of_prisms_blocks(finding) ||
         finding.evidence["architecture"].text() == prism::architecture;
}

void excuse_prisms_form(const InspectedModel& head, Findings& findings) {
  if (role_of(head) != FileRole::draft_head || !head_runs_here(head)) return;
  for (Finding& finding : findings) {
    if (is_of_prisms_form(finding)) finding.severity = Severity::warning;
  }
}

Findings check_draft_pair(const InspectedModel& target, const InspectedModel& draft) {
  return DraftPair(target, draft).compare_tokenizers();
}

Findings check_draft_head(const InspectedModel& head) {
  const std::string_view architecture = gguf_text(head, gguf_architecture_key);
  if (lone_prediction_input(head) != nullptr) {
    if (runs_prediction_layer_of(architecture)) return {};  // Its model has the sizes.
    return {failure(Code::unsupported_feature,
                    "the file has only prediction layers, of a kind that Plumbline does not run",
                    {{"file", head.name}},
                    "llama.cpp drafts with it, beside the model's main file")};
  }
  Findings found;
  if (architecture == "dflash" || architecture == "dspark")
    found = check_block_head(head, architecture);
  if (found.empty() && has_sound_container(head)) {
    const Result<DraftHead> read = read_draft_head(head_files(head), found);
    if (!read.ok()) found.insert(found.begin(), read.finding());
  }
  if (architecture == prism::architecture) found.insert(found.begin(), prisms_architecture(head));
  return found;
}

Findings check_draft_head_pair(const InspectedModel& target, const InspectedModel& head) {
  Findings found = DraftPair(target, head).compare_head();
  const bool is_prediction = lone_prediction_input(head) != nullptr;
  if (!found.empty() || !target.model || !has_sound_container(head) ||
      !(is_prediction ? runs_prediction_layer_of(target.model->architecture->name)
                      : head_runs_here(head)))
    return found;
  Findings told_of_the_head;
  const Result<DraftHead> fitted =
      head_for(*target.model, target.name, head, is_prediction ? found : told_of_the_head);
  if (!fitted.ok()) found.insert(found.begin(), fitted.finding());
  return found;
}

}  // namespace plumb
