#include "tokenizer/tokenizer.h"

#include <algorithm>

#include "base/limits.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/bpe_model.h"
#include "tokenizer/piece_spelling.h"
#include "tokenizer/sentence_piece_model.h"
#include "tokenizer/text_model.h"
#include "tokenizer/unicode.h"

namespace plumb {
namespace {

bool applies(SpacePrefix prefix, bool first_part) {
  return prefix == SpacePrefix::every_part || (prefix == SpacePrefix::first_part && first_part);
}

// The stages run in the order of `tokenizers`: added tokens, normalization, the added tokens that
// ask for normalized text, and the model.
class Pipeline final : public Tokenizer {
 public:
  explicit Pipeline(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  Pipeline(const Pipeline&) = delete;  // The model points into vocabulary_.
  Pipeline& operator=(const Pipeline&) = delete;

  Status build() {
    rules_ = TRY(rules_of(vocabulary_));
    raw_tokens_ = TRY(added_tokens(false));
    normalized_tokens_ = TRY(added_tokens(true));
    const auto make =
        vocabulary_.model == TokenModel::byte_level ? make_bpe_model : make_sentence_piece_model;
    model_ = TRY(make(vocabulary_, rules_));
    return {};
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  Result<std::vector<TokenId>> encode(std::string_view text, EncodeOptions options,
                                      Findings& warnings) const override {
    if (text.size() > limits::text_bytes) {
      return failure(Code::limit_exceeded, "the text is too long",
                     {{"text_bytes", text.size()}, {"limit", limits::text_bytes}},
                     "shorten the text");
    }
    std::vector<TokenId> ids;
    if (options.add_bos && vocabulary_.add_bos) ids.push_back(*vocabulary_.bos);
    const size_t start = ids.size();
    const auto encoder = model_->encoder(text.size());
    const auto plain = [&](std::string_view part) {
      if (part.starts_with(' ') || !applies(rules_.prefix_if_missing, ids.size() == start)) {
        return encoder->append(part, ids);
      }
      return encoder->append(std::string(" ").append(part), ids);
    };
    const PlainRanges ranges(options.plain_ranges);
    const auto raw = [&](std::string_view part) {
      const bool prefixed = applies(rules_.prefix, ids.size() == start);
      const std::string changed = prefixed || rules_.nfc ? normalized(part, prefixed) : "";
      const std::string_view form = changed.empty() ? part : changed;
      return normalized_tokens_.split(form, options.parse_special, ids, plain,
                                      ranges.within(text, part, form));
    };

    TRY(raw_tokens_.split(text, options.parse_special, ids, raw, ranges));
    if (options.add_bos && vocabulary_.add_eos) ids.push_back(*vocabulary_.eos);
    encoder->report(warnings);
    return ids;
  }

  using Tokenizer::decode;
  std::string decode(std::span<const TokenId> ids, DecodeOptions options) const override {
    if (options.remove_bos) ids = without_frame(ids);
    std::string text;
    bool prefixed = has_prefix(true, true);
    for (const TokenId id : ids) {
      std::string bytes = piece(id, options.show_control);
      const bool added = id < vocabulary_.tokens.size() && is_cut_out(id);
      const AddedTokenRules rules = added_rules_of(vocabulary_, id);
      if (rules.after_space) bytes.insert(0, " ");
      // An added token holds the prefix only if it was found in normalized text.
      const bool may_hold = !added || (rules.normalized && rules_.prefix != SpacePrefix::never);
      text.append(bytes, prefixed && may_hold && bytes.starts_with(' ') ? 1 : 0);
      prefixed = added && has_prefix(false, !rules.normalized);
    }
    return text;
  }

  std::string piece(TokenId id, bool show_control) const override {
    if (id >= vocabulary_.tokens.size()) return {};
    const TokenKind kind = vocabulary_.kinds[id];
    if (kind == TokenKind::unused || (!show_control && is_hidden(id))) return {};
    const bool spelled = is_model_token(vocabulary_, id) || stands_for_spaces(vocabulary_, id);
    return spelled ? model_->bytes(id) : vocabulary_.tokens[id];
  }

 private:
  // Without the markers, a reply's reasoning would run into its answer.
  bool is_hidden(TokenId id) const {
    if (!is_special(vocabulary_.kinds[id])) return false;
    return !marks_reply_parts(vocabulary_.tokens[id]) ||
           std::ranges::count(vocabulary_.stop_tokens, id) > 0;
  }

  std::string normalized(std::string_view text, bool prefixed) const {
    std::string result = rules_.nfc ? to_nfc(text) : std::string(text);
    if (prefixed) result.insert(0, " ");
    return result;
  }

  // Whether encode makes sure that a part starts with a space.
  bool has_prefix(bool first_part, bool starts_normalization) const {
    return (starts_normalization && applies(rules_.prefix, first_part)) ||
           applies(rules_.prefix_if_missing, first_part) ||
           (!rules_.steps.empty() && rules_.steps[0].kind == SplitStep::Kind::prefix_space);
  }

  std::span<const TokenId> without_frame(std::span<const TokenId> ids) const {
    if (vocabulary_.add_bos && !ids.empty() && ids.front() == vocabulary_.bos) ids = ids.subspan(1);
    if (vocabulary_.add_eos && !ids.empty() && ids.back() == vocabulary_.eos) {
      ids = ids.first(ids.size() - 1);
    }
    return ids;
  }

  // Whether it is matched as an added token. One such as "▁▁" would match only literal "▁" in raw
  // text, and never spaces, so it is left to the merges.
  bool is_cut_out(TokenId id) const {
    return is_added(vocabulary_.kinds[id]) &&
           (!stands_for_spaces(vocabulary_, id) || added_rules_of(vocabulary_, id).normalized);
  }

  Result<AddedTokens> added_tokens(bool in_normalized) const {
    std::vector<AddedTokens::Token> tokens;
    for (TokenId id = 0; id < vocabulary_.tokens.size(); ++id) {
      if (!is_cut_out(id)) continue;
      const AddedTokenRules rules = added_rules_of(vocabulary_, id);
      if (rules.normalized != in_normalized) continue;
      std::string text = vocabulary_.tokens[id];
      if (stands_for_spaces(vocabulary_, id)) text = marks_to_spaces(text);
      if (in_normalized) text = normalized(text, rules.after_space);
      tokens.push_back({std::move(text), id, is_special(vocabulary_.kinds[id]), rules});
    }
    return AddedTokens::create(std::move(tokens));
  }

  Vocabulary vocabulary_;
  TextRules rules_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
  std::unique_ptr<TextModel> model_;
};

}  // namespace

Result<std::unique_ptr<Tokenizer>> Tokenizer::create(Vocabulary vocabulary) {
  TRY(check_ids(vocabulary));
  auto pipeline = std::make_unique<Pipeline>(std::move(vocabulary));
  TRY(pipeline->build());
  return pipeline;
}

}  // namespace plumb
