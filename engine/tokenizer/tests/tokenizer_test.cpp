#include <map>
#include <set>
#include <thread>

#include "base/random.h"
#include "conformance/test_support/scratch.h"
#include "tokenizer/byte_alphabet.h"
#include "tokenizer/merge_queue.h"
#include "tokenizer/pattern.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/tests/tokenizer_support.h"
#include "tokenizer/unicode.h"

namespace plumb {
namespace {

std::string decode(const Tokenizer& tokenizer, const Ids& ids) {
  return tokenizer.decode(ids, {.remove_bos = false});
}

// Each byte's id is its value, and `tokens` follow from 256.
Vocabulary bytes_and(const std::vector<std::string>& tokens, std::vector<std::string> merges = {}) {
  Vocabulary vocabulary{.merges = std::move(merges), .pre_tokenizer = "gpt-2"};
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary.tokens.push_back(spelled(std::string(1, static_cast<char>(byte))));
  }
  vocabulary.tokens.insert(vocabulary.tokens.end(), tokens.begin(), tokens.end());
  vocabulary.kinds.assign(vocabulary.tokens.size(), TokenKind::normal);
  return vocabulary;
}

Result<std::unique_ptr<Tokenizer>> cutting_by(const std::string& pattern) {
  Vocabulary vocabulary = bytes_and({});
  vocabulary.rules = TextRules{.steps = {{.pattern = pattern}}};
  return Tokenizer::create(vocabulary);
}

class Family : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Tokenizer, Family,
                         testing::Values("gpt2", "smollm", "llama3", "qwen2", "qwen35", "tekken",
                                         "falcon", "deepseek_v3", "tekken_num3", "tekken_json",
                                         "gpt_oss", "granite", "kimi"),
                         [](const auto& family) { return family.param; });

TEST_P(Family, GivesTheLibrarysIds) {
  expect_recorded_ids(*must(Tokenizer::create(fixture_vocabulary(GetParam()))), GetParam());
}

TEST_P(Family, GivesTheSameIdsThroughGguf) {
  const std::map<std::string, std::string> names = {{"gpt2", "gpt-2"},
                                                    {"llama3", "llama-bpe"},
                                                    {"deepseek_v3", "deepseek-v3"},
                                                    {"tekken_num3", "tekken-num3"},
                                                    {"tekken_json", "tekken"},
                                                    {"gpt_oss", "gpt-4o"},
                                                    {"granite", "dbrx"},
                                                    {"kimi", "kimi-k2"}};
  const Vocabulary original = fixture_vocabulary(GetParam());
  Findings warnings;
  const Vocabulary read = through_gguf(original, warnings);
  EXPECT_EQ(evidence_of(warnings, "feature"), "[]");
  EXPECT_EQ(read.pre_tokenizer, names.contains(GetParam()) ? names.at(GetParam()) : GetParam());
  EXPECT_EQ(read.tokens.size(), 1024U);
  EXPECT_EQ(read.stop_tokens, original.stop_tokens);
  expect_recorded_ids(*must(Tokenizer::create(read)), GetParam());
}

// Quadratic time would take these many minutes, and run into the test's time limit.
TEST(Tokenizer, EncodesLongRunsByEveryRowOfRules) {
  Vocabulary vocabulary = fixture_vocabulary("llama3");
  vocabulary.rules.reset();
  for (const NamedRules& row : named_rules()) {
    vocabulary.pre_tokenizer = row.names.front();
    const auto tokenizer = must(Tokenizer::create(vocabulary));
    for (const char* unit : {"a", "A", " ", "\n", " \t", "9", "!", "<|eot_", "铅"}) {
      const std::string text = repeated(unit, 1 << 18) + "1";
      EXPECT_TRUE(decode(*tokenizer, encode(*tokenizer, text, plain)) == text)
          << vocabulary.pre_tokenizer << unit;
    }
  }
}

TEST(Tokenizer, CutsTextAsEachFamilyDoes) {
  const std::pair<const char*, const char*> expected[] = {
      {"deepseek-llm", "aB|'|s| $|1|2|3|4|  |\n| éж|铅| x|\u0301"},
      {"deepseek-coder", "aB|'|s| $|1|2|3|4|  |\n| éж|铅| x|\u0301"},
      {"gpt-4o", "a|B's| $|123|4|  \n| éж铅| x\u0301"},
      {"qwen35", "aB|'s| $|1|2|3|4|  \n| éж铅| x\u0301"},
      {"stablelm2", "aB|'s| $|1|2|3|4|  \n| éж铅| x|\u0301"},
      {"dbrx", "aB|'s| $|123|4|  \n| éж铅| x|\u0301"},
      {"glm4", "aB|'s| $|123|4|  \n| éж铅| x|\u0301"},
      {"pixtral", "a|B|'s| $|1|2|3|4|  \n| éж铅| x\u0301"},
      {"mpt", "aB|'s| $|1234|  \n| éж铅| x|\u0301"},
      {"refact", "aB|'s| $|1|2|3|4|  \n| éж铅| x|\u0301"},
  };
  for (const auto& [name, pieces] : expected) {
    const std::string text = "aB's $1234  \n éж铅 x\u0301";
    Pattern::Search search(text.size());
    std::string found;
    must(must(PreTokenizer::create(must(find_rules(name))->rules.steps))
             .split(text, search, [&](std::string_view piece) {
               found.append(found.empty() ? "" : "|").append(piece);
               return Status();
             }));
    EXPECT_EQ(found, pieces) << name;
  }
}

TEST(Tokenizer, SomeFamiliesTakeAWholeWordThatNoMergeMakes) {
  Vocabulary vocabulary = bytes_and({"ab", "abc"}, {"a b"});
  for (const auto& [name, ids] : {std::pair{"glm4", Ids{257}},
                                  {"glm5", {257}},
                                  {"pixtral", {257}},
                                  {"chatglm-bpe", {256, 'c'}}}) {
    vocabulary.pre_tokenizer = name;
    EXPECT_EQ(encode(vocabulary, "abc"), ids) << name;
  }
}

TEST(Tokenizer, FollowsEveryRuleOfAddedTokens) {
  expect_recorded_ids(*must(Tokenizer::create(fixture_vocabulary("added_tokens"))), "added_tokens");
}

TEST(Tokenizer, FollowsEveryWayToSplit) {
  expect_recorded_ids(*must(Tokenizer::create(fixture_vocabulary("splits"))), "splits");
}

TEST(Tokenizer, ServesSeveralThreads) {
  const auto tokenizer = must(Tokenizer::create(fixture_vocabulary("splits")));
  const std::jthread other([&] { expect_recorded_ids(*tokenizer, "splits"); });
  expect_recorded_ids(*tokenizer, "splits");
}

TEST(Tokenizer, CutsByTheDefaultRules) {
  Vocabulary vocabulary = bytes_and({"34", "12", "Ġ!", "Ġa"}, {"3 4", "1 2", "Ġ !", "Ġ a"});
  EXPECT_EQ(encode(vocabulary, "1234 ! a"), (Ids{257, 256, 258, 259}));
  vocabulary.pre_tokenizer = "default";
  EXPECT_EQ(encode(vocabulary, "1234 ! a"), (Ids{257, '3', '4', ' ', '!', 259}));
}

TEST(Tokenizer, KeepsInvalidUtf8) {
  for (const char* name : {"gpt2", "tekken"}) {
    const auto tokenizer = must(Tokenizer::create(fixture_vocabulary(name)));
    for (uint64_t seed = 0; seed < 2000; ++seed) {
      std::string text;
      for (uint64_t i = 0; i < seed % 24; ++i) text += static_cast<char>(random_bits(seed, i));
      ASSERT_EQ(decode(*tokenizer, encode(*tokenizer, text, plain)), text) << seed;
    }
  }
  EXPECT_EQ(to_nfc("e\u0301\xFF\u0301\xED\xA0\x80\xE2\x82"),
            "\u00E9\xFF\u0301\xED\xA0\x80\xE2\x82");
}

TEST(Tokenizer, NormalizesALongRunOfMarks) {
  EXPECT_TRUE(to_nfc(repeated("\u0301\u0323", 4 << 20)) ==
              repeated("\u0323", 2 << 20) + repeated("\u0301", 2 << 20));
}

TEST(Tokenizer, WarnsOnceOfBytesWithNoToken) {
  const auto tokenizer = must(Tokenizer::create(fixture_vocabulary("smollm")));
  Findings warnings;
  const Ids ids = must(tokenizer->encode("x\4\4<|im_end|>\6y", {}, warnings));
  EXPECT_EQ(decode(*tokenizer, ids), "x<|im_end|>y");
  EXPECT_EQ(code_name(warnings.at(0).code), "unspellable-text");
  EXPECT_EQ(evidence_of(warnings, "byte_values"), "[[4,6]]");
  EXPECT_EQ(evidence_of(warnings, "count"), "[3]");
}

TEST(Tokenizer, SpellsEachKindOfToken) {
  Vocabulary vocabulary = bytes_and({"Ġa", "<c>", "Ġé", "[PAD]"});
  vocabulary.kinds[257] = TokenKind::control;
  vocabulary.kinds[258] = TokenKind::user_defined;
  vocabulary.kinds[259] = TokenKind::unused;
  const auto tokenizer = must(Tokenizer::create(vocabulary));
  EXPECT_EQ(decode(*tokenizer, {256, 257, 258, 259, 260, UINT32_MAX}), " a<c>Ġé");
  EXPECT_EQ(tokenizer->piece(257, false), "");
  EXPECT_EQ(encode(*tokenizer, "<c>Ġé", plain), (Ids{'<', 'c', '>', 258}));
}

TEST(Tokenizer, ShowsTheMarkersOfAReplysPartsUnlessTheyEndIt) {
  constexpr std::string_view reply = "<|channel|>a<|message|>b<|end|><|return|>";
  Vocabulary vocabulary = fixture_vocabulary("gpt_oss");
  const Ids ids = encode(vocabulary, reply);
  const auto shown = [&] {
    return must(Tokenizer::create(vocabulary))->decode(ids, {.show_control = false});
  };
  EXPECT_EQ(shown(), "<|channel|>a<|message|>b<|end|>");
  vocabulary.stop_tokens = {ids.at(4)};
  EXPECT_EQ(shown(), "<|channel|>a<|message|>b");
}

TEST(Tokenizer, MergesEarliestThenLeftmost) {
  EXPECT_EQ(encode(bytes_and({"aa"}, {"a a"}), "aaa"), (Ids{256, 'a'}));
  EXPECT_EQ(encode(bytes_and({"ab", "bc"}, {"b c", "a b"}), "abc"), (Ids{'a', 257}));
  EXPECT_EQ(encode(bytes_and({"ab", "bc"}, {"b c", "a b", "b c"}), "abc"), (Ids{256, 'c'}));
}

TEST(MergeQueue, GivesTheLeastEntryAtAnyLength) {
  constexpr uint32_t ranks = 100000;
  MergeQueue queue;
  for (const size_t symbols : {10, 1 << 20, 10, 1 << 20}) {
    queue.start(symbols, ranks);
    std::multiset<std::pair<uint32_t, uint32_t>> expected;
    for (uint64_t step = 0; step < 9000 || !expected.empty(); ++step) {
      const uint64_t bits = random_bits(symbols, step);
      if (step < 3000 || (step < 9000 && bits >> 63 != 0)) {
        const MergeQueue::Entry entry{static_cast<uint32_t>(bits % ranks),
                                      static_cast<uint32_t>(bits >> 32) % 10};
        queue.push(entry);
        expected.emplace(entry.rank, entry.position);
      } else {
        const MergeQueue::Entry entry = queue.pop().value();
        ASSERT_EQ(std::pair(entry.rank, entry.position), *expected.begin());
        expected.erase(expected.begin());
      }
    }
    EXPECT_FALSE(queue.pop());
  }
}

TEST(Tokenizer, RefusesBadMerges) {
  for (const char* merge : {"", " ", "ab", "a ", " a", "a c", "a b c", "zz a"}) {
    const Finding finding =
        must_fail(Tokenizer::create(bytes_and({"ab", ""}, {"a b", merge})), Code::bad_tokenizer);
    EXPECT_EQ(finding.evidence["merge_index"].count(), 1U) << merge;
  }
}

TEST(Tokenizer, RefusesAVocabularyThatContradictsItself) {
  std::vector<Vocabulary> broken(4, bytes_and({}));
  broken[0].kinds.pop_back();
  broken[1].add_bos = true;
  broken[2].eos = 256;
  broken[3] = {};
  for (const Vocabulary& one : broken) must_fail(Tokenizer::create(one), Code::bad_tokenizer);
}

TEST(Tokenizer, BoundsAddedTokensAndPieces) {
  Vocabulary vocabulary = bytes_and({std::string(1025, 'a')});
  Findings warnings;
  must_fail(must(Tokenizer::create(vocabulary))->encode(std::string(33 << 20, 'a'), {}, warnings),
            Code::limit_exceeded);
  vocabulary.kinds[256] = TokenKind::control;
  must_fail(Tokenizer::create(vocabulary), Code::limit_exceeded);
}

TEST(Pattern, RefusesWhatOnigurumaReadsOtherwise) {
  for (const char* pattern :
       {R"(\w)", R"(\h)", R"(\p{Han})", "[a[b]]", "[a&&b]", "a{1,3}+", "a{,3}", "a{2}?", "(?m:.)",
        "(?i)a", "(*ACCEPT)", R"(a\K)", R"(\C)"}) {
    must_fail(cutting_by(pattern), Code::unsupported_feature);
  }
}

TEST(Pattern, RefusesWhatIsMalformed) {
  for (const char* pattern : {"(", "[a", "*", "a\\", "[z-a]", "\xFF"}) {
    must_fail(cutting_by(pattern), Code::bad_tokenizer);
  }
  must_fail(cutting_by(std::string(20000, 'a')), Code::limit_exceeded);
}

TEST(Pattern, StopsExponentialAndQuadraticWork) {
  const std::string text(1 << 15, 'a');
  Findings warnings;
  for (const char* pattern : {"(?:a|aa)+b", "a*b", "(?=a*)a", "a*a*b|a"}) {
    must_fail(must(cutting_by(pattern))->encode(text, {}, warnings), Code::limit_exceeded);
  }
}

TEST(Pattern, OutgrowsTheJitStack) {
  const std::string text = repeated("ab", 100000);
  Pattern::Search search(text.size());
  EXPECT_EQ(must(must(Pattern::compile("(?:a|b)+", false)).find(text, 0, search)),
            (Range{0, text.size()}));
}

}  // namespace
}  // namespace plumb
