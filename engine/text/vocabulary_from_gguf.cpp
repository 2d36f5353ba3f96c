#include "base/strings.h"
#include "text/token_index.h"
#include "text/vocabulary.h"

namespace plumb {
namespace {

class GgufVocabulary {
 public:
  GgufVocabulary(const Metadata& metadata, std::string_view file, Findings& warnings)
      : metadata_(metadata), file_(file), warnings_(warnings) {}

  Result<Vocabulary> read() {
    TRY(check_model());
    vocabulary_.tokens = TRY(strings("tokenizer.ggml.tokens"));
    vocabulary_.merges = TRY(strings("tokenizer.ggml.merges"));
    TRY(read_kinds());
    const NamedRules* rules = TRY(read_pre_tokenizer());

    vocabulary_.bos = TRY(token_id("tokenizer.ggml.bos_token_id"));
    vocabulary_.eos = TRY(token_id("tokenizer.ggml.eos_token_id"));
    vocabulary_.add_bos =
        TRY(adds("tokenizer.ggml.add_bos_token", rules->add_bos, vocabulary_.bos));
    vocabulary_.add_eos = TRY(adds("tokenizer.ggml.add_eos_token", false, vocabulary_.eos));
    for (const char* key : {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}) {
      if (const auto id = TRY(token_id(key))) vocabulary_.stop_tokens.push_back(*id);
    }
    vocabulary_.chat_template = TRY(text("tokenizer.chat_template"));

    TRY(check_ids(vocabulary_));
    complete_stop_tokens(vocabulary_);
    warn_of_duplicates();
    return std::move(vocabulary_);
  }

 private:
  Finding bad_key(std::string_view key, std::string_view expected) const {
    return failure(Code::bad_tokenizer,
                   metadata_.find(key) != nullptr ? "a tokenizer key holds the wrong kind of value"
                                                  : "a tokenizer key is missing",
                   {{"file", file_}, {"key", key}, {"expected", expected}});
  }

  Result<std::string_view> text(std::string_view key) const {
    const Value* value = metadata_.find(key);
    if (value == nullptr) return std::string_view();
    if (value->is_array || !value->text()) return bad_key(key, "a string");
    return *value->text();
  }

  Result<std::vector<std::string>> strings(std::string_view key) const {
    const Value* value = metadata_.find(key);
    if (value == nullptr || !value->is_array ||
        (value->type != ValueType::string && value->size() != 0)) {
      return bad_key(key, "an array of strings");
    }
    return value->strings;
  }

  Result<std::optional<TokenId>> token_id(std::string_view key) {
    const Value* value = metadata_.find(key);
    if (value == nullptr) return std::nullopt;
    const auto id = value->integer();
    if (value->is_array || !id) return bad_key(key, "an integer");
    if (*id >= 0 && *id < std::ssize(vocabulary_.tokens)) return static_cast<TokenId>(*id);
    warnings_.push_back(warning(
        Code::bad_tokenizer, "a special token's id is outside the vocabulary, so it is not used",
        {{"file", file_}, {"key", key}, {"token", *id}, {"tokens", vocabulary_.tokens.size()}}));
    return std::nullopt;
  }

  Result<bool> flag(std::string_view key, bool otherwise) const {
    const Value* value = metadata_.find(key);
    if (value == nullptr) return otherwise;
    if (value->is_array || !value->boolean()) return bad_key(key, "a boolean");
    return *value->boolean();
  }

  Result<bool> adds(std::string_view key, bool otherwise, std::optional<TokenId> token) {
    if (!TRY(flag(key, otherwise))) return false;
    if (!token) {
      warnings_.push_back(warning(Code::bad_tokenizer,
                                  "the file names no token to add to each text, so none is added",
                                  {{"file", file_}, {"key", key}}));
    }
    return token.has_value();
  }

  Status check_model() const {
    constexpr std::string_view key = "tokenizer.ggml.model";
    const std::string_view model = TRY(text(key));
    if (model.empty()) return bad_key(key, "a string");
    if (model == "gpt2") return {};
    if (model == "none" || model == "no_vocab") {
      return failure(Code::bad_tokenizer, "the model has no tokenizer", {{"file", file_}},
                     "give token ids with --tokens");
    }
    return failure(
        Code::unsupported_feature,
        model == "llama" ? "SentencePiece tokenizers are not supported"
                         : "this kind of tokenizer is not supported",
        {{"file", file_}, {"tokenizer_model", shortened(model, 80)}, {"supported", "gpt2"}});
  }

  Status read_kinds() {
    constexpr std::string_view key = "tokenizer.ggml.token_type";
    const Value* types = metadata_.find(key);
    if (types == nullptr) {
      vocabulary_.kinds.assign(vocabulary_.tokens.size(), TokenKind::normal);
      warnings_.push_back(warning(Code::bad_tokenizer,
                                  "the file has no token types, so control tokens read as text",
                                  {{"file", file_}, {"key", key}}));
      return {};
    }
    for (size_t id = 0; id < types->size(); ++id) {
      const int64_t type = types->integer(id).value_or(-1);
      if (type < 0 || type > static_cast<int64_t>(TokenKind::byte)) {
        return bad_key(key, "an array of integers from 0 to 6");
      }
      // GGUF's 0 means undefined, and such a token has no text.
      vocabulary_.kinds.push_back(type == 0 ? TokenKind::unused : static_cast<TokenKind>(type));
    }
    return {};
  }

  Result<const NamedRules*> read_pre_tokenizer() {
    constexpr std::string_view key = "tokenizer.ggml.pre";
    std::string_view name = TRY(text(key));
    if (name.empty()) {
      name = default_rules_name;
      warnings_.push_back(warning(
          Code::bad_tokenizer,
          "the file names no pre-tokenizer, so ids may differ from those the model was trained on",
          {{"file", file_}, {"key", key}}, "convert the model again with a current tool"));
    }
    vocabulary_.pre_tokenizer = name;
    return find_rules(name);
  }

  void warn_of_duplicates() {
    TokenIndex index(vocabulary_.tokens);
    for (TokenId id = 0; id < vocabulary_.tokens.size(); ++id) {
      if (vocabulary_.tokens[id].empty() || index.insert(id)) continue;
      warnings_.push_back(warning(
          Code::bad_tokenizer, "two tokens have the same text, so encoding may never give one",
          {{"file", file_}, {"token", id}, {"text", shortened(vocabulary_.tokens[id], 80)}}));
      return;
    }
  }

  const Metadata& metadata_;
  std::string_view file_;
  Findings& warnings_;
  Vocabulary vocabulary_;
};

}  // namespace

Result<Vocabulary> vocabulary_from_gguf(const Metadata& metadata, std::string_view file,
                                        Findings& warnings) {
  return GgufVocabulary(metadata, file, warnings).read();
}

}  // namespace plumb
