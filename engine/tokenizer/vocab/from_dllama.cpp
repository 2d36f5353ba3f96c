#include <algorithm>

#include "base/sizes.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "tokenizer/byte_alphabet.h"
#include "tokenizer/piece_spelling.h"
#include "tokenizer/scores.h"
#include "tokenizer/token_index.h"
#include "tokenizer/vocab/dllama.h"
#include "tokenizer/vocab/rules_guess.h"

namespace plumb {
namespace {

bool is_all_utf8(std::string_view text) {
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    if (!next.valid()) return false;
    text.remove_prefix(next.bytes);
  }
  return true;
}

bool is_enclosed(std::string_view token, std::string_view open, std::string_view close) {
  return token.size() > open.size() + close.size() && token.starts_with(open) &&
         token.ends_with(close);
}

bool looks_like_tag(std::string_view token) {
  return is_enclosed(token, "<", ">") || is_enclosed(token, "[", "]");
}

class DllamaVocabulary {
 public:
  DllamaVocabulary(DllamaTokenizerFile file, std::string name, Findings& warnings)
      : file_(std::move(file)), name_(std::move(name)), index_(file_.tokens), warnings_(warnings) {}

  Result<Vocabulary> read() {
    // The first converters put line breaks around these two, for printing.
    for (std::string& token : file_.tokens) {
      if (token == "\n<s>\n" || token == "\n</s>\n") token = std::string(trimmed(token));
    }
    for (TokenId id = 0; id < size(); ++id) index_.insert(id);
    vocabulary_.tokens = file_.tokens;
    vocabulary_.kinds.assign(size(), TokenKind::normal);
    vocabulary_.scores = file_.scores;
    vocabulary_.chat_template = std::move(file_.chat_template);
    TRY(check_ids(vocabulary_));
    read_named_tokens();

    const std::optional<TokenId> bytes = first_byte_token();
    const bool all_text = std::ranges::all_of(file_.tokens, is_all_utf8);
    // One converter of 2024 left byte-level tokens in their alphabet.
    const bool in_alphabet = all_text && !index_.find(" ") && index_.find(spelled(" "));
    const bool sentence_piece = bytes || (all_text && !in_alphabet && index_.find("<unk>"));
    mark_added_tokens(bytes);
    TRY(sentence_piece ? spell_sentence_piece(bytes) : spell_byte_level(in_alphabet));
    complete_stop_tokens(vocabulary_);
    return std::move(vocabulary_);
  }

 private:
  TokenId size() const { return static_cast<TokenId>(file_.tokens.size()); }

  std::optional<TokenId> checked_id(int32_t id) {
    if (id < 0) return std::nullopt;
    if (static_cast<TokenId>(id) < size()) return static_cast<TokenId>(id);
    warnings_.push_back(warning(Code::bad_tokenizer,
                                "a special token's id is outside the vocabulary, so it is not used",
                                {{"file", name_}, {"token", id}, {"tokens", size()}}));
    return std::nullopt;
  }

  bool is_padding(TokenId id) const {
    return file_.tokens[id].starts_with('[') && file_.tokens[id] == padding_token_name(id);
  }

  void read_named_tokens() {
    // A BOS that is never added may be there only to tell distributed-llama where merging ends.
    const std::optional<TokenId> bos = checked_id(file_.bos);
    if (bos && (file_.add_bos || (looks_like_tag(file_.tokens[*bos]) && !is_padding(*bos)))) {
      vocabulary_.bos = bos;
      vocabulary_.add_bos = file_.add_bos;
    }
    std::vector<TokenId>& stops = vocabulary_.stop_tokens;
    for (const int32_t stated : file_.end_tokens) {
      if (const auto id = checked_id(stated)) stops.push_back(*id);
    }
    if (const auto id = index_.find(file_.stop_text)) stops.push_back(*id);
    if (!stops.empty()) vocabulary_.eos = stops.front();
  }

  // SentencePiece has all 256 in a row and with one score, each as its name or as the byte.
  std::optional<TokenId> first_byte_token() const {
    TokenId found = 0;
    for (TokenId id = 0; id < size(); ++id) {
      const std::string& token = file_.tokens[id];
      const std::optional<uint8_t> named = byte_of_token(token);
      const auto byte = token.size() == 1 ? std::optional(static_cast<uint8_t>(token[0])) : named;
      if (byte == found && (named || file_.scores[id] == file_.scores[id - found])) {
        if (++found == 256) return id - 255;
      } else {
        found = byte == 0 ? 1 : 0;
      }
    }
    return std::nullopt;
  }

  // An ordinary token was made by a merge, so it is two other tokens.
  bool is_tag_without_merge(std::string_view token) const {
    constexpr size_t longest_tag = 256;
    if (!looks_like_tag(token) || token.size() > longest_tag || byte_of_token(token)) return false;
    for (size_t cut = 1; cut < token.size(); ++cut) {
      if (index_.find(token.substr(0, cut)) && index_.find(token.substr(cut))) return false;
    }
    return true;
  }

  // Added tokens come before the bytes, or after the last merge.
  Range ordinary_tokens(std::optional<TokenId> bytes) const {
    const auto single = std::ranges::find(file_.tokens, size_t{1}, &std::string::size);
    const auto first_single = static_cast<TokenId>(single - file_.tokens.begin());
    Range ordinary{bytes.value_or(first_single), size()};
    if (!bytes) {
      ordinary.begin =
          std::find_if_not(file_.tokens.begin(), single, looks_like_tag) - file_.tokens.begin();
    }
    if (vocabulary_.bos > first_single && vocabulary_.bos > ordinary.begin &&
        vocabulary_.bos >= size() / 2) {
      ordinary.end = *vocabulary_.bos;
    }
    while (!ordinary.empty() && is_tag_without_merge(file_.tokens[ordinary.end - 1]))
      --ordinary.end;
    return ordinary;
  }

  void mark_added_tokens(std::optional<TokenId> bytes) {
    const Range ordinary = ordinary_tokens(bytes);
    std::vector<TokenKind>& kinds = vocabulary_.kinds;
    for (TokenId id = 0; id < size(); ++id) {
      const std::string& token = file_.tokens[id];
      if (is_padding(id)) {
        kinds[id] = TokenKind::unused;
      } else if (!ordinary.contains(id)) {
        // Later tags such as "<think>" are meant to be seen.
        const bool hidden = is_enclosed(token, "<|", "|>") || is_enclosed(token, "<｜", "｜>") ||
                            (id < ordinary.begin && looks_like_tag(token));
        kinds[id] = hidden ? TokenKind::control : TokenKind::user_defined;
      }
    }
    if (vocabulary_.bos) kinds[*vocabulary_.bos] = TokenKind::control;
    for (const TokenId id : vocabulary_.stop_tokens) {
      if (looks_like_tag(file_.tokens[id])) kinds[id] = TokenKind::control;
    }
  }

  Status spell_sentence_piece(std::optional<TokenId> bytes) {
    if (index_.find(space_mark)) {
      return failure(
          Code::bad_tokenizer,
          "a SentencePiece vocabulary was converted as a byte-level one, which garbles it",
          {{"file", name_}}, "make the file again with plumb convert");
    }
    vocabulary_.model = TokenModel::sentence_piece;
    for (TokenId id = 0; id < size(); ++id) {
      if (bytes && Range{*bytes, *bytes + 256}.contains(id)) {
        vocabulary_.kinds[id] = TokenKind::byte;
        vocabulary_.tokens[id] = byte_token_name(static_cast<uint8_t>(id - *bytes));
      } else if (vocabulary_.kinds[id] == TokenKind::normal) {
        vocabulary_.tokens[id] = spaces_to_marks(file_.tokens[id]);
      }
    }
    if (const auto unknown = index_.find("<unk>")) {
      vocabulary_.kinds[*unknown] = TokenKind::unknown;
      vocabulary_.missing_byte_token = unknown;
      vocabulary_.fuse_missing_bytes = true;
    }
    const bool is_gemma = index_.find("<start_of_turn>").has_value();
    vocabulary_.rules = {.prefix = is_gemma ? SpacePrefix::never : SpacePrefix::every_part};
    return {};
  }

  Status spell_byte_level(bool in_alphabet) {
    std::vector<std::string> ordinary(size());
    for (TokenId id = 0; id < size(); ++id) {
      if (vocabulary_.kinds[id] != TokenKind::normal) continue;
      if (!in_alphabet) vocabulary_.tokens[id] = spelled(file_.tokens[id]);
      ordinary[id] = vocabulary_.tokens[id];
    }
    vocabulary_.merges = TRY(merge_list_by_score(ordinary, file_.scores));
    vocabulary_.scores.clear();
    const GuessedRules guess = guess_rules(vocabulary_);
    vocabulary_.pre_tokenizer = guess.name;
    if (!guess.sure) {
      warnings_.push_back(warning(
          Code::bad_tokenizer,
          "the file names no pre-tokenizer, so one was guessed from its tokens",
          {{"file", name_}, {"pre_tokenizer", guess.name}},
          "where the ids have to be exact, use the model's GGUF file or Hugging Face folder"));
    }
    return {};
  }

  DllamaTokenizerFile file_;
  std::string name_;
  TokenIndex index_;  // Of the tokens as stored.
  Findings& warnings_;
  Vocabulary vocabulary_;
};

}  // namespace

Result<Vocabulary> vocabulary_from_dllama(const ByteSource& source,
                                          std::optional<uint64_t> model_vocabulary,
                                          Findings& warnings) {
  DllamaTokenizerFile file = TRY(read_dllama_tokenizer(source, model_vocabulary));
  const uint64_t tokens = file.tokens.size();
  const uint64_t rows = model_vocabulary.value_or(tokens);
  // Embeddings are often padded, but by a few percent.
  if (tokens > rows || tokens < rows - rows / 8) {
    warnings.push_back(warning(
        Code::shape_mismatch, "the tokenizer's size does not fit the model, so it may be another's",
        {{"file", source.name()}, {"tokens", tokens}, {"embedding_rows", rows}},
        "use the tokenizer file that was converted with the model"));
  }
  return DllamaVocabulary(std::move(file), source.name(), warnings).read();
}

}  // namespace plumb
