#include "tokenizer/bpe_model.h"

#include <array>

#include "tokenizer/byte_alphabet.h"
#include "tokenizer/merges.h"
#include "tokenizer/missing_bytes.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/token_index.h"

namespace plumb {
namespace {

class BpeModel final : public TextModel {
 public:
  BpeModel(const Vocabulary& vocabulary, bool ignore_merges, PreTokenizer pre_tokenizer,
           TokenIndex index, MergeTable merges)
      : vocabulary_(vocabulary),
        whole_pieces_(ignore_merges),
        pre_tokenizer_(std::move(pre_tokenizer)),
        index_(std::move(index)),
        merges_(std::move(merges)) {
    for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      byte_tokens_[byte] = own_token(spelled(std::string(1, static_cast<char>(byte))));
    }
  }

  std::unique_ptr<Encoder> encoder(size_t text_bytes) const override;

  std::string bytes(TokenId id) const override {
    return unspelled(vocabulary_.tokens[id]).value_or(vocabulary_.tokens[id]);
  }

 private:
  class BpeEncoder;

  std::optional<TokenId> own_token(std::string_view spelling) const {
    const auto id = index_.find(spelling);
    return id && is_model_token(vocabulary_, *id) ? id : std::nullopt;
  }

  const Vocabulary& vocabulary_;
  bool whole_pieces_;
  PreTokenizer pre_tokenizer_;
  TokenIndex index_;
  MergeTable merges_;
  std::array<std::optional<TokenId>, 256> byte_tokens_;
};

class BpeModel::BpeEncoder final : public Encoder {
 public:
  BpeEncoder(const BpeModel& model, size_t text_bytes)
      : model_(model), search_(text_bytes), merger_(model.merges_) {}

  Status append(std::string_view text, std::vector<TokenId>& ids) override {
    return model_.pre_tokenizer_.split(
        text, search_, [&](std::string_view piece) { return append_piece(piece, ids); });
  }

  void report(Findings& warnings) const override { missing_.report(model_.vocabulary_, warnings); }

 private:
  Status append_piece(std::string_view piece, std::vector<TokenId>& ids) {
    if (piece.size() > piece_bytes_limit) return unbroken_text(piece.size());
    if (model_.whole_pieces_) {
      spelling_.clear();
      append_spelled(spelling_, piece);
      if (const auto id = model_.own_token(spelling_)) {
        ids.push_back(*id);
        return {};
      }
    }
    start_from_bytes(piece);
    merger_.merge(symbols_);
    ids.insert(ids.end(), symbols_.begin(), symbols_.end());
    return {};
  }

  void start_from_bytes(std::string_view piece) {
    const Vocabulary& vocabulary = model_.vocabulary_;
    symbols_.clear();
    bool after_missing = false;
    for (const char character : piece) {
      const auto byte = static_cast<uint8_t>(character);
      const std::optional<TokenId> id = model_.byte_tokens_[byte];
      if (id) {
        symbols_.push_back(*id);
      } else {
        missing_.count(character);
        if (vocabulary.missing_byte_token && !(after_missing && vocabulary.fuse_missing_bytes)) {
          symbols_.push_back(*vocabulary.missing_byte_token);
        }
      }
      after_missing = !id;
    }
  }

  const BpeModel& model_;
  Pattern::Search search_;
  Merger merger_;
  std::string spelling_;
  std::vector<TokenId> symbols_;
  MissingBytes missing_;
};

std::unique_ptr<TextModel::Encoder> BpeModel::encoder(size_t text_bytes) const {
  return std::make_unique<BpeEncoder>(*this, text_bytes);
}

}  // namespace

Result<std::unique_ptr<TextModel>> make_bpe_model(const Vocabulary& vocabulary,
                                                  const TextRules& rules) {
  PreTokenizer pre_tokenizer = TRY(PreTokenizer::create(rules.steps));
  TokenIndex index = index_tokens(vocabulary);
  MergeTable merges = TRY(MergeTable::create(vocabulary.merges, index));
  return std::make_unique<BpeModel>(vocabulary, rules.ignore_merges, std::move(pre_tokenizer),
                                    std::move(index), std::move(merges));
}

}  // namespace plumb
