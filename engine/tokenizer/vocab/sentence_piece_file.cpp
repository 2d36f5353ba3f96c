#include "tokenizer/vocab/sentence_piece_file.h"

#include <bit>

#include "base/limits.h"
#include "formats/sniff.h"
#include "tokenizer/vocab/protobuf.h"

namespace plumb {
namespace {

// The field numbers of sentencepiece_model.proto.
enum ModelField : uint8_t { piece_field = 1, trainer_field = 2, normalizer_field = 3 };
enum PieceField : uint8_t { text_field = 1, score_field = 2, type_field = 3 };
enum TrainerField : uint8_t {
  model_type_field = 3,
  whitespace_as_suffix_field = 24,
  bos_field = 41,
  eos_field = 42,
};
enum NormalizerField : uint8_t {
  character_map_field = 2,
  dummy_prefix_field = 3,
  remove_whitespace_field = 4,
  escape_whitespace_field = 5,
};

class SentencePieceFile {
 public:
  explicit SentencePieceFile(std::string name) : name_(std::move(name)) {}

  Result<Vocabulary> read(std::string_view bytes) {
    for (ProtobufMessage model(bytes, name_); !model.at_end();) {
      const ProtobufMessage::Field field = TRY(model.next());
      if (field.number == piece_field) TRY(read_piece(field.bytes));
      if (field.number == trainer_field) TRY(read_trainer(field.bytes));
      if (field.number == normalizer_field) TRY(read_normalizer(field.bytes));
    }
    if (vocabulary_.tokens.empty() || !has_normalizer_) {  // It comes after the pieces.
      return failure(Code::bad_tokenizer, "the file is not a whole SentencePiece model",
                     {{"file", name_}, {"tokens", vocabulary_.tokens.size()}});
    }
    TRY(check_settings());
    vocabulary_.model = TokenModel::sentence_piece;
    vocabulary_.rules = {.prefix = dummy_prefix_ ? SpacePrefix::every_part : SpacePrefix::never};
    vocabulary_.fuse_missing_bytes = true;
    if (bos_ < vocabulary_.tokens.size()) vocabulary_.bos = static_cast<TokenId>(bos_);
    if (eos_ < vocabulary_.tokens.size()) vocabulary_.eos = static_cast<TokenId>(eos_);
    TRY(check_ids(vocabulary_));
    return std::move(vocabulary_);
  }

 private:
  Status read_piece(std::string_view bytes) {
    const auto id = static_cast<TokenId>(vocabulary_.tokens.size());
    if (id == limits::vocabulary) {
      return failure(Code::limit_exceeded, "the vocabulary is too large",
                     {{"file", name_}, {"limit", limits::vocabulary}});
    }
    std::string_view text;
    uint32_t score = 0;
    uint64_t type = 1;
    for (ProtobufMessage piece(bytes, name_); !piece.at_end();) {
      const ProtobufMessage::Field field = TRY(piece.next());
      if (field.number == text_field) text = field.bytes;
      if (field.number == score_field) score = static_cast<uint32_t>(field.value);
      if (field.number == type_field) type = field.value;
    }
    if (text.empty() || type == 0 || type > static_cast<uint64_t>(TokenKind::byte)) {
      return failure(Code::bad_tokenizer, "a token is empty or of an unknown type",
                     {{"file", name_}, {"token", id}, {"type", type}});
    }
    const auto kind = static_cast<TokenKind>(type);  // GGUF took its numbers from here.
    vocabulary_.tokens.emplace_back(text);
    vocabulary_.scores.push_back(std::bit_cast<float>(score));
    vocabulary_.kinds.push_back(kind);
    if (kind == TokenKind::unknown) vocabulary_.missing_byte_token = id;
    if (kind == TokenKind::user_defined) {
      vocabulary_.added_rules[id] = {.normalized = true, .in_model = true};
    }
    return {};
  }

  Status read_trainer(std::string_view bytes) {
    constexpr uint64_t bpe = 2;
    for (ProtobufMessage trainer(bytes, name_); !trainer.at_end();) {
      const ProtobufMessage::Field field = TRY(trainer.next());
      if (field.number == model_type_field) is_bpe_ = field.value == bpe;
      if (field.number == whitespace_as_suffix_field) whitespace_as_suffix_ = field.value != 0;
      if (field.number == bos_field) bos_ = field.value;
      if (field.number == eos_field) eos_ = field.value;
    }
    return {};
  }

  Status read_normalizer(std::string_view bytes) {
    has_normalizer_ = true;
    for (ProtobufMessage normalizer(bytes, name_); !normalizer.at_end();) {
      const ProtobufMessage::Field field = TRY(normalizer.next());
      if (field.number == character_map_field) maps_characters_ = !field.bytes.empty();
      if (field.number == dummy_prefix_field) dummy_prefix_ = field.value != 0;
      if (field.number == remove_whitespace_field) removes_whitespace_ = field.value != 0;
      if (field.number == escape_whitespace_field) escapes_whitespace_ = field.value != 0;
    }
    return {};
  }

  Status check_settings() const {
    const std::pair<std::string_view, bool> refused[] = {
        {"model_type", !is_bpe_},
        {"treat_whitespace_as_suffix", whitespace_as_suffix_},
        {"precompiled_charsmap", maps_characters_},
        {"remove_extra_whitespaces", removes_whitespace_},
        {"escape_whitespaces", !escapes_whitespace_},
    };
    for (const auto& [key, is_refused] : refused) {
      if (!is_refused) continue;
      return failure(Code::unsupported_feature,
                     "SentencePiece is supported only as BPE on text that is left as it is",
                     {{"file", name_}, {"key", key}});
    }
    return {};
  }

  std::string name_;
  Vocabulary vocabulary_;
  bool has_normalizer_ = false;
  // The format's defaults. An id of -1, for none, reads as a huge one.
  uint64_t bos_ = 1;
  uint64_t eos_ = 2;
  bool is_bpe_ = false;
  bool whitespace_as_suffix_ = false;
  bool maps_characters_ = false;
  bool dummy_prefix_ = true;
  bool removes_whitespace_ = true;
  bool escapes_whitespace_ = true;
};

}  // namespace

Result<Vocabulary> read_sentence_piece_file(const ByteSource& source) {
  const std::string bytes = TRY(read_all(source, limits::json_bytes));
  Result<Vocabulary> words = SentencePieceFile(source.name()).read(bytes);
  if (!words.ok()) return lookalike_or(source, words.finding());
  return words;
}

}  // namespace plumb
