#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/limits.h"
#include "base/strings.h"
#include "tokenizer/piece_spelling.h"

namespace plumb {
namespace {

// Many files name only the end of a document, though their chat template ends turns otherwise.
constexpr std::string_view usual_stop_tokens[] = {
    "<|endoftext|>", "<|end_of_text|>",       "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>",
    "<end_of_turn>", "<｜end▁of▁sentence｜>", "<|return|>", "<|call|>",   "<|eot|>",    "<eos>",
    "<turn|>",       "<|tool_response>",      "[EOS]",      "[EOT]",
};

constexpr std::string_view reply_part_markers[] = {
    "<think>",
    "</think>",
    "[THINK]",
    "[/THINK]",
    // gpt-oss and Muse
    "<|start|>",
    "<|channel|>",
    "<|constrain|>",
    "<|message|>",
    "<|end|>",
    "<|eom|>",
    // Gemma 4
    "<|channel>",
    "<channel|>",
    "<|tool_call>",
    "<tool_call|>",
    "<|\"|>",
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
  const std::vector<float>& scores = vocabulary.scores;
  if ((!scores.empty() && scores.size() != size) ||
      std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    return failure(Code::bad_tokenizer, "the vocabulary does not give each token a number as score",
                   {{"tokens", size}, {"scores", scores.size()}});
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

Result<Vocabulary> fitted_to_embedding(Vocabulary vocabulary, uint64_t embedding_rows,
                                       Findings& warnings) {
  TRY(check_ids(vocabulary));
  if (embedding_rows > limits::vocabulary) {
    return failure(Code::limit_exceeded, "the embedding has too many rows",
                   {{"embedding_rows", embedding_rows}, {"limit", limits::vocabulary}});
  }
  if (vocabulary.tokens.size() <= embedding_rows) return vocabulary;
  const Evidence sizes = {{"tokens", vocabulary.tokens.size()}, {"embedding_rows", embedding_rows}};
  if (!std::ranges::all_of(std::span(vocabulary.kinds).subspan(embedding_rows), is_added)) {
    return failure(Code::shape_mismatch,
                   "the tokenizer has more tokens than the embedding has rows", sizes);
  }
  // Gemma 3's text models share a tokenizer with those that see images.
  warnings.push_back(warning(Code::shape_mismatch,
                             "added tokens that have no row of the embedding were left out", sizes,
                             "nothing to do, unless the model is meant to use them"));
  vocabulary.tokens.resize(embedding_rows);
  vocabulary.kinds.resize(embedding_rows);
  if (!vocabulary.scores.empty()) vocabulary.scores.resize(embedding_rows);
  std::erase_if(vocabulary.added_rules,
                [&](const auto& entry) { return entry.first >= embedding_rows; });
  std::erase_if(vocabulary.stop_tokens, [&](TokenId id) { return id >= embedding_rows; });
  TRY(check_ids(vocabulary));
  return vocabulary;
}

std::string padding_token_name(TokenId id) { return "[PAD" + std::to_string(id) + "]"; }

Result<TextRules> rules_of(const Vocabulary& vocabulary) {
  if (vocabulary.rules) return *vocabulary.rules;
  if (vocabulary.model == TokenModel::sentence_piece) {
    return TextRules{.prefix = SpacePrefix::every_part};
  }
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

bool stands_for_spaces(const Vocabulary& vocabulary, TokenId id) {
  if (vocabulary.model != TokenModel::sentence_piece ||
      vocabulary.kinds[id] != TokenKind::user_defined || !has_space_mark(vocabulary.tokens[id])) {
    return false;
  }
  const AddedTokenRules rules = added_rules_of(vocabulary, id);
  return rules.in_model || rules.normalized;
}

void mark_byte_tokens(Vocabulary& vocabulary) {
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.kinds[id] == TokenKind::normal && byte_of_token(vocabulary.tokens[id])) {
      vocabulary.kinds[id] = TokenKind::byte;
    }
  }
}

bool phi3_strips_after(std::string_view token) {
  return token != "<unk>" && token != "<s>" && token != "<|endoftext|>";
}

bool is_phi3_name(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower.find("phi-3") != std::string::npos || lower.find("phi3") != std::string::npos;
}

bool is_printed_in_gemma4(std::string_view token) {
  constexpr std::string_view printed[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                          "<tool_call|>", "<|tool_response>", "<tool_response|>",
                                          "<|\"|>"};
  return std::ranges::count(printed, token) > 0;
}

bool has_token(const Vocabulary& vocabulary, std::string_view text) {
  return std::ranges::find(vocabulary.tokens, text) != vocabulary.tokens.end();
}

bool marks_reply_parts(std::string_view token) {
  return std::ranges::count(reply_part_markers, token) > 0;
}

bool is_usual_stop_name(std::string_view token) {
  return std::ranges::count(usual_stop_tokens, token) > 0;
}

bool is_usual_stop_token(const Vocabulary& vocabulary, TokenId id) {
  return vocabulary.kinds[id] == TokenKind::control && is_usual_stop_name(vocabulary.tokens[id]);
}

void complete_stop_tokens(Vocabulary& vocabulary) {
  // Where "<|return|>" ends a turn, "<|end|>" only separates the messages within it.
  const bool has_return = has_token(vocabulary, "<|return|>");
  // GLM ends its turn by opening the next.
  const bool is_glm = has_token(vocabulary, "[gMASK]");
  std::vector<TokenId>& stops = vocabulary.stop_tokens;
  if (vocabulary.eos) stops.push_back(*vocabulary.eos);
  const std::set<TokenId> declared(stops.begin(), stops.end());
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    const std::string& token = vocabulary.tokens[id];
    const bool opens_turn = is_glm && (token == "<|user|>" || token == "<|observation|>");
    if (!opens_turn && !is_usual_stop_token(vocabulary, id)) continue;
    if (has_return && token == "<|end|>") continue;
    if (!declared.contains(id)) vocabulary.assumed_stop_tokens.push_back(id);
  }
  stops.insert(stops.end(), vocabulary.assumed_stop_tokens.begin(),
               vocabulary.assumed_stop_tokens.end());
  std::ranges::sort(stops);
  stops.erase(std::ranges::unique(stops).begin(), stops.end());
}

}  // namespace plumb
