#include <algorithm>
#include <bit>

#include "tokenizer/piece_spelling.h"
#include "tokenizer/tests/tokenizer_support.h"
#include "tokenizer/vocab/dllama.h"
#include "tokenizer/vocab/rules_guess.h"

namespace plumb {
namespace {

std::string int32s(std::initializer_list<int32_t> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(int32_t)};
}

std::string token_entry(float score, const std::string& text) {
  return int32s({std::bit_cast<int32_t>(score), static_cast<int32_t>(text.size())}) + text;
}

// The 640 tokens of a SentencePiece fixture, as the converters of 2024 or those of today put them.
std::string llama2_entries(bool old) {
  const Vocabulary vocabulary = fixture_vocabulary("spm_model");
  std::string entries;
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    std::string text = marks_to_spaces(vocabulary.tokens[id]);
    if (old && (id == 1 || id == 2)) text = '\n' + text + '\n';
    if (!old && id >= 3 && id < 259) text.assign(1, static_cast<char>(id - 3));
    entries += token_entry(vocabulary.scores[id], text);
  }
  return entries;
}

Result<Vocabulary> from_t(const std::string& bytes, Findings& warnings,
                          std::optional<uint64_t> rows = {}) {
  return vocabulary_from_dllama(*memory_source("a.t", bytes), rows, warnings);
}

DllamaTokenizerFile stored_in(const std::string& bytes) {
  return must(read_dllama_tokenizer(*memory_source("a.t", bytes), {}));
}

TEST(DllamaTokenizer, ReadsEveryForm) {
  struct Form {
    std::string bytes;
    Ids stop_tokens;
    std::string chat_template;
  };
  const std::string old = llama2_entries(true);
  const Form forms[] = {
      {int32s({15}) + old, {2}, ""},
      {int32s({0x567123, 640, 15, 1, 2, -1}) + old, {2}, ""},
      {int32s({0x567124, 48, 0, 0, 1, 640, 3, 1, 4, 2, 7, 2, 1, 3}) + "abcd" + old, {2}, ""},
      {int32s({0x567124, 64, 0, 1, 1, 640, 3, 1, 4, 2, 6, -1, 7, 4, 8, 5}) + "chat<unk>" + old,
       {0, 2},
       "chat"},
      {int32s({0x567124, 56, 3, 1, 0, 1, 1, 640, 7, 4, 9, 2, 10, 1}) + "chat" + int32s({2, 1}) +
           llama2_entries(false),
       {1, 2},
       "chat"},
  };
  for (const Form& form : forms) {
    EXPECT_TRUE(is_dllama_tokenizer(form.bytes.substr(0, 17)));
    Findings warnings;
    const Vocabulary vocabulary = must(from_t(form.bytes, warnings, 640));
    EXPECT_EQ(vocabulary.tokens, fixture_vocabulary("spm_model").tokens);
    EXPECT_EQ(vocabulary.stop_tokens, form.stop_tokens);
    EXPECT_EQ(vocabulary.chat_template, form.chat_template);
    EXPECT_EQ(encode(vocabulary, "</s>"), (Ids{1, 2}));
    expect_recorded_ids(*must(Tokenizer::create(through_gguf(vocabulary, warnings))), "spm_model");
    EXPECT_TRUE(warnings.empty());
    for (size_t size = 1; size < form.bytes.size(); size += size < 100 ? 1 : 97) {
      must_fail(from_t(form.bytes.substr(0, size), warnings, 640), Code::truncated_file);
    }
  }
  EXPECT_FALSE(is_dllama_tokenizer(int32s({4096, 11008, 32, 32, 32})));
}

TEST(DllamaTokenizer, RefusesBadHeaders) {
  const std::pair<std::string, Code> cases[] = {
      {"GGUF", Code::bad_tokenizer},
      {int32s({0x567124, 12, 0}), Code::bad_tokenizer},
      {int32s({0x567124, 16, 0, 2}), Code::unsupported_version},
      {int32s({0x567124, 16, 11, 0}), Code::unsupported_version},
      {int32s({0x567124, 16, 0, 1}), Code::bad_tokenizer},
      {int32s({0x567124, 24, 0, 1, 7, -1}), Code::bad_tokenizer},
      {int32s({0x567124, 24, 0, 1, 1, INT32_MAX}), Code::limit_exceeded},
      {int32s({0x567123, 1, 1, 0, 0, 0, 0, 0, 0}), Code::bad_tokenizer},
      {int32s({0x567123, 1, 1, 0, 0, 0, 0, -1, 0}), Code::limit_exceeded},
      {int32s({15}) + llama2_entries(true) + token_entry(0, "\u2581"), Code::bad_tokenizer},
  };
  Findings warnings;
  for (const auto& [bytes, code] : cases) must_fail(from_t(bytes, warnings), code);
}

TEST(DllamaTokenizer, WarnsOfIdsAndSizesThatDoNotFit) {
  Findings warnings;
  const std::string bytes = int32s({0x567123, 640, 15, 640, 2, -1}) + llama2_entries(true);
  EXPECT_FALSE(must(from_t(bytes, warnings, 32000)).add_bos);
  EXPECT_EQ(evidence_of(warnings, "embedding_rows"), "[32000,null]");
  EXPECT_EQ(evidence_of(warnings, "token"), "[null,640]");
}

TEST(DllamaTokenizer, KeepsIdsThroughAFile) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"llama3", "", "[]"},
      {"qwen2", "<|vision_start|>", "[]"},
      {"smollm", "<jupyter_start>", "[]"},
      {"spm_llama2", "", R"(["low_bos"])"},
  };
  for (const auto& [name, marker, lost] : cases) {
    Vocabulary original = fixture_vocabulary(name);
    original.tokens.push_back(marker);
    original.kinds.push_back(marker.empty() ? TokenKind::unused : TokenKind::control);
    original.chat_template = "chat";
    Findings warnings;
    const Vocabulary read =
        must(from_t(must(vocabulary_to_dllama(original, 720, warnings)), warnings, 720));
    EXPECT_EQ(evidence_of(warnings, "feature"), lost) << name;
    EXPECT_EQ(read.kinds.at(719), TokenKind::unused);
    EXPECT_EQ(read.stop_tokens, original.stop_tokens);
    EXPECT_EQ(read.chat_template, "chat");
    expect_recorded_ids(*must(Tokenizer::create(read)), name);
    expect_recorded_ids(*must(Tokenizer::create(through_gguf(read, warnings))), name);
  }
}

TEST(DllamaTokenizer, MovesALowBosThatIsNeverAdded) {
  Vocabulary vocabulary{.tokens = {"<|im_start|>", "<|im_end|>", "a", "b", "ab", "ba"},
                        .kinds = std::vector(6, TokenKind::normal),
                        .merges = {"b a", "a b"},
                        .pre_tokenizer = "smollm",
                        .bos = 0,
                        .eos = 1};
  vocabulary.kinds[0] = vocabulary.kinds[1] = TokenKind::control;
  for (const int32_t rows : {6, 8}) {
    Findings warnings;
    const std::string bytes = must(vocabulary_to_dllama(vocabulary, rows, warnings));
    EXPECT_EQ(evidence_of(warnings, "feature"), R"(["low_added_tokens"])");
    EXPECT_EQ(stored_in(bytes).bos, rows == 6 ? 5 : 6);
    EXPECT_FALSE(stored_in(bytes).add_bos);
    EXPECT_EQ(encode(must(from_t(bytes, warnings)), "<|im_start|>aba"), (Ids{0, 2, 5}));
    EXPECT_EQ(warnings.back().evidence["pre_tokenizer"].text(), "smollm");
  }
}

TEST(DllamaTokenizer, TellsAddedTokensByPlaceAndShape) {
  // With " a" as "Ġa", as one converter left it. "[a]" is ordinary, since two tokens make it.
  std::string bytes = int32s({0x567123, 9, 9, 0, -1, -1});
  float score = 0;
  for (const char* token : {"<s>", "[INST]", "Ġ", "]", "[a", "Ġa", "[a]", "<|x|>", "<think>"}) {
    bytes += token_entry(score--, token);
  }
  Findings warnings;
  const Vocabulary vocabulary = must(from_t(bytes, warnings));
  using enum TokenKind;
  EXPECT_EQ(vocabulary.kinds, (std::vector{control, control, normal, normal, normal, normal, normal,
                                           control, user_defined}));
  EXPECT_EQ(vocabulary.pre_tokenizer, "tekken");
  EXPECT_EQ(encode(vocabulary, " a<think>"), (Ids{0, 5, 8}));
}

TEST(DllamaTokenizer, RefusesOrWarnsOfWhatItCannotWrite) {
  Findings warnings;
  Vocabulary vocabulary = fixture_vocabulary("added_tokens");
  const Finding refusal =
      must_fail(vocabulary_to_dllama(vocabulary, 720, warnings), Code::unsupported_feature);
  EXPECT_EQ(refusal.evidence["feature"].text(), "pre_tokenizer");
  vocabulary.rules = must(find_rules(guess_rules(vocabulary).name))->rules;
  must(vocabulary_to_dllama(vocabulary, 720, warnings));
  for (const char* feature : {"added_tokens", "added_token_flags", "add_eos"}) {
    EXPECT_TRUE(std::ranges::any_of(warnings, [&](const Finding& finding) {
      return finding.evidence["feature"].text() == feature;
    })) << feature;
  }
  must_fail(vocabulary_to_dllama(fixture_vocabulary("gpt2"), 10, warnings), Code::shape_mismatch);
}

TEST(DllamaTokenizer, GuessesTheRulesFromTokens) {
  for (const auto& [name, first, second] :
       {std::tuple("llama-bpe", ".com", "12"), std::tuple("qwen2", ".com", "1"),
        std::tuple("gpt-2", "com", "12"), std::tuple("smollm", "com", "1")}) {
    const Vocabulary vocabulary{.tokens = {first, second},
                                .kinds = std::vector(2, TokenKind::normal)};
    EXPECT_EQ(guess_rules(vocabulary).name, name);
  }
}

}  // namespace
}  // namespace plumb
