#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/utf8.h"
#include "tokenizer/vocab/json_field.h"
#include "tokenizer/vocab/json_pipeline.h"
#include "tokenizer/vocab/json_tokens.h"
#include "tokenizer/vocab/older_folders.h"
#include "tokenizer/vocab/ranked_tokens.h"
#include "tokenizer/vocab/suggested_sampling.h"
#include "tokenizer/vocabulary.h"

namespace plumb {
namespace {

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

// The post-processor's choice comes first, then the tokenizer's settings, then those of
// tokenizer.model, then the model's. Every EOS that any of them names stops a generation.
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
  if (!vocabulary.scores.empty()) {  // From tokenizer.model.
    if (vocabulary.bos) starts.push_back(*std::exchange(vocabulary.bos, std::nullopt));
    if (vocabulary.eos) stops.push_back(*std::exchange(vocabulary.eos, std::nullopt));
  }
  for (const JsonField& file : {generation.root(), model.root(), model.root()["text_config"]}) {
    named.add_by_id(file["bos_token_id"], starts);
    named.add_by_id(file["eos_token_id"], stops);
  }
  if (!vocabulary.bos && !starts.empty()) vocabulary.bos = starts.front();
  if (!vocabulary.eos && !stops.empty()) vocabulary.eos = stops.front();
  complete_stop_tokens(vocabulary);
  vocabulary.sampling = sampling_from_generation_config(generation.value);
  return {};
}

Result<std::string> read_chat_template(const Folder& folder, const JsonField& config,
                                       Findings& warnings) {
  if (folder.has("chat_template.jinja")) {
    const SourcePtr source = TRY(folder.open("chat_template.jinja"));
    std::string text = decode_text_file(TRY(read_all(*source, limits::string_bytes)));
    warn_of_encoding(Code::bad_chat_template, source->name(), text, warnings);
    return text;
  }
  JsonFile of_processor;  // Where models that see images used to keep it.
  if (config["chat_template"]->is_null())
    of_processor = TRY(read_if_present(folder, "chat_template.json"));
  const JsonField templates =
      (of_processor.value.is_null() ? config : of_processor.root())["chat_template"];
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
  const TextRules& rules = *vocabulary.rules;
  const bool adds_space =
      rules.prefix != SpacePrefix::never || rules.prefix_if_missing != SpacePrefix::never ||
      std::ranges::count(rules.steps, SplitStep::Kind::prefix_space, &SplitStep::kind) > 0;
  for (const auto& [key, in_effect] : {std::pair("add_bos_token", vocabulary.add_bos),
                                       std::pair("add_eos_token", vocabulary.add_eos),
                                       std::pair("add_prefix_space", adds_space)}) {
    if (config[key]->boolean().value_or(in_effect) == in_effect) continue;
    warnings.push_back(warning(Code::bad_tokenizer,
                               "a setting disagrees with tokenizer.json, which is followed",
                               config[key].evidence(), "make the two files agree"));
  }
}

// What the normalizer does to the text, it does to the added tokens that ask for it.
void complete_sentence_piece(const JsonField& model, Vocabulary& vocabulary) {
  if (model["byte_fallback"]->boolean() == true) mark_byte_tokens(vocabulary);
  if (has_token(vocabulary, "<|turn>")) vocabulary.pre_tokenizer = gemma4_tokenizer_name;
  if (vocabulary.rules->prefix == SpacePrefix::never) return;
  for (auto& [id, rules] : vocabulary.added_rules) rules.after_space = rules.normalized;
}

Result<Vocabulary> read_tokenizer_json(const JsonField& root, const JsonField& config,
                                       Findings& warnings) {
  TRY(check_json_model(root["model"]));
  JsonPipeline pipeline = TRY(read_pipeline(root));
  Vocabulary vocabulary = TRY(read_json_tokens(root, config, warnings));
  vocabulary.model = pipeline.model;
  vocabulary.rules = std::move(pipeline.rules);
  if (vocabulary.model == TokenModel::sentence_piece) {
    complete_sentence_piece(root["model"], vocabulary);
  } else if (const NamedRules* row = nearest_rules(*vocabulary.rules)) {
    vocabulary.pre_tokenizer = row->names.front();
  }
  TRY(read_post_processor(root, vocabulary));
  return vocabulary;
}

Result<Vocabulary> read_older_files(const Folder& folder, const JsonField& config,
                                    Findings& warnings) {
  if (folder.has("tokenizer.model")) return read_tokenizer_model(folder, config, warnings);
  if (folder.has("vocab.json") && folder.has("merges.txt")) {
    return read_vocab_and_merges(folder, config, warnings);
  }
  if (folder.has("tiktoken.model")) return read_tiktoken_model(folder, config, warnings);
  const JsonFile tekken = TRY(read_if_present(folder, "tekken.json"));
  if (!tekken.value.is_null()) return read_tekken_file(tekken.root());
  return failure(Code::file_not_found, "the folder has no tokenizer",
                 {{"folder", folder.name()}, {"file", "tokenizer.json"}},
                 "copy tokenizer.json from the model's repository into the folder");
}

}  // namespace

Result<Vocabulary> vocabulary_from_hugging_face(const Folder& folder, Findings& warnings) {
  const JsonFile tokenizer_file = TRY(read_if_present(folder, "tokenizer.json"));
  const JsonFile config_file = TRY(read_if_present(folder, "tokenizer_config.json"));
  const JsonField root = tokenizer_file.root();
  const JsonField config = config_file.root();

  Vocabulary vocabulary = TRY(root->is_null() ? read_older_files(folder, config, warnings)
                                              : read_tokenizer_json(root, config, warnings));
  TRY(read_special_tokens(folder, config, vocabulary, warnings));
  vocabulary.chat_template = TRY(read_chat_template(folder, config, warnings));
  if (!root->is_null()) warn_of_unused_settings(root, config, vocabulary, warnings);
  return vocabulary;
}

}  // namespace plumb
