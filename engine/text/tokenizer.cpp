#include "text/tokenizer.h"

#include "base/limits.h"
#include "text/added_tokens.h"
#include "text/bpe_model.h"
#include "text/text_model.h"
#include "text/unicode.h"

namespace plumb {
namespace {

bool is_special(TokenKind kind) { return kind == TokenKind::control || kind == TokenKind::unknown; }

// The stages run in the order of `tokenizers`: added tokens, normalization, the added tokens that
// ask for normalized text, and the model.
class Pipeline final : public Tokenizer {
 public:
  explicit Pipeline(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  Pipeline(const Pipeline&) = delete;  // The model points into vocabulary_.
  Pipeline& operator=(const Pipeline&) = delete;

  Status build() {
    const TextRules rules = TRY(rules_of(vocabulary_));
    nfc_ = rules.nfc;
    raw_tokens_ = TRY(added_tokens(false));
    normalized_tokens_ = TRY(added_tokens(true));
    model_ = TRY(make_bpe_model(vocabulary_, rules));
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
    const auto encoder = model_->encoder(text.size());
    const auto plain = [&](std::string_view part) { return encoder->append(part, ids); };
    const PlainRanges ranges(options.plain_ranges);
    const auto raw = [&](std::string_view part) {
      const std::string changed = nfc_ ? to_nfc(part) : "";
      const std::string_view form = changed.empty() ? part : changed;
      return normalized_tokens_.split(form, options.parse_special, ids, plain,
                                      ranges.within(text, part, form));
    };

    if (options.add_bos && vocabulary_.add_bos) ids.push_back(*vocabulary_.bos);
    TRY(raw_tokens_.split(text, options.parse_special, ids, raw, ranges));
    if (options.add_bos && vocabulary_.add_eos) ids.push_back(*vocabulary_.eos);
    encoder->report(warnings);
    return ids;
  }

  std::string piece(TokenId id, bool show_control) const override {
    if (id >= vocabulary_.tokens.size()) return {};
    const TokenKind kind = vocabulary_.kinds[id];
    if (kind == TokenKind::unused || (is_special(kind) && !show_control)) return {};
    return is_model_token(vocabulary_, id) ? model_->bytes(id) : vocabulary_.tokens[id];
  }

 private:
  Result<AddedTokens> added_tokens(bool normalized) const {
    std::vector<AddedTokens::Token> tokens;
    for (TokenId id = 0; id < vocabulary_.tokens.size(); ++id) {
      if (!is_added(vocabulary_.kinds[id])) continue;
      const AddedTokenRules rules = added_rules_of(vocabulary_, id);
      if (rules.normalized != normalized) continue;
      const std::string& text = vocabulary_.tokens[id];
      tokens.push_back(
          {normalized && nfc_ ? to_nfc(text) : text, id, is_special(vocabulary_.kinds[id]), rules});
    }
    return AddedTokens::create(std::move(tokens));
  }

  Vocabulary vocabulary_;
  bool nfc_ = false;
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
