#include "text/vocabulary.h"

#include <algorithm>

#include "base/limits.h"

namespace plumb {
namespace {

// Many files name only the end of a document, though their chat template ends turns otherwise.
constexpr std::string_view usual_stop_tokens[] = {
    "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>",    "<|eom_id|>",
    "<|im_end|>",    "<|end|>",         "<end_of_turn>", "<｜end▁of▁sentence｜>",
};

}  // namespace

Status check_ids(const Vocabulary& vocabulary) {
  const size_t size = vocabulary.tokens.size();
  if (std::max(size, vocabulary.merges.size()) > limits::vocabulary) {
    return failure(
        Code::limit_exceeded, "the vocabulary is too large",
        {{"tokens", size}, {"merges", vocabulary.merges.size()}, {"limit", limits::vocabulary}});
  }
  if (size == 0) return failure(Code::bad_tokenizer, "the vocabulary is empty", {{"tokens", size}});
  if (vocabulary.kinds.size() != size) {
    return failure(Code::bad_tokenizer, "the vocabulary does not give each token one type",
                   {{"tokens", size}, {"token_types", vocabulary.kinds.size()}});
  }
  if ((vocabulary.add_bos && !vocabulary.bos) || (vocabulary.add_eos && !vocabulary.eos)) {
    return failure(Code::bad_tokenizer, "the vocabulary adds a BOS or EOS token that it lacks",
                   {{"add_bos", vocabulary.add_bos}, {"add_eos", vocabulary.add_eos}});
  }
  std::vector<TokenId> named = vocabulary.stop_tokens;
  for (const auto id : {vocabulary.bos, vocabulary.eos, vocabulary.missing_byte_token}) {
    if (id) named.push_back(*id);
  }
  for (const TokenId id : named) {
    if (id < size) continue;
    return failure(Code::bad_tokenizer, "a special token's id is outside the vocabulary",
                   {{"token", id}, {"tokens", size}});
  }
  return {};
}

Result<TextRules> rules_of(const Vocabulary& vocabulary) {
  if (vocabulary.rules) return *vocabulary.rules;
  return TRY(find_rules(vocabulary.pre_tokenizer))->rules;
}

AddedTokenRules added_rules_of(const Vocabulary& vocabulary, TokenId id) {
  const auto found = vocabulary.added_rules.find(id);
  return found == vocabulary.added_rules.end() ? AddedTokenRules() : found->second;
}

bool is_model_token(const Vocabulary& vocabulary, TokenId id) {
  const TokenKind kind = vocabulary.kinds[id];
  return is_added(kind) ? added_rules_of(vocabulary, id).in_model : kind != TokenKind::unused;
}

bool is_usual_stop_token(const Vocabulary& vocabulary, TokenId id) {
  return vocabulary.kinds[id] == TokenKind::control &&
         std::ranges::count(usual_stop_tokens, vocabulary.tokens[id]) > 0;
}

void complete_stop_tokens(Vocabulary& vocabulary) {
  // Where "<|return|>" ends a turn, "<|end|>" only separates the messages within it.
  const bool has_return = std::ranges::count(vocabulary.tokens, std::string_view("<|return|>")) > 0;
  std::vector<TokenId>& stops = vocabulary.stop_tokens;
  if (vocabulary.eos) stops.push_back(*vocabulary.eos);
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    if (!is_usual_stop_token(vocabulary, id)) continue;
    if (!has_return || vocabulary.tokens[id] != "<|end|>") stops.push_back(id);
  }
  std::ranges::sort(stops);
  stops.erase(std::ranges::unique(stops).begin(), stops.end());
}

}  // namespace plumb
