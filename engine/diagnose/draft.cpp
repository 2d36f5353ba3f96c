#include "diagnose/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "diagnose/model_traits.h"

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
    }
  }

  void compare_layers(const Value& layers) {
    if (traits_.layers == 0) return;
    for (size_t i = 0; i < layers.size(); ++i) {
      const int64_t layer = layers.integer(i).value_or(0);
      if (layer < 0 || static_cast<uint64_t>(layer) < traits_.layers) continue;
      mismatch(fmt::format("the draft head reads layer {}, and the model has {} layers", layer,
                           traits_.layers),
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

}  // namespace

Findings check_draft_pair(const InspectedModel& target, const InspectedModel& draft) {
  return DraftPair(target, draft).compare_tokenizers();
}

Findings check_draft_head(const InspectedModel& head) {
  if (head.gguf == nullptr) return {};
  if (lone_prediction_input(head) != nullptr) {
    return {failure(Code::unsupported_feature,
                    "the file has only a model's prediction layers, which Plumbline does not run",
                    {{"file", head.name}},
                    "llama.cpp drafts with it, beside the model's main file")};
  }
  const std::string_view architecture = gguf_text(head, gguf_architecture_key);
  Findings found = {unknown_architecture(architecture, head.name)};
  if (architecture != "dflash" && architecture != "dspark") return found;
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

Findings check_draft_head_pair(const InspectedModel& target, const InspectedModel& head) {
  return DraftPair(target, head).compare_head();
}

}  // namespace plumb
