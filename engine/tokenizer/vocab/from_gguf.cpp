#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "base/strings.h"
#include "formats/key_patterns.h"
#include "tokenizer/piece_spelling.h"
#include "tokenizer/vocab/ranked_tokens.h"
#include "tokenizer/vocab/rules_guess.h"
#include "tokenizer/vocab/stored_rules.h"
#include "tokenizer/vocab/suggested_sampling.h"
#include "tokenizer/vocab/token_faults.h"
#include "tokenizer/vocabulary.h"

namespace plumb {
namespace {

// Tokens that have no part in encoding or in stopping, other templates than the default one, and
// how text is tidied after decoding.
constexpr std::string_view harmless_tokenizer_keys =
    "*_token_id *_token_ids tokenizer.ggml.add_*_token tokenizer.ggml.token_type_count "
    "tokenizer.chat_template* tokenizer.ggml.clean_spaces tokenizer.huggingface.json "
    "tokenizer.ggml.added_tokens "
    // Each of these is for one kind of tokenizer, and converters write them for both.
    "tokenizer.ggml.pre tokenizer.ggml.scores tokenizer.ggml.merges "
    "tokenizer.ggml.add_space_prefix";

// ollama's files of these architectures have no pre-tokenizer, or "default".
constexpr std::pair<std::string_view, std::string_view> rules_of_architecture[] = {
    {"gptoss", "gpt-4o"}, {"gpt-oss", "gpt-4o"}, {"mistral3", "tekken"},
    {"lfm2", "lfm2"},     {"lfm2moe", "lfm2"},   {"glm4moelite", "glm4"}};

class GgufVocabulary {
 public:
  GgufVocabulary(const Metadata& metadata, std::string_view file, Findings& warnings)
      : metadata_(metadata), file_(file), warnings_(warnings) {}

  Result<Vocabulary> read() {
    const std::vector<MistypedMark> marks = mistyped_marks(metadata_);
    warn_of_mistyped_marks(metadata_, marks, file_, warnings_);
    warn_of_repeated_tokens(metadata_, file_, warnings_);
    vocabulary_.model = TRY(read_model());
    vocabulary_.tokens = TRY(strings("tokenizer.ggml.tokens"));
    TRY(read_kinds());
    TRY(check_ids(vocabulary_));
    for (const auto& [id, kind] : marks) vocabulary_.kinds[id] = kind;
    TRY(check_token_spelling(metadata_, vocabulary_, file_));
    const bool usually_adds_bos = TRY(read_merging());
    complete_added_tokens();
    TRY(read_normalizer());
    TRY(read_own_rules());

    vocabulary_.add_bos =
        TRY(adds("tokenizer.ggml.add_bos_token", usually_adds_bos, vocabulary_.bos));
    // Early files of Gemma 4 say false, but it needs BOS, and llama.cpp adds it too.
    if (is_gemma4() && vocabulary_.bos && find(gguf_rules_key) == nullptr)
      vocabulary_.add_bos = true;
    vocabulary_.add_eos = TRY(adds("tokenizer.ggml.add_eos_token", false, vocabulary_.eos));
    for (const char* key : {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}) {
      if (const auto id = TRY(token_id(key))) vocabulary_.stop_tokens.push_back(*id);
    }
    TRY(read_stop_token_list());
    vocabulary_.chat_template = TRY(text("tokenizer.chat_template"));
    vocabulary_.sampling = sampling_from_gguf(metadata_);

    TRY(check_ids(vocabulary_));
    complete_stop_tokens(vocabulary_);
    warn_of_unread_keys();
    return std::move(vocabulary_);
  }

 private:
  const Value* find(std::string_view key) const {
    read_keys_.emplace(key);
    return metadata_.find(key);
  }

  Finding bad_key(std::string_view key, std::string_view expected) const {
    return failure(Code::bad_tokenizer,
                   find(key) != nullptr ? "a tokenizer key holds the wrong kind of value"
                                        : "a tokenizer key is missing",
                   {{"file", file_}, {"key", key}, {"expected", expected}});
  }

  Result<std::string_view> text(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::string_view();
    if (value->is_array || !value->text()) return bad_key(key, "a string");
    return *value->text();
  }

  Result<std::vector<std::string>> strings(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr || !value->is_array ||
        (value->type != ValueType::string && value->size() != 0)) {
      return bad_key(key, "an array of strings");
    }
    return value->strings;
  }

  Result<std::optional<TokenId>> token_id(std::string_view key, std::optional<TokenId> usual = {}) {
    const Value* value = find(key);
    if (value == nullptr) return usual < vocabulary_.tokens.size() ? usual : std::nullopt;
    const auto id = value->integer();
    if (value->is_array || !id) return bad_key(key, "an integer");
    if (is_token(*id)) return static_cast<TokenId>(*id);
    warn_of_stray_id(key, *id);
    return std::nullopt;
  }

  bool is_token(int64_t id) const { return id >= 0 && id < std::ssize(vocabulary_.tokens); }

  void warn_of_stray_id(std::string_view key, int64_t id) {
    warnings_.push_back(warning(
        Code::bad_tokenizer, "a special token's id is outside the vocabulary, so it is not used",
        {{"file", file_}, {"key", key}, {"token", id}, {"tokens", vocabulary_.tokens.size()}}));
  }

  Result<bool> flag(std::string_view key, bool otherwise) const {
    const Value* value = find(key);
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

  Result<TokenModel> read_model() const {
    constexpr std::string_view key = "tokenizer.ggml.model";
    const std::string_view model = TRY(text(key));
    if (model.empty()) return bad_key(key, "a string");
    if (is_gemma4()) return TokenModel::sentence_piece;
    if (model == "gpt2") return TokenModel::byte_level;
    if (model == "llama") return TokenModel::sentence_piece;
    if (model == "none" || model == "no_vocab") {
      return failure(Code::bad_tokenizer, "the model has no tokenizer", {{"file", file_}},
                     "add --tokenizer FILE, or give run or logits the ids with --tokens");
    }
    return failure(Code::unsupported_feature, "this kind of tokenizer is not supported",
                   {{"file", file_},
                    {"tokenizer_model", shortened(model, 80)},
                    {"supported", "gpt2, llama, gemma4"}});
  }

  std::string_view text_or_empty(std::string_view key) const {
    const Value* value = find(key);
    return value == nullptr ? "" : value->text().value_or("");
  }

  // ollama names it only as the pre-tokenizer.
  bool is_gemma4() const {
    const std::string_view model = text_or_empty("tokenizer.ggml.model");
    return model == gemma4_tokenizer_name ||
           (matches_any("llama gpt2", model) &&
            text_or_empty("tokenizer.ggml.pre") == gemma4_tokenizer_name);
  }

  // This and the next three return whether a BOS is added where the file does not say.
  Result<bool> read_merging() {
    if (vocabulary_.model == TokenModel::byte_level) return read_byte_level();
    return is_gemma4() ? read_gemma4() : read_sentence_piece();
  }

  Result<bool> read_gemma4() {
    vocabulary_.merges = TRY(strings("tokenizer.ggml.merges"));
    vocabulary_.pre_tokenizer = gemma4_tokenizer_name;
    vocabulary_.rules = TextRules();
    mark_byte_tokens(vocabulary_);
    vocabulary_.missing_byte_token = TRY(token_id("tokenizer.ggml.unknown_token_id"));
    vocabulary_.fuse_missing_bytes = true;
    vocabulary_.bos = TRY(token_id("tokenizer.ggml.bos_token_id"));
    vocabulary_.eos = TRY(token_id("tokenizer.ggml.eos_token_id"));
    // They are special in the original. llama.cpp's converter retypes them so that they print.
    for (TokenId id = 0; id < vocabulary_.tokens.size(); ++id) {
      const std::string& token = vocabulary_.tokens[id];
      if (vocabulary_.kinds[id] == TokenKind::user_defined && is_printed_in_gemma4(token))
        vocabulary_.kinds[id] = TokenKind::control;
    }
    return true;
  }

  Result<bool> read_byte_level() {
    constexpr std::string_view merges_key = "tokenizer.ggml.merges";
    const NamedRules* rules = TRY(read_pre_tokenizer());
    const bool by_rank =
        vocabulary_.pre_tokenizer == kimi_rules_name && find(merges_key) == nullptr;
    vocabulary_.merges = TRY(by_rank ? merges_by_rank(vocabulary_) : strings(merges_key));
    vocabulary_.bos = TRY(token_id("tokenizer.ggml.bos_token_id"));
    vocabulary_.eos = TRY(token_id("tokenizer.ggml.eos_token_id"));
    return rules->add_bos;
  }

  Result<bool> read_sentence_piece() {
    TRY(read_scores());
    mark_byte_tokens(vocabulary_);
    vocabulary_.missing_byte_token = TRY(token_id("tokenizer.ggml.unknown_token_id", 0));
    vocabulary_.fuse_missing_bytes = true;
    vocabulary_.bos = TRY(token_id("tokenizer.ggml.bos_token_id", 1));
    vocabulary_.eos = TRY(token_id("tokenizer.ggml.eos_token_id", 2));
    const bool is_gemma = text_or_empty("general.architecture").starts_with("gemma");
    const bool prefixed = TRY(flag("tokenizer.ggml.add_space_prefix", !is_gemma));
    vocabulary_.rules = {.prefix = prefixed ? SpacePrefix::every_part : SpacePrefix::never};

    constexpr std::string_view scheme_key = "tokenizer.ggml.metaspace.prepend_scheme";
    const std::string_view scheme = TRY(text(scheme_key));
    if (scheme.empty()) return true;
    if (!matches_any("always first never", scheme))
      return bad_key(scheme_key, "always, first or never");
    vocabulary_.rules = TextRules();
    if (prefixed && scheme != "never") {
      vocabulary_.rules->prefix_if_missing =
          scheme == "first" ? SpacePrefix::first_part : SpacePrefix::every_part;
    }
    return true;
  }

  Status read_normalizer() {
    for (const char* key :
         {"tokenizer.ggml.normalizer.lowercase", "tokenizer.ggml.normalizer.strip_accents",
          "tokenizer.ggml.remove_extra_whitespaces", "tokenizer.ggml.precompiled_charsmap"}) {
      const Value* value = find(key);
      if (value == nullptr || value->size() == 0 || value->boolean() == false) continue;
      return failure(Code::unsupported_feature, "this normalizer is not supported",
                     {{"file", file_}, {"key", key}});
    }
    TextRules rules = TRY(rules_of(vocabulary_));
    const bool nfc = TRY(flag("tokenizer.ggml.normalizer.nfc", rules.nfc));
    if (std::exchange(rules.nfc, nfc) != nfc) vocabulary_.rules = std::move(rules);
    return {};
  }

  Status read_own_rules() {
    const std::string_view rules = TRY(text(gguf_rules_key));
    if (rules.empty()) return {};
    constexpr std::string_view merges_key = "tokenizer.ggml.merges";
    if (vocabulary_.model == TokenModel::sentence_piece && find(merges_key) != nullptr) {
      vocabulary_.merges = TRY(strings(merges_key));
      vocabulary_.scores.clear();
    }
    return read_rules_json(rules, file_, vocabulary_);
  }

  // ollama's key.
  Status read_stop_token_list() {
    constexpr std::string_view key = "tokenizer.ggml.eos_token_ids";
    const Value* list = find(key);
    std::optional<int64_t> stray;
    for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
      const auto id = list->integer(i);
      if (!id) return bad_key(key, "an array of integers");
      if (is_token(*id)) {
        vocabulary_.stop_tokens.push_back(static_cast<TokenId>(*id));
      } else {
        stray = id;
      }
    }
    if (stray) warn_of_stray_id(key, *stray);
    return {};
  }

  void warn_of_unread_keys() {
    std::vector<std::string> unknown;
    for (const auto& [key, value] : metadata_.entries()) {
      if (key.starts_with("tokenizer.") && !read_keys_.contains(key) && value.size() != 0 &&
          !matches_any(harmless_tokenizer_keys, key)) {
        unknown.push_back(key);
      }
    }
    if (!unknown.empty()) warnings_.push_back(unknown_keys(file_, unknown));
  }

  Status read_scores() {
    constexpr std::string_view key = "tokenizer.ggml.scores";
    const Value* scores = find(key);
    vocabulary_.scores.resize(vocabulary_.tokens.size());
    if (scores == nullptr) {
      warnings_.push_back(warning(
          Code::bad_tokenizer,
          "the file has no token scores, so ids may differ from those the model was trained on",
          {{"file", file_}, {"key", key}}, "convert the model again with a current tool"));
      return {};
    }
    for (size_t id = 0; id < vocabulary_.scores.size(); ++id) {
      const std::optional<double> score = scores->real(id);
      if (!scores->is_array || !score) return bad_key(key, "an array with a number for each token");
      constexpr double largest = std::numeric_limits<float>::max();
      vocabulary_.scores[id] = static_cast<float>(std::clamp(*score, -largest, largest));
    }
    return {};
  }

  // What the file has no keys for, or what older converters got wrong.
  void complete_added_tokens() {
    // llama.cpp's converter turns "Phi-3.5-mini" into the title "Phi 3.5 Mini".
    std::string name(text_or_empty("general.name"));
    std::ranges::replace(name, ' ', '-');
    const bool sentence_piece = vocabulary_.model == TokenModel::sentence_piece;
    const bool titled =
        sentence_piece && text_or_empty("general.architecture") == "phi3" && is_phi3_name(name);
    const bool phi3 = titled || is_phi3_name(text_or_empty("general.name"));
    for (TokenId id = 0; id < vocabulary_.tokens.size(); ++id) {
      const std::string& token = vocabulary_.tokens[id];
      TokenKind& kind = vocabulary_.kinds[id];
      if (kind != TokenKind::unused && is_usual_stop_name(token)) kind = TokenKind::control;
      if (!is_added(kind)) continue;
      if (phi3 && phi3_strips_after(token)) vocabulary_.added_rules[id].strip_right = true;
      if (sentence_piece && kind == TokenKind::user_defined && has_space_mark(token)) {
        vocabulary_.added_rules[id].in_model = true;
      }
    }
  }

  Status read_kinds() {
    constexpr std::string_view key = "tokenizer.ggml.token_type";
    const Value* types = find(key);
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
    const std::string_view architecture = text_or_empty("general.architecture");
    for (const auto& [known, rules] : rules_of_architecture) {
      if (architecture == known && (name.empty() || name == default_rules_name)) name = rules;
    }
    if (name.empty() || name == default_rules_name) {
      warn_of_unnamed_rules(key, name);
      name = default_rules_name;
    }
    vocabulary_.pre_tokenizer = name;
    const NamedRules* row = TRY(find_rules(name));
    // SmolLM3 has Llama 3's tokenizer, which llama.cpp's converter takes for Smaug's.
    if (architecture == "smollm3" && name == "smaug-bpe") {
      vocabulary_.rules = row->rules;
      vocabulary_.rules->ignore_merges = true;
    }
    return row;
  }

  // Its added tokens tell the family of most vocabularies.
  void warn_of_unnamed_rules(std::string_view key, std::string_view stated) {
    const GuessedRules guess = guess_rules(vocabulary_, text_or_empty("general.architecture"));
    if (!stated.empty() && (!guess.sure || find(gguf_rules_key) != nullptr)) return;
    Finding finding = warning(
        Code::bad_tokenizer,
        "the file names no pre-tokenizer, so ids may differ from those the model was trained on",
        {{"file", file_}, {"key", key}},
        fmt::format("convert the model again with a current tool, or try a guess from its tokens: "
                    "plumb repair {} --set {}={} --out repaired.gguf",
                    shell_word(file_), key, guess.name));
    if (guess.sure) {
      finding.add_evidence("value", stated.empty() ? Json() : Json(stated));
      finding.add_evidence("implied_value", guess.name);
      finding.add_evidence("repairable", true);
    }
    warnings_.push_back(std::move(finding));
  }

  const Metadata& metadata_;
  std::string_view file_;
  Findings& warnings_;
  Vocabulary vocabulary_;
  mutable std::set<std::string, std::less<>> read_keys_;
};

}  // namespace

Result<Vocabulary> vocabulary_from_gguf(const Metadata& metadata, std::string_view file,
                                        Findings& warnings) {
  return GgufVocabulary(metadata, file, warnings).read();
}

}  // namespace plumb
