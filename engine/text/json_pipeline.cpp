#include "text/json_pipeline.h"

#include <algorithm>

namespace plumb {
namespace {

using Kind = SplitStep::Kind;
using Keep = SplitStep::Keep;
using Steps = std::vector<SplitStep>;

// Visits a stage, or those of a Sequence, whose list is named `list`. The JSON bounds the depth.
template <class Visit>
Status each_stage(const JsonField& stage, std::string_view list, const Visit& visit) {
  if (stage->is_null()) return {};
  const std::string_view type = TRY(stage["type"].text());
  if (type != "Sequence") return visit(stage, type);
  const JsonField stages = stage[list];
  const size_t count = TRY(stages.length());
  for (size_t i = 0; i < count; ++i) TRY(each_stage(stages.item(i), list, visit));
  return {};
}

Result<Keep> read_behavior(const JsonField& field) {
  const std::string_view name = TRY(field.text());
  if (name == "Isolated") return Keep::isolated;
  if (name == "Removed") return Keep::removed;
  if (name == "Contiguous") return Keep::contiguous;
  if (name == "MergedWithPrevious") return Keep::with_previous;
  if (name == "MergedWithNext") return Keep::with_next;
  return field.unsupported("this way of splitting is not supported");
}

Result<std::string> read_pattern(const JsonField& field) {
  if (field["String"]->is_null()) return std::string(TRY(field["Regex"].text()));
  constexpr std::string_view operators = R"(\^$.|?*+()[]{})";
  const std::string_view literal = TRY(field["String"].text());
  std::string pattern;
  for (const char character : literal) {
    if (operators.find(character) != std::string_view::npos) pattern += '\\';
    pattern += character;
  }
  return pattern;
}

Status add_byte_level(const JsonField& stage, Steps& steps) {
  if (TRY(stage["add_prefix_space"].flag(true))) steps.push_back({.kind = Kind::prefix_space});
  if (TRY(stage["use_regex"].flag(true))) steps.push_back({.pattern = gpt2_pattern()});
  steps.push_back({.kind = Kind::spell_bytes});
  return {};
}

Result<SplitStep> read_cut(const JsonField& stage, std::string_view type) {
  SplitStep step;
  if (type == "Split") {
    step.pattern = TRY(read_pattern(stage["pattern"]));
    step.keep = TRY(read_behavior(stage["behavior"]));
    // Inverting changes nothing when both sides are kept apart, and would hide a known pattern.
    step.invert = TRY(stage["invert"].flag(false)) && step.keep != Keep::isolated;
  } else if (type == "Digits") {
    step.kind = Kind::digits;
    if (!TRY(stage["individual_digits"].flag(false))) step.keep = Keep::contiguous;
  } else if (type == "Punctuation") {
    step.kind = Kind::punctuation;
    if (!stage["behavior"]->is_null()) step.keep = TRY(read_behavior(stage["behavior"]));
  } else {
    return stage["type"].unsupported("this pre-tokenizer is not supported");
  }
  return step;
}

Result<Steps> read_steps(const JsonField& pre_tokenizer) {
  Steps steps;
  const auto add = [&](const JsonField& stage, std::string_view type) -> Status {
    if (type == "ByteLevel") return add_byte_level(stage, steps);
    steps.push_back(TRY(read_cut(stage, type)));
    return {};
  };
  TRY(each_stage(pre_tokenizer, "pretokenizers", add));
  if (std::ranges::count(steps, Kind::spell_bytes, &SplitStep::kind) != 1) {
    return pre_tokenizer.unsupported("BPE is supported only with one ByteLevel pre-tokenizer");
  }
  if (steps.back().kind == Kind::spell_bytes) steps.pop_back();  // No step is left to see it.
  return steps;
}

// Gathers the tokens that go before and after a text.
class Frame {
 public:
  explicit Frame(Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  Status read(const JsonField& stage, std::string_view type) {
    if (type == "ByteLevel") return {};  // It only moves offsets.
    if (type == "TemplateProcessing") return read_template(stage);
    if (type != "RobertaProcessing" && type != "BertProcessing") {
      return stage["type"].unsupported("this post-processor is not supported");
    }
    for (const bool before : {true, false}) {
      const JsonField pair = stage[before ? "cls" : "sep"];
      if (pair->items().size() != 2) return pair.expected("a token and its id");
      TRY(add(pair.item(1), before));
    }
    return {};
  }

 private:
  Status read_template(const JsonField& stage) {
    const JsonField parts = stage["single"];
    const size_t count = TRY(parts.length());
    size_t texts = 0;
    for (size_t i = 0; i < count; ++i) {
      const JsonField part = parts.item(i);
      if (part["Sequence"]["id"]->text() == "A") {
        ++texts;
        continue;
      }
      const std::string_view name = TRY(part["SpecialToken"]["id"].text());
      const JsonField ids = stage["special_tokens"][name]["ids"];
      if (ids->items().empty()) return ids.expected("a list of ids");
      for (size_t k = 0; k < ids->items().size(); ++k) TRY(add(ids.item(k), texts == 0));
    }
    if (texts != 1) return parts.unsupported("a template has to hold the text exactly once");
    return {};
  }

  Status add(const JsonField& field, bool before) {
    const uint64_t id = field->count().value_or(UINT64_MAX);
    if (id >= vocabulary_.tokens.size()) return field.expected("the id of a token");
    bool& adds = before ? vocabulary_.add_bos : vocabulary_.add_eos;
    if (adds) return field.unsupported("only one token can be added at each end of a text");
    adds = true;
    (before ? vocabulary_.bos : vocabulary_.eos) = static_cast<TokenId>(id);
    return {};
  }

  Vocabulary& vocabulary_;
};

}  // namespace

Result<TextRules> read_text_rules(const JsonField& root) {
  TextRules rules;
  const auto add = [&](const JsonField& stage, std::string_view type) -> Status {
    if (type != "NFC") return stage["type"].unsupported("this normalizer is not supported");
    rules.nfc = true;
    return {};
  };
  TRY(each_stage(root["normalizer"], "normalizers", add));
  rules.steps = TRY(read_steps(root["pre_tokenizer"]));
  rules.whole_pieces = TRY(root["model"]["ignore_merges"].flag(false));
  return rules;
}

Status read_post_processor(const JsonField& root, Vocabulary& vocabulary) {
  Frame frame(vocabulary);
  return each_stage(
      root["post_processor"], "processors",
      [&](const JsonField& stage, std::string_view type) { return frame.read(stage, type); });
}

}  // namespace plumb
