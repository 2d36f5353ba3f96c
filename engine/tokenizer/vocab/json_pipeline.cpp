#include "tokenizer/vocab/json_pipeline.h"

#include <algorithm>

#include "tokenizer/piece_spelling.h"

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

// Files have line ends either as they are or as escapes, and the table of rules has escapes.
std::string with_escaped_line_ends(std::string_view pattern) {
  std::string escaped;
  bool after_backslash = false;
  for (const char character : pattern) {
    const bool line_end = character == '\r' || character == '\n';
    if (line_end && !after_backslash) {
      escaped += character == '\r' ? "\\r" : "\\n";
    } else {
      escaped += character;
    }
    after_backslash = character == '\\' && !after_backslash;
  }
  return escaped;
}

Result<std::string> read_pattern(const JsonField& field) {
  if (field["String"]->is_null()) return with_escaped_line_ends(TRY(field["Regex"].text()));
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
    const bool invert = TRY(stage["invert"].flag(false));
    // Granite removes what lies between the matches, which is nothing.
    if (invert && step.keep == Keep::removed && matches_all_text(step.pattern))
      step.keep = Keep::isolated;
    // Inverting changes nothing when both sides are kept apart, and would hide a known pattern.
    step.invert = invert && step.keep != Keep::isolated;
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

Result<SpacePrefix> read_prepend_scheme(const JsonField& stage) {
  if (!TRY(stage["add_prefix_space"].flag(true))) return SpacePrefix::never;  // The older key.
  const JsonField field = stage["prepend_scheme"];
  if (field->is_null() || field->text() == "always") return SpacePrefix::every_part;
  if (field->text() == "first") return SpacePrefix::first_part;
  if (field->text() == "never") return SpacePrefix::never;
  return field.expected("always, first or never");
}

// A file is SentencePiece if some stage turns spaces into "▁". Our model does that itself, so such
// a stage adds no step.
class PipelineReader {
 public:
  Result<JsonPipeline> read(const JsonField& root) {
    TRY(each_stage(root["normalizer"], "normalizers", [&](const JsonField& stage, auto type) {
      return read_normalizer(stage, type);
    }));
    TRY(each_stage(root["pre_tokenizer"], "pretokenizers", [&](const JsonField& stage, auto type) {
      return read_pre_tokenizer(stage, type);
    }));
    rules_.ignore_merges = TRY(root["model"]["ignore_merges"].flag(false));
    if (!marks_spaces_) TRY(finish_byte_level(root));
    return JsonPipeline{marks_spaces_ ? TokenModel::sentence_piece : TokenModel::byte_level,
                        std::move(rules_)};
  }

 private:
  Status read_normalizer(const JsonField& stage, std::string_view type) {
    if (type == "NFC") {
      rules_.nfc = true;
    } else if (type == "Prepend" && stage["prepend"]->text() == space_mark &&
               rules_.prefix == SpacePrefix::never) {
      rules_.prefix = SpacePrefix::every_part;
    } else if (type == "Replace" && is_space(stage["pattern"]) &&
               stage["content"]->text() == space_mark) {
      marks_spaces_ = true;
    } else {
      return stage["type"].unsupported("this normalizer is not supported");
    }
    return {};
  }

  Status read_pre_tokenizer(const JsonField& stage, std::string_view type) {
    if (type == "Metaspace") return read_metaspace(stage);
    if (!marks_spaces_ && type == "ByteLevel") return add_byte_level(stage, rules_.steps);
    if (marks_spaces_ && type == "Split") {
      // Gemma cuts at spaces when none is left.
      if (is_space(stage["pattern"]) && !TRY(stage["invert"].flag(false))) return {};
      return stage["pattern"].unsupported("SentencePiece with patterns is not supported");
    }
    rules_.steps.push_back(TRY(read_cut(stage, type)));
    return {};
  }

  Status read_metaspace(const JsonField& stage) {
    if (stage["replacement"]->text() != space_mark || !rules_.steps.empty()) {
      return stage["type"].unsupported("Metaspace is supported only first, and with U+2581");
    }
    marks_spaces_ = true;
    rules_.prefix_if_missing = TRY(read_prepend_scheme(stage));
    if (TRY(stage["split"].flag(true))) {
      rules_.steps.push_back({.pattern = " ", .keep = Keep::with_next});
    }
    return {};
  }

  static bool is_space(const JsonField& pattern) {
    return pattern["String"]->text() == " " || pattern["Regex"]->text() == " ";
  }

  Status finish_byte_level(const JsonField& root) {
    Steps& steps = rules_.steps;
    if (std::ranges::count(steps, Kind::spell_bytes, &SplitStep::kind) != 1) {
      return root["pre_tokenizer"].unsupported(
          "BPE is supported only with one ByteLevel pre-tokenizer, or with U+2581 for spaces");
    }
    if (rules_.prefix != SpacePrefix::never) {
      return root["normalizer"].unsupported("Prepend is not supported with ByteLevel");
    }
    if (const JsonField fallback = root["model"]["byte_fallback"]; TRY(fallback.flag(false))) {
      return fallback.unsupported("byte tokens are not supported with ByteLevel");
    }
    if (steps.back().kind == Kind::spell_bytes) steps.pop_back();  // No step is left to see it.
    return {};
  }

  TextRules rules_;
  bool marks_spaces_ = false;
};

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

Result<JsonPipeline> read_pipeline(const JsonField& root) { return PipelineReader().read(root); }

Status read_post_processor(const JsonField& root, Vocabulary& vocabulary) {
  Frame frame(vocabulary);
  return each_stage(
      root["post_processor"], "processors",
      [&](const JsonField& stage, std::string_view type) { return frame.read(stage, type); });
}

}  // namespace plumb
