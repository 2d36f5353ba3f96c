#include <algorithm>

#include "tokenizer/byte_alphabet.h"
#include "tokenizer/piece_spelling.h"
#include "tokenizer/scores.h"
#include "tokenizer/token_index.h"
#include "tokenizer/vocab/stored_rules.h"
#include "tokenizer/vocab/suggested_sampling.h"
#include "tokenizer/vocabulary.h"

namespace plumb {
namespace {

Finding lost(std::string_view feature, Evidence evidence = {}) {
  evidence.emplace_back("feature", feature);
  return warning(Code::unsupported_feature,
                 "GGUF has no standard key for a feature of this tokenizer, so other engines may "
                 "give other ids",
                 std::move(evidence),
                 "nothing to do for Plumbline, which reads the file correctly");
}

Result<std::string> pre_tokenizer_name(const Vocabulary& vocabulary, Findings& warnings) {
  const TextRules rules = TRY(rules_of(vocabulary));
  if (!vocabulary.rules) return vocabulary.pre_tokenizer;
  const NamedRules* row = nearest_rules(rules);
  if (row == nullptr) row = TRY(find_rules(default_rules_name));
  const Evidence written = {{"written_as", row->names.front()}};
  if (row->rules.steps != rules.steps) warnings.push_back(lost("pre_tokenizer", written));
  if (row->rules.nfc != rules.nfc) warnings.push_back(lost("normalizer", written));
  if (row->rules.ignore_merges != rules.ignore_merges) {
    warnings.push_back(lost("ignore_merges", written));
  }
  return std::string(row->names.front());
}

// llama.cpp strips as Phi-3 does if the model's name says so, and then needs these four tokens.
bool strips_like_phi3(const Vocabulary& vocabulary) {
  size_t needed = 0;
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    const std::string& token = vocabulary.tokens[id];
    if (!is_added(vocabulary.kinds[id])) continue;
    if (added_rules_of(vocabulary, id).strip_right != phi3_strips_after(token)) return false;
    if (token == "</s>" || !phi3_strips_after(token)) ++needed;
  }
  return needed == 4;
}

void name_as_phi3(Metadata& metadata) {
  const Value* value = metadata.find("general.name");
  const std::string name(value == nullptr ? "" : value->text().value_or(""));
  if (is_phi3_name(name)) return;
  metadata.set("general.name", Value::of(name.empty() ? "phi-3" : name + " (phi-3)"));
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
  if (!strips_like_phi3(vocabulary)) warn("rstrip", count(&AddedTokenRules::strip_right));
  warn("single_word", count(&AddedTokenRules::single_word));

  const size_t normalized = count(&AddedTokenRules::normalized);
  if (vocabulary.model == TokenModel::sentence_piece) {
    // No prefix follows such a token, but in GGUF one does.
    if (vocabulary.rules && vocabulary.rules->prefix == SpacePrefix::every_part) {
      warn("normalized", normalized);
    }
    return;
  }
  // With no normalizer, this only says which of two overlapping tokens wins.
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

bool fits_gemma4_keys(const Vocabulary& vocabulary) {
  return vocabulary.pre_tokenizer == gemma4_tokenizer_name && vocabulary.rules == TextRules();
}

// llama.cpp matches a user-defined token literally, so either its "▁" or its type has to change.
TokenKind respell_for_gguf(const Vocabulary& vocabulary, TokenId id, std::string& token) {
  if (is_printed_in_gemma4(token) && vocabulary.kinds[id] == TokenKind::control &&
      fits_gemma4_keys(vocabulary)) {
    return TokenKind::user_defined;
  }
  if (!stands_for_spaces(vocabulary, id)) return vocabulary.kinds[id];
  if (!added_rules_of(vocabulary, id).normalized) return TokenKind::normal;
  token = marks_to_spaces(token);
  return TokenKind::user_defined;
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
    const TokenKind kind = respell_for_gguf(vocabulary, id, tokens[id]);
    if (index.insert(id)) {
      types[id] = static_cast<int32_t>(kind);
    } else {
      tokens[id].clear();
      ++duplicates;
    }
  }
  if (duplicates != 0) {
    warnings.push_back(warning(
        Code::unsupported_feature,
        "tokens that repeat another's text are written as unused, since llama.cpp refuses them",
        {{"tokens", duplicates}, {"feature", "duplicate_tokens"}},
        "if the model writes those tokens, run it from the original"));
  }
  for (TokenId id = 0; id < rows; ++id) {
    if (!tokens[id].empty()) continue;
    tokens[id] = padding_token_name(id);
    while (!index.insert(id)) tokens[id] += '_';
  }

  if (vocabulary.model == TokenModel::byte_level && vocabulary.missing_byte_token) {
    int byte = 0;
    while (byte < 256 && index.find(spelled(std::string(1, static_cast<char>(byte))))) ++byte;
    if (byte < 256) warnings.push_back(lost("unk_token"));
  }
  metadata.set("tokenizer.ggml.tokens", Value::array_of(std::move(tokens)));
  metadata.set("tokenizer.ggml.token_type", Value::array_of(types));
}

// llama.cpp has keys for two stop tokens besides EOS, and knows the usual ones by name. ollama has
// a list.
void write_stop_tokens(const Vocabulary& vocabulary, Metadata& metadata, Findings& warnings) {
  std::vector<TokenId> others = vocabulary.stop_tokens;
  std::erase_if(others, [&](TokenId id) {
    return id == vocabulary.eos || is_usual_stop_token(vocabulary, id);
  });
  // Only recent versions know these two.
  for (const TokenId id : vocabulary.stop_tokens) {
    const std::string& token = vocabulary.tokens[id];
    if (others.empty() && id != vocabulary.eos && (token == "<turn|>" || token == "<|eot|>"))
      others.push_back(id);
  }
  if (!others.empty()) metadata.set("tokenizer.ggml.eot_token_id", Value::of(others[0]));
  if (others.size() > 1) metadata.set("tokenizer.ggml.eom_token_id", Value::of(others[1]));
  if (others.size() <= 2) return;
  const std::vector<int32_t> all(others.begin(), others.end());
  metadata.set("tokenizer.ggml.eos_token_ids", Value::array_of(all));
  warnings.push_back(lost("stop_tokens", {{"tokens", others.size() - 2}}));
}

Status write_byte_level(const Vocabulary& vocabulary, Metadata& metadata, Findings& warnings) {
  std::string pre_tokenizer = TRY(pre_tokenizer_name(vocabulary, warnings));
  metadata.set("tokenizer.ggml.model", Value::of("gpt2"));
  metadata.set("tokenizer.ggml.pre", Value::of(std::move(pre_tokenizer)));
  metadata.set("tokenizer.ggml.merges", Value::array_of(vocabulary.merges));
  return {};
}

// With scores, any two tokens merge if they make a third; a list of merges may allow fewer.
Status write_merges_if_needed(const Vocabulary& vocabulary, std::span<const float> scores,
                              Metadata& metadata, Findings& warnings) {
  std::vector<std::string> normal(vocabulary.tokens.size());
  for (TokenId id = 0; id < normal.size(); ++id) {
    if (vocabulary.kinds[id] == TokenKind::normal) normal[id] = vocabulary.tokens[id];
  }
  const MergeTable listed = TRY(MergeTable::create(vocabulary.merges, index_tokens(vocabulary)));
  const std::vector<MergeTable::Merge> possible = TRY(merges_by_score(normal, scores));
  const auto unlisted = std::ranges::count_if(possible, [&](const MergeTable::Merge& merge) {
    return listed.find(merge.left, merge.right).joined == no_token;
  });
  if (unlisted == 0) return {};
  metadata.set("tokenizer.ggml.merges", Value::array_of(vocabulary.merges));
  warnings.push_back(lost("merges", {{"unlisted_pairs", unlisted}}));
  return {};
}

void write_gemma4(const Vocabulary& vocabulary, Metadata& metadata, Findings& warnings) {
  if (!vocabulary.add_bos) warnings.push_back(lost("add_bos"));  // llama.cpp always adds it.
  metadata.set("tokenizer.ggml.model", Value::of(std::string(gemma4_tokenizer_name)));
  metadata.set("tokenizer.ggml.merges", Value::array_of(vocabulary.merges));
  metadata.set("tokenizer.ggml.add_space_prefix", Value::of(false));
}

Status write_sentence_piece(const Vocabulary& vocabulary, size_t rows, Metadata& metadata,
                            Findings& warnings) {
  const TextRules rules = TRY(rules_of(vocabulary));
  const bool prefixed =
      rules.prefix != SpacePrefix::never || rules.prefix_if_missing != SpacePrefix::never;
  if (prefixed && rules.prefix != SpacePrefix::every_part) warnings.push_back(lost("space_prefix"));
  if (!rules.steps.empty()) warnings.push_back(lost("pre_tokenizer"));
  if (rules.ignore_merges) warnings.push_back(lost("ignore_merges"));
  if (rules.nfc) warnings.push_back(lost("normalizer"));
  std::vector<float> scores = scores_of(vocabulary);
  if (vocabulary.scores.empty())
    TRY(write_merges_if_needed(vocabulary, scores, metadata, warnings));
  scores.resize(rows, std::ranges::min(scores));

  metadata.set("tokenizer.ggml.model", Value::of("llama"));
  metadata.set("tokenizer.ggml.pre", Value::of(std::string(default_rules_name)));
  metadata.set("tokenizer.ggml.scores", Value::array_of(scores));
  metadata.set("tokenizer.ggml.add_space_prefix", Value::of(prefixed));
  return {};
}

}  // namespace

Status vocabulary_to_gguf(const Vocabulary& original, uint64_t embedding_rows, Metadata& metadata,
                          Findings& warnings) {
  const Vocabulary vocabulary = TRY(fitted_to_embedding(original, embedding_rows, warnings));
  const size_t earlier_warnings = warnings.size();
  if (vocabulary.model == TokenModel::byte_level) {
    TRY(write_byte_level(vocabulary, metadata, warnings));
  } else if (fits_gemma4_keys(vocabulary)) {
    write_gemma4(vocabulary, metadata, warnings);
  } else {
    TRY(write_sentence_piece(vocabulary, embedding_rows, metadata, warnings));
  }
  if (vocabulary.model == TokenModel::sentence_piece && vocabulary.missing_byte_token) {
    metadata.set("tokenizer.ggml.unknown_token_id", Value::of(*vocabulary.missing_byte_token));
  }
  warn_of_added_rules(vocabulary, warnings);
  if (strips_like_phi3(vocabulary)) name_as_phi3(metadata);
  write_tokens(vocabulary, embedding_rows, metadata, warnings);
  if (warnings.size() != earlier_warnings)
    metadata.set(std::string(gguf_rules_key), Value::of(TRY(rules_to_json(vocabulary))));
  if (vocabulary.bos) metadata.set("tokenizer.ggml.bos_token_id", Value::of(*vocabulary.bos));
  if (vocabulary.eos) metadata.set("tokenizer.ggml.eos_token_id", Value::of(*vocabulary.eos));
  write_stop_tokens(vocabulary, metadata, warnings);
  metadata.set("tokenizer.ggml.add_bos_token", Value::of(vocabulary.add_bos));
  metadata.set("tokenizer.ggml.add_eos_token", Value::of(vocabulary.add_eos));
  sampling_to_gguf(vocabulary.sampling, metadata);
  if (!vocabulary.chat_template.empty()) {
    metadata.set("tokenizer.chat_template", Value::of(vocabulary.chat_template));
  }
  return {};
}

}  // namespace plumb
