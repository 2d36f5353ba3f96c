#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/result.h"
#include "base/token_id.h"
#include "formats/metadata.h"
#include "tokenizer/text_rules.h"

namespace plumb {

// Numbered as in GGUF.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

// Whether a token is looked for in the text before the model sees it.
constexpr bool is_added(TokenKind kind) {
  return kind == TokenKind::unknown || kind == TokenKind::control ||
         kind == TokenKind::user_defined;
}

// Whether it is matched only with `parse_special`, and hidden from output.
constexpr bool is_special(TokenKind kind) {
  return kind == TokenKind::control || kind == TokenKind::unknown;
}

// Whether merging starts from bytes or from characters, and so how tokens are written.
enum class TokenModel : uint8_t { byte_level, sentence_piece };

// How an added token is found. GGUF has no standard keys for this.
struct AddedTokenRules {
  bool strip_left = false;  // It swallows the whitespace before it.
  bool strip_right = false;
  bool single_word = false;  // It counts only with no word character on either side.
  bool normalized = false;   // It is looked for after the others, in normalized text.
  bool in_model = false;     // It is one of the model's own tokens as well.
  bool after_space = false;  // It counts only after a space, which it swallows.
};

// Both the `model` and the `pre` of SentencePiece that GGUF stores with merges and no space prefix.
constexpr std::string_view gemma4_tokenizer_name = "gemma4";

// The sampling that a model's makers suggest, by the names of ollama's and llama.cpp's requests.
// The values are not yet checked.
using SuggestedSampling = std::map<std::string, double, std::less<>>;

// A tokenizer as stored, whichever format it came from.
struct Vocabulary {
  std::vector<std::string> tokens;  // By id, spelled as in GGUF.
  std::vector<TokenKind> kinds;     // By id.
  std::vector<std::string> merges;  // "left right", earliest first.
  std::string pre_tokenizer;        // GGUF's name for it, such as "llama-bpe".

  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::vector<TokenId> stop_tokens;          // All that end a generation, eos among them.
  std::vector<TokenId> assumed_stop_tokens;  // Those of them that the files do not declare. Sorted.
  bool add_bos = false;
  bool add_eos = false;
  std::string chat_template;
  SuggestedSampling sampling;

  // What an ollama model's Modelfile adds.
  std::optional<std::string> default_system;  // For a conversation that starts without one.
  Json::Array first_messages;                 // They follow the system message.
  std::vector<std::string> stop_strings;

  TokenModel model = TokenModel::byte_level;
  std::vector<float> scores;  // By id. SentencePiece may have these in place of `merges`.

  // What GGUF's standard keys cannot say of a byte-level tokenizer.
  std::optional<TextRules> rules;  // Overrides `pre_tokenizer`, which is then the nearest or empty.
  std::map<TokenId, AddedTokenRules> added_rules;
  // `unk_token`. Without it, a byte with no token is dropped.
  std::optional<TokenId> missing_byte_token;
  bool fuse_missing_bytes = false;  // One such token for a whole run.
};

// Fails unless the lists agree in length and every id that the vocabulary names is in them.
Status check_ids(const Vocabulary& vocabulary);

// The vocabulary without the added tokens that have no row of the embedding. Fails if an ordinary
// token has none, or if check_ids() does.
Result<Vocabulary> fitted_to_embedding(Vocabulary vocabulary, uint64_t embedding_rows,
                                       Findings& warnings);

// For a row of the embedding that has no token.
std::string padding_token_name(TokenId id);

Result<TextRules> rules_of(const Vocabulary& vocabulary);
AddedTokenRules added_rules_of(const Vocabulary& vocabulary, TokenId id);

// Whether the model may spell ordinary text with this token.
bool is_model_token(const Vocabulary& vocabulary, TokenId id);

// Whether this is a user-defined SentencePiece token whose "▁" means a space, not itself.
bool stands_for_spaces(const Vocabulary& vocabulary, TokenId id);

// Gives the type `byte` to the normal tokens that are named like "<0x0A>".
void mark_byte_tokens(Vocabulary& vocabulary);

// Whether Phi-3 drops the whitespace after an added token with this text.
bool phi3_strips_after(std::string_view token);

// Whether llama.cpp takes a model of this `general.name` for Phi-3.
bool is_phi3_name(std::string_view name);

// Whether llama.cpp wants this control token of Gemma 4 stored as user-defined, so that it prints.
bool is_printed_in_gemma4(std::string_view token);

bool has_token(const Vocabulary& vocabulary, std::string_view text);

// Whether a token of this name sets off a reply's reasoning or tool calls from its answer.
bool marks_reply_parts(std::string_view token);

bool is_usual_stop_name(std::string_view token);

// Whether this is a control token with one of the usual names for the end of a turn or text.
bool is_usual_stop_token(const Vocabulary& vocabulary, TokenId id);

// Adds `eos` and the usual stop tokens to `stop_tokens`, which ends up sorted and without repeats.
void complete_stop_tokens(Vocabulary& vocabulary);

// `file` names the source in findings. Doubts that need not stop the work go to `warnings`.
Result<Vocabulary> vocabulary_from_gguf(const Metadata& metadata, std::string_view file,
                                        Findings& warnings);

// From tokenizer.json, tokenizer.model, vocab.json and merges.txt, tiktoken.model or tekken.json,
// whichever comes first, and the configuration files beside them.
Result<Vocabulary> vocabulary_from_hugging_face(const Folder& folder, Findings& warnings);

// Adds the `tokenizer.*` keys, padding the token list with unused tokens to `embedding_rows`.
Status vocabulary_to_gguf(const Vocabulary& original, uint64_t embedding_rows, Metadata& metadata,
                          Findings& warnings);

}  // namespace plumb
