#include "tokenizer/vocab/older_folders.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/limits.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "tokenizer/piece_spelling.h"
#include "tokenizer/vocab/json_tokens.h"
#include "tokenizer/vocab/ranked_tokens.h"
#include "tokenizer/vocab/sentence_piece_file.h"

namespace plumb {
namespace {

// Without a tokenizer.json, the class in transformers is all that tells how text is cut.
constexpr std::pair<std::string_view, std::string_view> rules_of_class[] = {
    {"GPT2Tokenizer", "gpt-2"},
    {"Qwen2Tokenizer", "qwen2"},
    {"Qwen3_5Tokenizer", "qwen35"},
    {"GPTNeoXTokenizer", "mpt"}};

// The texts of "bos_token", "additional_special_tokens" and their like.
void gather_special_texts(const Json& settings, std::set<std::string_view>& texts) {
  const auto add = [&](const Json& token) {
    if (const auto text = (token.is_object() ? token["content"] : token).text())
      texts.insert(*text);
  };
  for (const auto& [key, value] : settings.members()) {
    if (key.ends_with("_token")) add(value);
    if (key.ends_with("special_tokens")) std::ranges::for_each(value.items(), add);
  }
}

Status check_added_token_count(uint64_t count, const std::string& folder) {
  if (count <= limits::added_tokens) return {};
  return failure(Code::limit_exceeded, "the folder adds more tokens than the limit",
                 {{"folder", folder}, {"size", count}, {"limit", limits::added_tokens}});
}

// Adds the tokens of added_tokens.json and of the settings, in the order of their ids.
Status add_configured_tokens(const Folder& folder, const JsonField& config, Vocabulary& vocabulary,
                             Findings& warnings) {
  const JsonFile added = TRY(read_if_present(folder, "added_tokens.json"));
  const JsonFile special_map = TRY(read_if_present(folder, "special_tokens_map.json"));
  TRY(check_added_token_count(
      added.value.members().size() + config["added_tokens_decoder"]->members().size(),
      folder.name()));
  std::set<std::string_view> specials = {"<|endoftext|>"};  // GPT-2's, which no file need name.
  gather_special_texts(special_map.value, specials);
  gather_special_texts(*config, specials);

  std::map<uint64_t, Json::Object> by_id;
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    const std::string& text = vocabulary.tokens[id];
    if (!is_special(vocabulary.kinds[id]) && specials.contains(text))
      by_id[id] = {{"content", text}};
  }
  for (size_t i = 0; i < added.value.members().size(); ++i) {
    const auto& [text, id] = added.value.members()[i];
    if (!id.count()) return added.root().member(i).expected("an id");
    by_id[*id.count()] = {{"content", text}};
  }
  const JsonField decoder = config["added_tokens_decoder"];
  for (size_t i = 0; i < decoder->members().size(); ++i) {
    const auto& [id, entry] = decoder->members()[i];
    if (!parse_count(id) || !entry["content"].text()) return decoder.member(i).expected("a token");
    by_id[*parse_count(id)] = entry.members();
  }

  Json::Array list;
  for (auto& [id, members] : by_id) {
    const Json entry(members);
    const std::string_view text = *entry["content"].text();
    const bool special = specials.contains(text) || entry["special"].boolean().value_or(false);
    // Fine-tuned models give new names to spare control tokens.
    if (id < vocabulary.tokens.size() && is_added(vocabulary.kinds[id]))
      vocabulary.tokens[id] = text;
    members.emplace_back("id", id);
    members.emplace_back("special", special);
    // These are cut out before the model sees the text, unless they are made of its spaces.
    members.emplace_back("normalized", !special && has_space_mark(text));
    list.emplace_back(std::move(members));
  }
  const Json root(Json::Object{{"added_tokens", std::move(list)}});
  const std::string name = folder.name();
  return add_json_tokens(JsonField(root, name)["added_tokens"], vocabulary, warnings);
}

Result<std::vector<std::string>> read_merges_text(const Folder& folder) {
  const SourcePtr source = TRY(folder.open("merges.txt"));
  const std::string text = decode_text_file(TRY(read_all(*source, limits::json_bytes)));
  Finding unreadable = failure(Code::bad_tokenizer, "", {{"file", source->name()}});
  if (blame_encoding(unreadable, text)) return unreadable;
  std::vector<std::string> merges;
  // One beyond the limit is enough for check_ids() to refuse.
  for (size_t at = 0; at < text.size() && merges.size() <= limits::vocabulary;) {
    const size_t end = std::min(text.find('\n', at), text.size());
    const std::string_view line = trimmed(std::string_view(text).substr(at, end - at));
    if (!line.empty() && (at != 0 || !line.starts_with("#version"))) merges.emplace_back(line);
    at = end + 1;
  }
  return merges;
}

Result<std::string_view> rules_name_of_class(const Folder& folder, const JsonField& config) {
  const JsonField name = config["tokenizer_class"];
  const JsonFile model = TRY(read_if_present(folder, "config.json"));
  const std::string_view type = model.value["model_type"].text().value_or("gpt2");
  // These are published with the class Qwen2Tokenizer, which transformers overrides too.
  if (type.starts_with("qwen3_5") || type.starts_with("qwen4")) return std::string_view("qwen35");
  if (name->is_null()) {
    if (type == "gpt2") return std::string_view("gpt-2");
    if (type.starts_with("qwen")) return std::string_view("qwen2");
  }
  for (const auto& [known, rules] : rules_of_class) {
    if (name->text().value_or("").starts_with(known)) return rules;
  }
  Finding finding = name.unsupported("vocab.json does not tell how this tokenizer cuts text");
  finding.fix = "copy tokenizer.json from the model's repository into the folder";
  return finding;
}

}  // namespace

Result<Vocabulary> read_tokenizer_model(const Folder& folder, const JsonField& config,
                                        Findings& warnings) {
  const SourcePtr source = TRY(folder.open("tokenizer.model"));
  Vocabulary vocabulary = TRY(read_sentence_piece_file(*source));
  SpacePrefix& prefix = vocabulary.rules->prefix;
  const bool legacy = TRY(config["legacy"].flag(true));
  if (!TRY(config["add_prefix_space"].flag(true))) prefix = SpacePrefix::never;
  if (!legacy && prefix == SpacePrefix::every_part) prefix = SpacePrefix::first_part;
  vocabulary.add_bos = TRY(config["add_bos_token"].flag(vocabulary.bos.has_value()));
  vocabulary.add_eos = TRY(config["add_eos_token"].flag(false));
  TRY(add_configured_tokens(folder, config, vocabulary, warnings));
  return vocabulary;
}

Result<Vocabulary> read_vocab_and_merges(const Folder& folder, const JsonField& config,
                                         Findings& warnings) {
  const std::string_view rules_name = TRY(rules_name_of_class(folder, config));
  const JsonFile vocab = TRY(read_if_present(folder, "vocab.json"));
  Vocabulary vocabulary = TRY(read_json_vocab(vocab.root(), warnings));
  vocabulary.merges = TRY(read_merges_text(folder));
  vocabulary.pre_tokenizer = rules_name;
  vocabulary.rules = TRY(find_rules(rules_name))->rules;
  if (TRY(config["add_prefix_space"].flag(false))) {
    std::vector<SplitStep>& steps = vocabulary.rules->steps;
    steps.insert(steps.begin(), SplitStep{.kind = SplitStep::Kind::prefix_space});
  }
  vocabulary.add_bos = TRY(config["add_bos_token"].flag(false));
  vocabulary.add_eos = TRY(config["add_eos_token"].flag(false));
  TRY(add_configured_tokens(folder, config, vocabulary, warnings));
  return vocabulary;
}

Result<Vocabulary> read_tiktoken_model(const Folder& folder, const JsonField& config,
                                       Findings& warnings) {
  // The pattern and the spare ids are in the code of Kimi's class.
  if (const JsonField name = config["tokenizer_class"]; name->text() != "TikTokenTokenizer") {
    Finding finding = name.unsupported("tiktoken.model does not tell how this tokenizer cuts text");
    finding.fix =
        "copy Kimi's tokenizer_config.json into the folder; other models need a tokenizer.json";
    return finding;
  }
  constexpr size_t spare_ids = 256;
  const SourcePtr source = TRY(folder.open("tiktoken.model"));
  Vocabulary vocabulary = TRY(read_tiktoken_file(*source));
  vocabulary.pre_tokenizer = kimi_rules_name;
  for (size_t i = 0; i < spare_ids; ++i) {
    vocabulary.tokens.push_back("<|reserved_token_" + std::to_string(vocabulary.tokens.size()) +
                                "|>");
    vocabulary.kinds.push_back(TokenKind::control);
  }
  TRY(add_configured_tokens(folder, config, vocabulary, warnings));
  return vocabulary;
}

}  // namespace plumb
