#include "tokenizer/vocab/json_tokens.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "tokenizer/token_index.h"

namespace plumb {
namespace {

// Ids may leave gaps, but a small file must not be able to ask for a large table.
constexpr uint64_t gap_limit = 1 << 16;

Status read_merges(const JsonField& list, std::vector<std::string>& merges) {
  const size_t count = TRY(list.length());
  merges.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const Json& merge = list->items()[i];
    if (const auto line = merge.text()) {
      if (!line->starts_with("#version")) merges.emplace_back(*line);
      continue;
    }
    const Json::Array& pair = merge.items();
    if (pair.size() != 2 || !pair[0].text() || !pair[1].text()) {
      return list.item(i).expected("a pair of tokens");
    }
    std::string line = std::string(*pair[0].text()).append(" ").append(*pair[1].text());
    // Spaces are spelled otherwise before merging, so a pair that holds one never comes up.
    if (std::ranges::count(line, ' ') == 1) merges.push_back(std::move(line));
  }
  return {};
}

class TokenList {
 public:
  // `vocabulary.tokens` has room for every id, and does not move while this lives.
  TokenList(Vocabulary& vocabulary, Findings& warnings)
      : vocabulary_(vocabulary), warnings_(warnings), index_(vocabulary.tokens) {}

  size_t used() const { return used_; }
  std::optional<TokenId> find(std::string_view text) const { return index_.find(text); }

  Status read_model(const JsonField& vocab) {
    const Json::Object& members = vocab->members();
    for (size_t i = 0; i < members.size(); ++i) {
      const auto id = static_cast<TokenId>(*members[i].second.count());
      if (!place(id, members[i].first)) {
        return vocab.member(i).expected("a text and an id that no other token has");
      }
    }
    next_id_ = static_cast<TokenId>(members.size());
    return {};
  }

  // For tokens that are in place already.
  void keep_first(size_t count) {
    for (TokenId id = 0; id < count; ++id) index_.insert(id);
    used_ = count;
    next_id_ = static_cast<TokenId>(count);
  }

  // As in `tokenizers`, the text decides the id, whichever one the file states.
  Status add(const JsonField& entry, std::optional<uint64_t> stated_id, bool replace) {
    const std::string_view text = TRY(entry["content"].text());
    if (text.empty()) return {};
    const std::optional<TokenId> known = index_.find(text);
    const TokenId id = known.value_or(next_id_);
    if (known && !replace && is_added(vocabulary_.kinds[id])) return {};
    if (!known && !place(id, text)) return entry.expected("a token whose id is still free");
    next_id_ = std::max(next_id_, id + 1);
    if (stated_id != id && !std::exchange(warned_of_id_, true)) {
      Evidence evidence = entry.evidence();
      evidence.emplace_back("token", id);
      warnings_.push_back(warning(Code::bad_tokenizer,
                                  "an added token cannot have the id that the file states",
                                  std::move(evidence)));
    }

    const bool special = TRY(entry["special"].flag(false));
    AddedTokenRules rules;
    rules.strip_left = TRY(entry["lstrip"].flag(false));
    rules.strip_right = TRY(entry["rstrip"].flag(false));
    rules.single_word = TRY(entry["single_word"].flag(false));
    rules.normalized = TRY(entry["normalized"].flag(!special));
    rules.in_model = known && is_model_token(vocabulary_, id);
    vocabulary_.added_rules[id] = rules;
    if (vocabulary_.kinds[id] == TokenKind::unknown) return {};
    vocabulary_.kinds[id] = special ? TokenKind::control : TokenKind::user_defined;
    return {};
  }

 private:
  bool place(TokenId id, std::string_view text) {
    if (vocabulary_.kinds[id] != TokenKind::unused) return false;
    vocabulary_.tokens[id] = text;
    vocabulary_.kinds[id] = TokenKind::normal;
    used_ = std::max<size_t>(used_, id + 1);
    return index_.insert(id);
  }

  Vocabulary& vocabulary_;
  Findings& warnings_;
  TokenIndex index_;
  size_t used_ = 0;
  TokenId next_id_ = 0;
  bool warned_of_id_ = false;
};

// One more than the highest id.
Result<size_t> id_range(const JsonField& vocab) {
  const Json::Object& members = vocab->members();
  if (members.empty()) return vocab.expected("an object of tokens and their ids");
  uint64_t range = members.size();
  for (size_t i = 0; i < members.size(); ++i) {
    const uint64_t id = members[i].second.count().value_or(UINT64_MAX);
    if (id >= members.size() + gap_limit) {
      return vocab.member(i).expected("an id not far beyond the number of tokens");
    }
    range = std::max(range, id + 1);
  }
  return static_cast<size_t>(range);
}

}  // namespace

Status check_json_model(const JsonField& model) {
  if (!model->is_object()) return model.expected("an object");
  // Old files leave the type out, and only BPE has merges.
  const JsonField type = model["type"];
  if (type->is_null() ? model["merges"]->is_null() : type->text() != "BPE") {
    return type.unsupported("only BPE tokenizers are supported");
  }
  if (!model["dropout"]->is_null() && model["dropout"]->number() != 0.0) {
    return model["dropout"].unsupported("BPE dropout makes ids random, and is not supported");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key]->is_null() && model[key]->text() != "") {
      return model[key].unsupported("BPE that marks the parts of words is not supported");
    }
  }
  return {};
}

Result<Vocabulary> read_json_vocab(const JsonField& vocab, Findings& warnings) {
  Vocabulary vocabulary;
  vocabulary.tokens.resize(TRY(id_range(vocab)));
  vocabulary.kinds.resize(vocabulary.tokens.size(), TokenKind::unused);
  TRY(TokenList(vocabulary, warnings).read_model(vocab));
  return vocabulary;
}

Status add_json_tokens(const JsonField& list, Vocabulary& vocabulary, Findings& warnings) {
  const size_t known = vocabulary.tokens.size();
  const size_t count = TRY(list.length());
  vocabulary.tokens.resize(known + count);
  vocabulary.kinds.resize(known + count, TokenKind::unused);
  TokenList tokens(vocabulary, warnings);
  tokens.keep_first(known);
  for (size_t i = 0; i < count; ++i) {
    const JsonField entry = list.item(i);
    TRY(tokens.add(entry, entry["id"]->count(), true));
  }
  vocabulary.tokens.resize(tokens.used());
  vocabulary.kinds.resize(tokens.used());
  if (!vocabulary.scores.empty()) {
    vocabulary.scores.resize(tokens.used(), std::ranges::min(vocabulary.scores));
  }
  return {};
}

Result<Vocabulary> read_json_tokens(const JsonField& root, const JsonField& config,
                                    Findings& warnings) {
  const JsonField model = root["model"];
  const JsonField added = root["added_tokens"];
  const JsonField configured = config["added_tokens_decoder"];
  if (!added->is_null()) TRY(added.length());

  Vocabulary vocabulary;
  const size_t room =
      TRY(id_range(model["vocab"])) + added->items().size() + configured->members().size();
  vocabulary.tokens.resize(room);
  vocabulary.kinds.resize(room, TokenKind::unused);
  TokenList list(vocabulary, warnings);
  TRY(list.read_model(model["vocab"]));

  if (const JsonField unknown = model["unk_token"]; !unknown->is_null()) {
    const std::string_view text = TRY(unknown.text());
    vocabulary.missing_byte_token = list.find(text);
    vocabulary.fuse_missing_bytes = TRY(model["fuse_unk"].flag(false));
  }

  for (size_t i = 0; i < added->items().size(); ++i) {
    const JsonField entry = added.item(i);
    TRY(list.add(entry, entry["id"]->count(), true));
  }
  // transformers adds those that only the configuration has, in the order of their ids.
  std::vector<std::pair<std::optional<uint64_t>, size_t>> order;
  order.reserve(configured->members().size());
  for (const auto& [id, entry] : configured->members()) {
    order.emplace_back(parse_count(id), order.size());
  }
  std::ranges::sort(order);
  for (const auto& [id, position] : order) TRY(list.add(configured.member(position), id, false));

  vocabulary.tokens.resize(list.used());
  vocabulary.kinds.resize(list.used());
  TRY(read_merges(model["merges"], vocabulary.merges));
  return vocabulary;
}

}  // namespace plumb
