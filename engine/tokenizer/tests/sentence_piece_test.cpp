#include <cmath>
#include <map>

#include "base/random.h"
#include "conformance/test_support/scratch.h"
#include "tokenizer/tests/tokenizer_support.h"
#include "tokenizer/vocab/sentence_piece_file.h"

namespace plumb {
namespace {

struct PieceFamily {
  std::string name;
  std::string lost_in_gguf;
  bool invertible;
};

const PieceFamily piece_families[] = {
    {"spm_model", "[]", true},
    {"spm_symbols", R"(["normalized"])", true},
    {"spm_unknown", "[]", false},
    {"spm_llama2", "[]", true},
    {"spm_phi3", "[]", false},
    {"spm_normalized", R"(["normalized"])", true},
    {"spm_mistral", R"(["space_prefix"])", false},
    {"spm_gemma", "[]", true},
    {"spm_gemma4", "[]", true},
    {"spm_words", R"(["space_prefix","pre_tokenizer"])", false},
};

std::string model_bytes() {
  return file_bytes(PLUMB_FIXTURES "/tokenizers/spm_model/tokenizer.model");
}

std::vector<std::string> spellings(const Vocabulary& vocabulary, std::string_view text) {
  std::vector<std::string> tokens;
  for (const TokenId id : encode(vocabulary, text)) tokens.push_back(vocabulary.tokens[id]);
  return tokens;
}

Metadata scored_gguf(const std::map<std::string, float>& scored) {
  std::vector<std::string> tokens = {"<unk>", "<s>", "</s>"};
  std::vector<int32_t> types = {2, 3, 3};
  std::vector<float> scores(3);
  for (const auto& [token, score] : scored) {
    tokens.push_back(token);
    types.push_back(1);
    scores.push_back(score);
  }
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", Value::of("llama"));
  metadata.set("tokenizer.ggml.tokens", Value::array_of(tokens));
  metadata.set("tokenizer.ggml.token_type", Value::array_of(types));
  metadata.set("tokenizer.ggml.scores", Value::array_of(scores));
  return metadata;
}

TEST(SentencePiece, Phi3StripsAlsoUnderTheTitleThatConvertersGiveIt) {
  const auto strips = [](const char* architecture, const char* name) {
    Metadata metadata = scored_gguf({{"<|end|>", 0}});
    metadata.set("general.architecture", Value::of(architecture));
    metadata.set("general.name", Value::of(name));
    Findings warnings;
    return added_rules_of(must(vocabulary_from_gguf(metadata, "a.gguf", warnings)), 3).strip_right;
  };
  EXPECT_TRUE(strips("phi3", "Phi3"));
  EXPECT_TRUE(strips("phi3", "Phi 3.5 Mini Instruct"));
  EXPECT_FALSE(strips("phi3", "Phi 4"));
  EXPECT_FALSE(strips("llama", "Delphi 3B"));
}

TEST(SentencePiece, GivesTheLibrariesIdsAlsoThroughGguf) {
  for (const PieceFamily& family : piece_families) {
    const Vocabulary vocabulary = fixture_vocabulary(family.name);
    expect_recorded_ids(*must(Tokenizer::create(vocabulary)), family.name);
    Findings warnings;
    const Vocabulary read = through_gguf(vocabulary, warnings);
    EXPECT_EQ(evidence_of(warnings, "feature"), family.lost_in_gguf) << family.name;
    expect_recorded_ids(*must(Tokenizer::create(read)), family.name);
  }
}

TEST(SentencePiece, ObeysThePrependSchemeOfLlamaCppsConverter) {
  Metadata metadata;
  Findings warnings;
  must(vocabulary_to_gguf(fixture_vocabulary("spm_mistral"), 1024, metadata, warnings));
  metadata.erase_if([](const auto& entry) { return entry.key == "tokenizer.plumbline.rules"; });
  metadata.set("tokenizer.ggml.metaspace.prepend_scheme", Value::of("first"));
  const Vocabulary read = must(vocabulary_from_gguf(metadata, "a", warnings));
  expect_recorded_ids(*must(Tokenizer::create(read)), "spm_mistral");
}

TEST(SentencePiece, Gemma4HasAKindOfItsOwnInGguf) {
  Vocabulary original = fixture_vocabulary("spm_gemma4");
  Metadata metadata;
  Findings warnings;
  must(vocabulary_to_gguf(original, original.tokens.size(), metadata, warnings));
  EXPECT_EQ(metadata.find("tokenizer.ggml.model")->text(), "gemma4");
  const Ids tags = encode(original, "<|channel><turn|>");
  EXPECT_EQ(metadata.find("tokenizer.ggml.token_type")->integer(tags.at(1)), 4);
  EXPECT_EQ(metadata.find("tokenizer.ggml.eot_token_id")->integer(), tags.at(2));

  // As ollama and early converters wrote it.
  metadata.set("tokenizer.ggml.model", Value::of("llama"));
  metadata.set("tokenizer.ggml.pre", Value::of("gemma4"));
  metadata.set("tokenizer.ggml.add_bos_token", Value::of(false));
  const Vocabulary read = must(vocabulary_from_gguf(metadata, "a", warnings));
  EXPECT_EQ(read.kinds, original.kinds);
  expect_recorded_ids(*must(Tokenizer::create(read)), "spm_gemma4");
  EXPECT_TRUE(warnings.empty());

  original.add_bos = false;
  EXPECT_FALSE(through_gguf(original, warnings).add_bos);
  EXPECT_EQ(evidence_of(warnings, "feature"), R"(["add_bos"])");
}

TEST(SentencePiece, KeepsMergesThatScoresCannotSayThroughGguf) {
  // Scores would also join "ab" and "c".
  const Vocabulary vocabulary{.tokens = {"a", "b", "c", "ab", "bc", "abc"},
                              .kinds = std::vector(6, TokenKind::normal),
                              .merges = {"a b", "b c", "a bc"},
                              .model = TokenModel::sentence_piece,
                              .rules = TextRules()};
  Findings warnings;
  EXPECT_EQ(encode(through_gguf(vocabulary, warnings), "abc"), (Ids{3, 2}));
}

TEST(SentencePiece, DecodesToTheSameBytes) {
  const std::vector<std::string> parts = {" ",       "  ",   "\n",       "the",     "word",
                                          "\u2581",  "\xFF", "\xE2\x96", "<s>",     "</s>",
                                          "<right>", "铅",   "<0x41>",   "<think>", "\u2581\u2581"};
  for (const PieceFamily& family : piece_families) {
    if (!family.invertible) continue;
    const auto tokenizer = must(Tokenizer::create(fixture_vocabulary(family.name)));
    for (uint64_t seed = 0; seed < 1000; ++seed) {
      std::string text;
      for (uint64_t i = 0; i < seed % 9; ++i) text += parts[random_bits(seed, i) % parts.size()];
      ASSERT_EQ(tokenizer->decode(encode(*tokenizer, text)), text) << family.name;
      ASSERT_EQ(tokenizer->decode(encode(*tokenizer, text, plain)), text) << family.name;
    }
    // Quadratic time would run into the test's time limit.
    for (const char* unit : {"l", " ", "he", " the", "\xFF"}) {
      const std::string text = repeated(unit, 1 << 18);
      EXPECT_TRUE(tokenizer->decode(encode(*tokenizer, text)) == text) << family.name << unit;
    }
  }
}

TEST(SentencePiece, KeepsThePrefixInAPiece) {
  const auto tokenizer = must(Tokenizer::create(fixture_vocabulary("spm_mistral")));
  const Ids ids = encode(*tokenizer, "the[INST] the");
  EXPECT_TRUE(tokenizer->piece(ids.at(1), false).starts_with(' '));
  EXPECT_EQ(tokenizer->decode(ids), "the[INST] the");
  EXPECT_EQ(tokenizer->decode(ids, {.show_control = false}), "the the");
}

TEST(SentencePiece, MergesBestScoreThenLeftmost) {
  using Tokens = std::vector<std::string>;
  const auto cut = [](const std::map<std::string, float>& scored, std::string_view text) {
    Findings warnings;
    return spellings(must(vocabulary_from_gguf(scored_gguf(scored), "a", warnings)), text);
  };
  // None of the letters is a token itself.
  EXPECT_EQ(cut({{"▁", 0}, {"ab", -2}, {"bc", -1}}, "abc"), (Tokens{"<s>", "▁", "<unk>", "bc"}));
  EXPECT_EQ(cut({{"▁", 0}, {"ba", -1}, {"cb", -1}}, "cba"), (Tokens{"<s>", "▁", "cb", "<unk>"}));
  EXPECT_EQ(cut({{"a▁", -1}, {"▁b", -2}, {"<0x20>", 0}, {"<0x62>", 0}}, "a b"),
            (Tokens{"<s>", "<0x20>", "a▁", "<0x62>"}));
  EXPECT_EQ(cut({{"▁a", 0}, {"▁", 0}}, "a▁ab"), (Tokens{"<s>", "▁a", "▁a", "<unk>"}));
}

TEST(SentencePiece, TakesWholePiecesWhereAsked) {
  Vocabulary vocabulary = fixture_vocabulary("spm_words");
  vocabulary.tokens.emplace_back("▁plumbing");
  vocabulary.kinds.push_back(TokenKind::normal);
  EXPECT_NE(spellings(vocabulary, "a plumbing").back(), "▁plumbing");
  vocabulary.rules->ignore_merges = true;
  EXPECT_EQ(spellings(vocabulary, "a plumbing").back(), "▁plumbing");
}

TEST(SentencePiece, WarnsOfMergesThatScoresWouldAdd) {
  Vocabulary vocabulary = fixture_vocabulary("spm_llama2");
  vocabulary.merges.pop_back();
  Findings warnings;
  through_gguf(vocabulary, warnings);
  EXPECT_EQ(evidence_of(warnings, "unlisted_pairs"), "[1]");
}

TEST(SentencePiece, ChecksTheKeysOfGguf) {
  Findings warnings;
  Metadata metadata = scored_gguf({{"a", 0}});
  metadata.set("general.architecture", Value::of("gemma3"));
  EXPECT_EQ(encode(must(vocabulary_from_gguf(metadata, "a", warnings)), "a"), (Ids{1, 3}));
  metadata.set("tokenizer.ggml.scores", Value::array_of(std::vector{0, 0, 0, -1}));
  EXPECT_EQ(must(vocabulary_from_gguf(metadata, "a", warnings)).scores.back(), -1);
  metadata.set("tokenizer.ggml.scores", Value::array_of(std::vector{0, 0}));
  must_fail(vocabulary_from_gguf(metadata, "a", warnings), Code::bad_tokenizer);
  must_fail(vocabulary_from_gguf(scored_gguf({{"a", NAN}}), "a", warnings), Code::bad_tokenizer);
  const Metadata huge = scored_gguf({{std::string(2000, 'a'), 0}});
  must_fail(Tokenizer::create(must(vocabulary_from_gguf(huge, "a", warnings))),
            Code::limit_exceeded);
}

TEST(SentencePieceFile, FollowsTheSettingsBesideIt) {
  const ScratchFolder folder;
  folder.write("tokenizer.model", model_bytes());
  const auto decoded_pieces = [&](const std::string& settings, std::string_view text) {
    folder.write("tokenizer_config.json", settings);
    Findings warnings;
    const auto tokenizer = must(Tokenizer::create(
        must(vocabulary_from_hugging_face(*disk_folder(folder.path()), warnings))));
    EXPECT_EQ(evidence_of(warnings, "key"), "[]");
    std::string pieces;
    for (const TokenId id : encode(*tokenizer, text)) pieces += tokenizer->piece(id, true);
    return pieces;
  };
  EXPECT_EQ(decoded_pieces("{}", "a</s>b"), "<s> a</s> b");
  EXPECT_EQ(decoded_pieces(R"({"legacy":false,"add_bos_token":false})", "a</s>b"), " a</s>b");
  EXPECT_EQ(decoded_pieces(R"({"add_prefix_space":false,"add_eos_token":true})", "a"), "<s>a</s>");
  EXPECT_EQ(decoded_pieces(R"({"added_tokens_decoder":{"1":{"content":"<b>"}}})", "a"), "<b> a");
  EXPECT_EQ(decoded_pieces(R"({"eos_token":"<e>","add_eos_token":true,"added_tokens_decoder":
                               {"640":{"content":"<e>","rstrip":true}}})",
                           "a<e>\n\nb"),
            "<s> a<e> b<e>");
}

TEST(SentencePieceFile, RefusesSettingsThatChangeText) {
  // A message that comes again is merged into the earlier one.
  for (const auto& [key, more] :
       std::map<std::string, std::string>{{"model_type", "\x12\x02\x18\x01"},
                                          {"treat_whitespace_as_suffix", "\x12\x03\xC0\x01\x01"},
                                          {"precompiled_charsmap", "\x1A\x03\x12\x01x"},
                                          {"remove_extra_whitespaces", "\x1A\x02\x20\x01"}}) {
    const Finding finding =
        must_fail(read_sentence_piece_file(*memory_source("a", model_bytes() + more)),
                  Code::unsupported_feature);
    EXPECT_EQ(finding.evidence["key"].text(), key);
  }
}

TEST(SentencePieceFile, NoticesACutAtEachByte) {
  const std::string bytes = model_bytes();
  for (size_t size = 1; size < bytes.size(); ++size) {
    must_fail(read_sentence_piece_file(*memory_source("a", bytes.substr(0, size))),
              Code::bad_tokenizer);
  }
  must_fail(read_sentence_piece_file(*memory_source("a", "IQ== 0\nIg== 1\n")), Code::bad_tokenizer);
}

}  // namespace
}  // namespace plumb
