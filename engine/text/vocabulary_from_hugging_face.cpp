#include <algorithm>

#include "base/json_text.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "text/json_field.h"
#include "text/json_pipeline.h"
#include "text/json_tokens.h"
#include "text/vocabulary.h"

namespace plumb {
namespace {

struct JsonFile {
  std::string name;
  Json value;  // Null if there is no such file.

  JsonField root() const { return {value, name}; }
};

Result<JsonFile> read_if_present(const Folder& folder, std::string_view file) {
  JsonFile read;
  if (!folder.has(file)) return read;
  const SourcePtr source = TRY(folder.open(file));
  read.name = source->name();
  read.value = TRY(read_json(*source));
  if (!read.value.is_object()) return read.root().expected("an object");
  return read;
}

Finding no_tokenizer_json(const Folder& folder) {
  if (folder.has("tokenizer.model")) {
    return failure(Code::unsupported_feature, "SentencePiece tokenizers are not supported",
                   {{"folder", folder.name()}, {"file", "tokenizer.model"}});
  }
  return failure(Code::file_not_found, "the folder has no tokenizer.json",
                 {{"folder", folder.name()}, {"file", "tokenizer.json"}},
                 "copy tokenizer.json from the model's repository into the folder");
}

// Finds the tokens that the configuration files name, and warns of those that do not exist.
class NamedTokens {
 public:
  NamedTokens(const Vocabulary& vocabulary, Findings& warnings)
      : tokens_(vocabulary.tokens), warnings_(warnings) {}

  // A string, or an object with the string as its content.
  void add_by_text(const JsonField& field, std::vector<TokenId>& ids) {
    const auto text = field->is_object() ? field["content"]->text() : field->text();
    if (field->is_null() || text == "") return;
    const auto found = text ? std::ranges::find(tokens_, *text) : tokens_.end();
    if (!add(found - tokens_.begin(), ids)) warn(field);
  }

  // An id, or a list of them.
  void add_by_id(const JsonField& field, std::vector<TokenId>& ids) {
    if (field->is_null()) return;
    bool all_exist = field->is_array() || add(field->count(), ids);
    for (const Json& id : field->items()) all_exist &= add(id.count(), ids);
    if (!all_exist) warn(field);
  }

 private:
  bool add(std::optional<uint64_t> id, std::vector<TokenId>& ids) const {
    if (!id || *id >= tokens_.size()) return false;
    ids.push_back(static_cast<TokenId>(*id));
    return true;
  }

  void warn(const JsonField& field) {
    warnings_.push_back(warning(
        Code::bad_tokenizer, "a setting names a token that the vocabulary lacks, so it is not used",
        field.evidence()));
  }

  const std::vector<std::string>& tokens_;
  Findings& warnings_;
};

// The post-processor's choice comes first, then the tokenizer's settings, then the model's. Every
// EOS that any of them names stops a generation.
Status read_special_tokens(const Folder& folder, const JsonField& config, Vocabulary& vocabulary,
                           Findings& warnings) {
  const JsonFile special_map = TRY(read_if_present(folder, "special_tokens_map.json"));
  const JsonFile generation = TRY(read_if_present(folder, "generation_config.json"));
  const JsonFile model = TRY(read_if_present(folder, "config.json"));

  NamedTokens named(vocabulary, warnings);
  std::vector<TokenId> starts;
  std::vector<TokenId>& stops = vocabulary.stop_tokens;
  for (const JsonField& file : {config, special_map.root()}) {
    named.add_by_text(file["bos_token"], starts);
    named.add_by_text(file["eos_token"], stops);
  }
  for (const JsonField& file : {generation.root(), model.root(), model.root()["text_config"]}) {
    named.add_by_id(file["bos_token_id"], starts);
    named.add_by_id(file["eos_token_id"], stops);
  }
  if (!vocabulary.bos && !starts.empty()) vocabulary.bos = starts.front();
  if (!vocabulary.eos && !stops.empty()) vocabulary.eos = stops.front();
  complete_stop_tokens(vocabulary);
  return {};
}

Result<std::string> read_chat_template(const Folder& folder, const JsonField& config) {
  if (folder.has("chat_template.jinja")) {
    const SourcePtr source = TRY(folder.open("chat_template.jinja"));
    return decode_text_file(TRY(read_all(*source, limits::string_bytes)));
  }
  const JsonField templates = config["chat_template"];
  for (size_t i = 0; i < templates->items().size(); ++i) {
    const JsonField entry = templates.item(i);
    if (entry["name"]->text() == "default") return std::string(TRY(entry["template"].text()));
  }
  if (templates->is_null() || templates->is_array()) return std::string();
  return std::string(TRY(templates.text()));
}

void warn_of_unused_settings(const JsonField& root, const JsonField& config,
                             const Vocabulary& vocabulary, Findings& warnings) {
  for (const char* key : {"truncation", "padding"}) {
    if (root[key]->is_null()) continue;
    warnings.push_back(warning(Code::unsupported_feature,
                               "the tokenizer asks to cut or pad texts, which Plumbline never does",
                               root[key].evidence(), "set it to null; it is left from training"));
  }
  const bool adds_space = std::ranges::count(vocabulary.rules->steps, SplitStep::Kind::prefix_space,
                                             &SplitStep::kind) > 0;
  for (const auto& [key, in_effect] : {std::pair("add_bos_token", vocabulary.add_bos),
                                       std::pair("add_eos_token", vocabulary.add_eos),
                                       std::pair("add_prefix_space", adds_space)}) {
    if (config[key]->boolean().value_or(in_effect) == in_effect) continue;
    warnings.push_back(warning(Code::bad_tokenizer,
                               "a setting disagrees with tokenizer.json, which is followed",
                               config[key].evidence(), "make the two files agree"));
  }
}

}  // namespace

Result<Vocabulary> vocabulary_from_hugging_face(const Folder& folder, Findings& warnings) {
  if (!folder.has("tokenizer.json")) return no_tokenizer_json(folder);
  const JsonFile tokenizer_file = TRY(read_if_present(folder, "tokenizer.json"));
  const JsonFile config_file = TRY(read_if_present(folder, "tokenizer_config.json"));
  const JsonField root = tokenizer_file.root();
  const JsonField config = config_file.root();

  TRY(check_json_model(root["model"]));
  TextRules rules = TRY(read_text_rules(root));
  Vocabulary vocabulary = TRY(read_json_tokens(root, config, warnings));
  if (const NamedRules* row = nearest_rules(rules)) vocabulary.pre_tokenizer = row->names.front();
  vocabulary.rules = std::move(rules);
  TRY(read_post_processor(root, vocabulary));
  TRY(read_special_tokens(folder, config, vocabulary, warnings));
  vocabulary.chat_template = TRY(read_chat_template(folder, config));
  warn_of_unused_settings(root, config, vocabulary, warnings);
  return vocabulary;
}

}  // namespace plumb
