#include "tokenizer/sentence_piece_model.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/utf8.h"
#include "tokenizer/merges.h"
#include "tokenizer/missing_bytes.h"
#include "tokenizer/piece_spelling.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/scores.h"

namespace plumb {
namespace {

constexpr char32_t space_mark_character = 0x2581;

// Merging works on symbols. They are the ids of tokens, and after those the characters that occur
// only within longer tokens.
class SentencePieceModel final : public TextModel {
 public:
  SentencePieceModel(const Vocabulary& vocabulary, PreTokenizer pre_tokenizer)
      : vocabulary_(vocabulary), pre_tokenizer_(std::move(pre_tokenizer)) {}

  Status build(bool ignore_merges) {
    if (ignore_merges) whole_pieces_.emplace(index_tokens(vocabulary_));
    byte_tokens_.fill(no_token);
    std::vector<std::string> spellings(vocabulary_.tokens.size());
    for (TokenId id = 0; id < spellings.size(); ++id) {
      if (const auto byte = byte_of(id)) {
        byte_tokens_[*byte] = std::min(byte_tokens_[*byte], id);
      } else if (is_model_token(vocabulary_, id)) {
        spellings[id] = vocabulary_.tokens[id];
      }
    }
    index_characters(spellings);
    if (vocabulary_.scores.empty()) {
      merges_ = TRY(MergeTable::create(vocabulary_.merges, index_tokens(vocabulary_)));
    } else {
      for (const std::string& character : inner_characters_) spellings.push_back(character);
      merges_ = MergeTable::of(TRY(merges_by_score(spellings, vocabulary_.scores)));
    }
    return {};
  }

  std::unique_ptr<Encoder> encoder(size_t text_bytes) const override;

  std::string bytes(TokenId id) const override {
    if (const auto byte = byte_of(id)) return {static_cast<char>(*byte)};
    const std::string& spelling = vocabulary_.tokens[id];
    return is_special(vocabulary_.kinds[id]) ? spelling : marks_to_spaces(spelling);
  }

 private:
  class PieceEncoder;

  struct Character {
    TokenId symbol = no_token;
    bool precedes_space = false;  // In some token. Otherwise no merge joins it to a space.
  };

  std::optional<uint8_t> byte_of(TokenId id) const {
    if (vocabulary_.kinds[id] != TokenKind::byte) return std::nullopt;
    return byte_of_token(vocabulary_.tokens[id]);
  }

  std::optional<TokenId> whole_token(std::string_view piece) const {
    if (!whole_pieces_ || has_space_mark(piece)) return std::nullopt;
    const auto id = whole_pieces_->find(spaces_to_marks(piece));
    return id && vocabulary_.kinds[*id] == TokenKind::normal ? id : std::nullopt;
  }

  bool has_bytes_for(std::string_view text) const {
    return std::ranges::none_of(
        text, [&](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)] == no_token; });
  }

  void index_characters(std::span<const std::string> spellings) {
    for (TokenId id = 0; id < spellings.size(); ++id) {
      if (spellings[id].empty()) continue;
      const Utf8Character first = first_character(spellings[id]);
      if (first.valid() && first.bytes == spellings[id].size()) {
        characters_.try_emplace(first.value, Character{id});
      }
    }
    for (const std::string& spelling : spellings) index_inner_characters(spelling);
    // SentencePiece cannot tell a space from a literal "▁". Byte tokens for "▁" let it survive
    // decoding.
    const Character space = find(space_mark_character);
    characters_[U' '] = space;
    if (has_bytes_for(space_mark)) characters_.erase(space_mark_character);
  }

  void index_inner_characters(std::string_view spelling) {
    while (!spelling.empty()) {
      const Utf8Character next = first_character(spelling);
      const std::string_view text = spelling.substr(0, next.bytes);
      spelling.remove_prefix(next.bytes);
      if (!next.valid()) continue;
      Character& character = characters_[next.value];
      character.precedes_space |= spelling.starts_with(space_mark);
      if (character.symbol != no_token) continue;
      character.symbol = static_cast<TokenId>(vocabulary_.tokens.size() + inner_characters_.size());
      inner_characters_.emplace_back(text);
    }
  }

  Character find(char32_t character) const {
    const auto found = characters_.find(character);
    return found == characters_.end() ? Character() : found->second;
  }

  const Vocabulary& vocabulary_;
  PreTokenizer pre_tokenizer_;
  std::array<TokenId, 256> byte_tokens_{};
  std::unordered_map<char32_t, Character> characters_;
  std::vector<std::string> inner_characters_;
  MergeTable merges_;
  std::optional<TokenIndex> whole_pieces_;
};

class SentencePieceModel::PieceEncoder final : public Encoder {
 public:
  PieceEncoder(const SentencePieceModel& model, size_t text_bytes)
      : model_(model), search_(text_bytes), merger_(model.merges_) {}

  Status append(std::string_view text, std::vector<TokenId>& ids) override {
    return model_.pre_tokenizer_.split(
        text, search_, [&](std::string_view piece) { return append_piece(piece, ids); });
  }

  void report(Findings& warnings) const override { missing_.report(model_.vocabulary_, warnings); }

 private:
  // Merges word by word wherever that gives the same ids, which keeps the work in the cache.
  Status append_piece(std::string_view text, std::vector<TokenId>& ids) {
    if (const auto id = model_.whole_token(text)) {
      ids.push_back(*id);
      return {};
    }
    bool joins_space = true;
    size_t word_bytes = 0;
    const size_t first_id = ids.size();
    while (!text.empty()) {
      const Utf8Character next = first_character(text);
      const Character character = next.valid() ? model_.find(next.value) : Character();
      if (text[0] == ' ' && !joins_space) {
        finish_word(ids);
        word_bytes = 0;
      }
      word_bytes += next.bytes;
      if (word_bytes > piece_bytes_limit) return unbroken_text(word_bytes);
      if (character.symbol == no_token) {
        append_bytes(text.substr(0, next.bytes), symbols_);
      } else {
        symbols_.push_back(character.symbol);
      }
      joins_space = character.precedes_space;
      text.remove_prefix(next.bytes);
    }
    finish_word(ids);
    if (model_.vocabulary_.fuse_missing_bytes) fuse_unknown(ids, first_id);
    return {};
  }

  void fuse_unknown(std::vector<TokenId>& ids, size_t first) const {
    const auto both_unknown = [&](TokenId left, TokenId right) {
      return left == right && left == model_.vocabulary_.missing_byte_token;
    };
    ids.erase(std::unique(ids.begin() + first, ids.end(), both_unknown), ids.end());
  }

  void finish_word(std::vector<TokenId>& ids) {
    const size_t tokens = model_.vocabulary_.tokens.size();
    merger_.merge(symbols_);
    for (const TokenId symbol : symbols_) {
      if (symbol < tokens) {
        ids.push_back(symbol);
      } else {
        append_bytes(marks_to_spaces(model_.inner_characters_[symbol - tokens]), ids);
      }
    }
    symbols_.clear();
  }

  void append_bytes(std::string_view character, std::vector<TokenId>& out) {
    if (model_.has_bytes_for(character)) {
      for (const char byte : character)
        out.push_back(model_.byte_tokens_[static_cast<uint8_t>(byte)]);
      return;
    }
    for (const char byte : character) missing_.count(byte);
    if (const auto unknown = model_.vocabulary_.missing_byte_token) out.push_back(*unknown);
  }

  const SentencePieceModel& model_;
  Pattern::Search search_;
  Merger merger_;
  std::vector<TokenId> symbols_;
  MissingBytes missing_;
};

std::unique_ptr<TextModel::Encoder> SentencePieceModel::encoder(size_t text_bytes) const {
  return std::make_unique<PieceEncoder>(*this, text_bytes);
}

}  // namespace

Result<std::unique_ptr<TextModel>> make_sentence_piece_model(const Vocabulary& vocabulary,
                                                             const TextRules& rules) {
  auto model =
      std::make_unique<SentencePieceModel>(vocabulary, TRY(PreTokenizer::create(rules.steps)));
  TRY(model->build(rules.ignore_merges));
  return model;
}

}  // namespace plumb
