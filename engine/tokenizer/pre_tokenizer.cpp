#include "tokenizer/pre_tokenizer.h"

#include "base/utf8.h"
#include "tokenizer/byte_alphabet.h"
#include "tokenizer/unicode.h"

namespace plumb {
namespace {

using Kind = SplitStep::Kind;
using Keep = SplitStep::Keep;

constexpr size_t step_limit = 32;

struct Piece {
  std::string_view bytes;
  std::string_view seen;  // What patterns run on; see with_stand_ins().

  Piece part(Range range) const {
    return {bytes.substr(range.begin, range.size()), seen.substr(range.begin, range.size())};
  }
};

// Whether two neighbouring stretches make one piece, given which of them are matches.
bool joins(Keep keep, bool left, bool right) {
  switch (keep) {
    case Keep::contiguous: return left == right;
    case Keep::with_previous: return !left && right;
    case Keep::with_next: return left && !right;
    default: return false;
  }
}

template <class Visit>
Status each_character(std::string_view text, bool (*wanted)(char32_t), Visit visit) {
  for (size_t at = 0; at < text.size();) {
    const Utf8Character next = first_character(text.substr(at));
    if (next.valid() && wanted(next.value)) TRY(visit(Range{at, at + next.bytes}));
    at += next.bytes;
  }
  return {};
}

template <class Visit>
Status each_match(std::string_view text, const Pattern& pattern, Pattern::Search& search,
                  Visit visit) {
  std::optional<size_t> last_end;
  for (size_t at = 0; at < text.size();) {
    const std::optional<Range> match = TRY(pattern.find(text, at, search));
    if (!match) break;
    if (match->empty() && match->end == last_end) {
      at += first_character(text.substr(at)).bytes;
      continue;
    }
    TRY(visit(*match));
    last_end = at = match->end;
  }
  return {};
}

}  // namespace

// Takes each piece through all later stages before cutting the next, so no list of pieces is kept.
class PreTokenizer::Run {
 public:
  Run(const PreTokenizer& owner, Pattern::Search& search, const Sink& sink)
      : owner_(owner), search_(search), sink_(sink) {}

  Status from_stage(size_t index, Piece piece) {
    if (piece.bytes.empty()) return {};
    if (index == owner_.stages_.size()) {
      if (!owner_.spells_bytes_) return sink_(piece.bytes);
      return sink_(unspelled(piece.bytes).value_or(""));
    }
    const Kind kind = owner_.stages_[index].step.kind;
    if (kind == Kind::spell_bytes) {
      const std::string spelling = spelled(piece.bytes);
      return from_stage(index + 1, {spelling, spelling});
    }
    if (kind != Kind::prefix_space) return cut(index, piece);
    if (piece.bytes.starts_with(' ')) return from_stage(index + 1, piece);
    return from_stage(index + 1,
                      {std::string(" ").append(piece.bytes), std::string(" ").append(piece.seen)});
  }

 private:
  Status cut(size_t index, Piece piece) {
    const Stage& stage = owner_.stages_[index];
    Range open;  // The piece that may still grow.
    bool ends_in_match = false;

    const auto close = [&]() -> Status {
      if (open.empty() || (ends_in_match && stage.step.keep == Keep::removed)) return {};
      return from_stage(index + 1, piece.part(open));
    };
    const auto advance = [&](size_t end, bool matched) -> Status {
      const bool is_match = matched != stage.step.invert;
      if (!joins(stage.step.keep, ends_in_match, is_match)) {
        TRY(close());
        open.begin = open.end;
      }
      open.end = end;
      ends_in_match = is_match;
      return {};
    };
    const auto on_match = [&](Range match) -> Status {
      if (match.begin > open.end) TRY(advance(match.begin, false));
      return advance(match.end, true);
    };

    if (stage.pattern) {
      TRY(each_match(piece.seen, *stage.pattern, search_, on_match));
    } else {
      const auto wanted = stage.step.kind == Kind::digits ? is_numeric : is_punctuation;
      TRY(each_character(piece.bytes, wanted, on_match));
    }
    if (open.end < piece.bytes.size()) TRY(advance(piece.bytes.size(), false));
    return close();
  }

  const PreTokenizer& owner_;
  Pattern::Search& search_;
  const Sink& sink_;
};

Result<PreTokenizer> PreTokenizer::create(std::span<const SplitStep> steps) {
  if (steps.size() > step_limit) {
    return failure(Code::limit_exceeded, "the pre-tokenizer has too many steps",
                   {{"steps", steps.size()}, {"limit", step_limit}});
  }
  PreTokenizer made;
  for (const SplitStep& step : steps) {
    Stage stage{step, std::nullopt};
    if (step.kind == Kind::pattern) {
      const std::optional<std::string> linear = linear_pattern(step.pattern);
      stage.pattern = TRY(Pattern::compile(linear.value_or(step.pattern), linear.has_value()));
    }
    made.spells_bytes_ |= step.kind == Kind::spell_bytes;
    made.stages_.push_back(std::move(stage));
  }
  return made;
}

Status PreTokenizer::split(std::string_view text, Pattern::Search& search, const Sink& sink) const {
  if (stages_.empty()) return text.empty() ? Status() : sink(text);
  const std::optional<std::string> seen = with_stand_ins(text);
  return Run(*this, search, sink).from_stage(0, {text, seen ? std::string_view(*seen) : text});
}

}  // namespace plumb
