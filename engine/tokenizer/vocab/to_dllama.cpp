#include <algorithm>
#include <bitset>

#include "tokenizer/byte_alphabet.h"
#include "tokenizer/piece_spelling.h"
#include "tokenizer/scores.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/vocab/dllama.h"

// distributed-llama's encoder merges only the tokens below the BOS id. Those from it upward it
// looks for literally, taking the lowest id that matches.
namespace plumb {
namespace {

Finding lost_in_dllama(std::string_view feature) {
  return warning(Code::unsupported_feature,
                 "a .t file cannot express a feature of this tokenizer, so ids may differ",
                 {{"feature", feature}}, "where the ids have to be exact, convert to GGUF");
}

std::string raw_token(const Vocabulary& vocabulary, TokenId id) {
  const std::string& token = vocabulary.tokens[id];
  const TokenKind kind = vocabulary.kinds[id];
  if (token.empty() || kind == TokenKind::unused) return padding_token_name(id);
  if (vocabulary.model == TokenModel::byte_level) {
    return is_added(kind) ? token : unspelled(token).value_or(token);
  }
  return is_added(kind) && !stands_for_spaces(vocabulary, id) ? token : marks_to_spaces(token);
}

// A byte token that repeats an ordinary one keeps its name, or distributed-llama would prefer it.
void unname_byte_tokens(const Vocabulary& vocabulary, std::vector<std::string>& tokens) {
  std::bitset<256> spelled_otherwise;
  for (const std::string& token : tokens) {
    if (token.size() == 1) spelled_otherwise.set(static_cast<uint8_t>(token[0]));
  }
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.kinds[id] != TokenKind::byte) continue;
    const std::optional<uint8_t> byte = byte_of_token(tokens[id]);
    if (byte && !spelled_otherwise[*byte]) tokens[id].assign(1, static_cast<char>(*byte));
  }
}

// The custom for byte-level files is minus the id, which serves if merges come in that order.
std::vector<float> dllama_scores(const Vocabulary& vocabulary, size_t rows) {
  std::vector<float> scores = scores_of(vocabulary);
  std::vector<float> of_merged = scores;
  std::erase(of_merged, -static_cast<float>(vocabulary.merges.size()));
  const bool by_id = vocabulary.model == TokenModel::byte_level &&
                     std::ranges::is_sorted(of_merged, std::greater());
  if (by_id) scores.clear();
  while (scores.size() < rows) scores.push_back(-static_cast<float>(scores.size()));
  return scores;
}

// A BOS that is never added can be moved after the ordinary tokens, so that they all merge.
TokenId dllama_bos(const Vocabulary& vocabulary, TokenId ordinary_end, size_t rows) {
  if (vocabulary.add_bos || vocabulary.bos >= ordinary_end) return *vocabulary.bos;
  return std::min(ordinary_end, static_cast<TokenId>(rows - 1));
}

void warn_of_dllama_encoder(const Vocabulary& vocabulary, TokenId bos, TokenId ordinary_end,
                            Findings& warnings) {
  constexpr const char* fix = "nothing to do for Plumbline, which reads the file correctly";
  if (bos + 1 < ordinary_end) {
    warnings.push_back(warning(
        Code::unsupported_feature,
        "distributed-llama merges no token after the BOS, so it will cut prompts into short tokens",
        {{"feature", "low_bos"}, {"token", bos}}, fix));
  }
  const auto below = std::ranges::count_if(
      std::span(vocabulary.kinds).first(std::min(bos, ordinary_end)),
      [](TokenKind kind) { return kind == TokenKind::control || kind == TokenKind::user_defined; });
  if (below != 0 && bos + 1 >= ordinary_end) {
    warnings.push_back(warning(
        Code::unsupported_feature,
        "distributed-llama will read the added tokens with low ids as plain text, also in chats",
        {{"feature", "low_added_tokens"}, {"tokens", below}}, fix));
  }
}

Result<std::vector<TokenId>> ids_of_ordinary_text(const Vocabulary& vocabulary) {
  constexpr std::string_view text =
      "The ship's log, kept since 1987, lists 1234567 miles (or 12.5% more than THEY'RE told).\n\n"
      "def area(self, widthInPixels):\n    return self.height * 100 + x_2  # See example.com/a-b\n"
      "\"Où est le café?\" she asked... 今日は2024年です。\n";
  Findings ignored;
  return TRY(Tokenizer::create(vocabulary))->encode(text, {.add_bos = false}, ignored);
}

// Reads the file back, and warns of each lost feature. Fails if ordinary text gets other ids.
Status check_dllama_losses(const Vocabulary& vocabulary, const std::string& bytes,
                           Findings& warnings) {
  Findings ignored;
  const Vocabulary read =
      TRY(vocabulary_from_dllama(*memory_source("the new tokenizer", bytes), {}, ignored));
  const TextRules before = TRY(rules_of(vocabulary));
  const TextRules after = TRY(rules_of(read));
  const auto same_kind = [](TokenKind a, TokenKind b) { return is_added(a) == is_added(b); };
  const auto has_flags = [](const auto& entry) {
    const AddedTokenRules& rules = entry.second;
    return rules.strip_left || rules.strip_right || rules.single_word || rules.after_space;
  };
  const bool splits_alike = before.steps == after.steps && vocabulary.model == read.model;
  if (!splits_alike && TRY(ids_of_ordinary_text(vocabulary)) != TRY(ids_of_ordinary_text(read))) {
    return failure(
        Code::unsupported_feature,
        "a .t file cannot say how this tokenizer splits text, so it would give other ids",
        {{"feature", "pre_tokenizer"}}, "write a GGUF file instead");
  }
  const std::pair<std::string_view, bool> kept[] = {
      {"pre_tokenizer", splits_alike},
      {"normalizer", before.nfc == after.nfc},
      {"ignore_merges", before.ignore_merges == after.ignore_merges},
      {"space_prefix",
       before.prefix == after.prefix && before.prefix_if_missing == after.prefix_if_missing},
      {"added_tokens",
       std::equal(vocabulary.kinds.begin(), vocabulary.kinds.end(), read.kinds.begin(), same_kind)},
      {"added_token_flags", std::ranges::none_of(vocabulary.added_rules, has_flags)},
      {"add_eos", !vocabulary.add_eos},
  };
  for (const auto& [feature, is_kept] : kept) {
    if (!is_kept) warnings.push_back(lost_in_dllama(feature));
  }
  return {};
}

}  // namespace

Result<std::string> vocabulary_to_dllama(const Vocabulary& original, uint64_t embedding_rows,
                                         Findings& warnings) {
  const Vocabulary vocabulary = TRY(fitted_to_embedding(original, embedding_rows, warnings));
  DllamaTokenizerFile file;
  TokenId ordinary_end = 0;
  for (TokenId id = 0; id < embedding_rows; ++id) {
    const bool listed = id < vocabulary.tokens.size();
    file.tokens.push_back(listed ? raw_token(vocabulary, id) : padding_token_name(id));
    if (listed && vocabulary.kinds[id] == TokenKind::normal) ordinary_end = id + 1;
  }
  if (vocabulary.model == TokenModel::sentence_piece) unname_byte_tokens(vocabulary, file.tokens);
  file.scores = dllama_scores(vocabulary, embedding_rows);

  const TokenId bos = dllama_bos(vocabulary, ordinary_end, embedding_rows);
  file.bos = static_cast<int32_t>(bos);
  file.add_bos = vocabulary.add_bos;
  if (vocabulary.eos) file.end_tokens.push_back(static_cast<int32_t>(*vocabulary.eos));
  for (const TokenId id : vocabulary.stop_tokens) {
    if (id != vocabulary.eos) file.end_tokens.push_back(static_cast<int32_t>(id));
  }
  file.chat_template = vocabulary.chat_template;

  std::string bytes = dllama_tokenizer_bytes(file);
  warn_of_dllama_encoder(vocabulary, bos, ordinary_end, warnings);
  TRY(check_dllama_losses(vocabulary, bytes, warnings));
  return bytes;
}

}  // namespace plumb
