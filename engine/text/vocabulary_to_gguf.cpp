#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "text/byte_alphabet.h"
#include "text/token_index.h"
#include "text/vocabulary.h"

namespace plumb {
namespace {

Finding lost(std::string_view feature, Evidence evidence = {}) {
  evidence.emplace_back("feature", feature);
  return warning(
      Code::unsupported_feature,
      "GGUF cannot express a feature of this tokenizer, so the file may behave otherwise",
      std::move(evidence), "where the ids have to be exact, use the Hugging Face folder");
}

Result<std::string> pre_tokenizer_name(const Vocabulary& vocabulary, Findings& warnings) {
  const TextRules rules = TRY(rules_of(vocabulary));
  if (!vocabulary.rules) return vocabulary.pre_tokenizer;
  const NamedRules* row = nearest_rules(rules);
  if (row == nullptr) row = TRY(find_rules(default_rules_name));
  const Evidence written = {{"written_as", row->names.front()}};
  if (row->rules.steps != rules.steps) warnings.push_back(lost("pre_tokenizer", written));
  if (row->rules.nfc != rules.nfc) warnings.push_back(lost("normalizer", written));
  if (row->rules.whole_pieces != rules.whole_pieces) {
    warnings.push_back(lost("ignore_merges", written));
  }
  return std::string(row->names.front());
}

void warn_of_added_rules(const Vocabulary& vocabulary, Findings& warnings) {
  const auto count = [&](bool AddedTokenRules::* rule) -> size_t {
    return std::ranges::count_if(vocabulary.added_rules,
                                 [&](const auto& entry) { return entry.second.*rule; });
  };
  const auto warn = [&](std::string_view feature, size_t tokens) {
    if (tokens != 0) warnings.push_back(lost(feature, {{"tokens", tokens}}));
  };
  warn("lstrip", count(&AddedTokenRules::strip_left));
  warn("rstrip", count(&AddedTokenRules::strip_right));
  warn("single_word", count(&AddedTokenRules::single_word));

  // With no normalizer, this only says which of two overlapping tokens wins.
  const size_t normalized = count(&AddedTokenRules::normalized);
  if ((vocabulary.rules && vocabulary.rules->nfc) || normalized != vocabulary.added_rules.size()) {
    warn("normalized", normalized);
  }

  // Read back, these are added tokens only, and no longer stand for the bytes that they spell.
  warn("added_token_in_model",
       std::ranges::count_if(vocabulary.added_rules, [&](const auto& entry) {
         if (!entry.second.in_model || entry.first >= vocabulary.tokens.size()) return false;
         const std::string& text = vocabulary.tokens[entry.first];
         return unspelled(text).value_or(text) != text;
       }));
}

// llama.cpp needs a token for each row of the embedding, and no two with the same text.
void write_tokens(const Vocabulary& vocabulary, size_t rows, Metadata& metadata,
                  Findings& warnings) {
  std::vector<std::string> tokens = vocabulary.tokens;
  tokens.resize(rows);
  std::vector<int32_t> types(rows, static_cast<int32_t>(TokenKind::unused));
  TokenIndex index(tokens);
  size_t duplicates = 0;
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    if (tokens[id].empty()) continue;
    if (index.insert(id)) {
      types[id] = static_cast<int32_t>(vocabulary.kinds[id]);
    } else {
      tokens[id].clear();
      ++duplicates;
    }
  }
  if (duplicates != 0) warnings.push_back(lost("duplicate_tokens", {{"tokens", duplicates}}));
  for (TokenId id = 0; id < rows; ++id) {
    if (!tokens[id].empty()) continue;
    tokens[id] = fmt::format("[PAD{}]", id);
    while (!index.insert(id)) tokens[id] += '_';
  }

  if (vocabulary.missing_byte_token) {
    int byte = 0;
    while (byte < 256 && index.find(spelled(std::string(1, static_cast<char>(byte))))) ++byte;
    if (byte < 256) warnings.push_back(lost("unk_token"));
  }
  metadata.set("tokenizer.ggml.tokens", Value::array_of(std::move(tokens)));
  metadata.set("tokenizer.ggml.token_type", Value::array_of(types));
}

// There are keys for two stop tokens besides EOS. The usual ones are known by name, and need none.
void write_stop_tokens(const Vocabulary& vocabulary, Metadata& metadata, Findings& warnings) {
  std::vector<TokenId> others = vocabulary.stop_tokens;
  std::erase_if(others, [&](TokenId id) {
    return id == vocabulary.eos || is_usual_stop_token(vocabulary, id);
  });
  if (!others.empty()) metadata.set("tokenizer.ggml.eot_token_id", Value::of(others[0]));
  if (others.size() > 1) metadata.set("tokenizer.ggml.eom_token_id", Value::of(others[1]));
  if (others.size() > 2) warnings.push_back(lost("stop_tokens", {{"tokens", others.size() - 2}}));
}

}  // namespace

Status vocabulary_to_gguf(const Vocabulary& vocabulary, uint64_t embedding_rows, Metadata& metadata,
                          Findings& warnings) {
  TRY(check_ids(vocabulary));
  if (embedding_rows > limits::vocabulary) {
    return failure(Code::limit_exceeded, "the embedding has too many rows",
                   {{"embedding_rows", embedding_rows}, {"limit", limits::vocabulary}});
  }
  if (vocabulary.tokens.size() > embedding_rows) {
    return failure(Code::shape_mismatch,
                   "the tokenizer has more tokens than the embedding has rows",
                   {{"tokens", vocabulary.tokens.size()}, {"embedding_rows", embedding_rows}});
  }
  std::string pre_tokenizer = TRY(pre_tokenizer_name(vocabulary, warnings));
  warn_of_added_rules(vocabulary, warnings);

  metadata.set("tokenizer.ggml.model", Value::of("gpt2"));
  metadata.set("tokenizer.ggml.pre", Value::of(std::move(pre_tokenizer)));
  write_tokens(vocabulary, embedding_rows, metadata, warnings);
  metadata.set("tokenizer.ggml.merges", Value::array_of(vocabulary.merges));
  if (vocabulary.bos) metadata.set("tokenizer.ggml.bos_token_id", Value::of(*vocabulary.bos));
  if (vocabulary.eos) metadata.set("tokenizer.ggml.eos_token_id", Value::of(*vocabulary.eos));
  write_stop_tokens(vocabulary, metadata, warnings);
  metadata.set("tokenizer.ggml.add_bos_token", Value::of(vocabulary.add_bos));
  metadata.set("tokenizer.ggml.add_eos_token", Value::of(vocabulary.add_eos));
  if (!vocabulary.chat_template.empty()) {
    metadata.set("tokenizer.chat_template", Value::of(vocabulary.chat_template));
  }
  return {};
}

}  // namespace plumb
