// The text of a reply as it comes, and prompts with a media placeholder.
#include "chat/media_placeholder.h"
#include "generate/reply_text.h"
#include "load/synth.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

using Texts = std::vector<std::string>;

// Its first 256 tokens are the bytes.
std::unique_ptr<Tokenizer> byte_tokenizer(bool adds_eos = false) {
  Vocabulary vocabulary = synthetic_vocabulary(1024);
  vocabulary.add_eos = adds_eos;
  return must(Tokenizer::create(vocabulary));
}

// What each byte releases, and then the end, between bars; and a ! if a stop string came.
std::string released(std::string_view bytes, const Texts& stops) {
  const auto tokenizer = byte_tokenizer();
  ReplyText text(*tokenizer, false, stops);
  std::string parts;
  for (const unsigned char byte : bytes) parts += text.add(byte) + "|";
  parts += text.finish();
  return parts + (text.has_stopped() ? "!" : "");
}

TEST(ReplyText, HoldsBackOnlyWhatMayBeginAStop) {
  EXPECT_EQ(released("abc", {}), "a|b|c|");
  EXPECT_EQ(released("xENDy", {"END"}), "x|||||!");
  EXPECT_EQ(released("xENy", {"END"}), "x|||ENy|");
  EXPECT_EQ(released("xEN", {"END"}), "x|||EN");
  EXPECT_EQ(released("aaab", {"aab"}), "||a||!");
}

TEST(ReplyText, OfOverlappingStopsTheFirstToEndWins) {
  EXPECT_EQ(released("abcd", {"abcd", "bc"}), "||a||!");
  EXPECT_EQ(released("xabc", {"bc", "abc"}), "x||||!");
  EXPECT_EQ(released("abac", {"abc", "bad"}), "||a|bac|");
}

TEST(ReplyText, GivesWholeCharacters) {
  EXPECT_EQ(released("a€b", {}), "a|||€|b|");
  EXPECT_EQ(released("₭€b", {"€"}), "||₭|||||!");
  EXPECT_EQ(released("a\xE2\x82", {}), "a|||\uFFFD");
  EXPECT_EQ(released("\xFFz", {}), "\uFFFD|z|");
}

TEST(ReplyText, AStopMayLieInsideAToken) {
  const auto tokenizer = byte_tokenizer();
  const Ids token = encode(*tokenizer, "aab", plain);
  ASSERT_EQ(token.size(), 1U);
  ReplyText text(*tokenizer, false, {"ab"});
  EXPECT_EQ(text.add(1022), "");  // A control token.
  EXPECT_EQ(text.add(token[0]), "a");
  EXPECT_TRUE(text.has_stopped());
}

TEST(ReplyText, OnlyTheStartOfATextLosesItsSpace) {
  const auto tokenizer = must(Tokenizer::create(fixture_vocabulary("spm_llama2")));
  for (const bool starts_text : {true, false}) {
    ReplyText text(*tokenizer, starts_text);
    std::string all;
    for (const TokenId id : encode(*tokenizer, "the the", plain)) all += text.add(id);
    EXPECT_EQ(all, starts_text ? "the the" : " the the");
  }
}

Ids around(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options,
           uint64_t place) {
  MediaPlaceholder placeholder{"<@>"};
  Findings warnings;
  Ids ids = must(encode_around(placeholder, text, options, tokenizer, warnings));
  EXPECT_EQ(placeholder.place, place) << text;
  return ids;
}

TEST(MediaPlaceholder, NothingMergesAcrossItAndBosAndEosStayOutside) {
  const auto tokenizer = byte_tokenizer();
  EXPECT_EQ(around(*tokenizer, "a<@>b", {}, 2), (Ids{1022, 'a', 'b'}));
  EXPECT_EQ(around(*tokenizer, "<@>", {}, 1), Ids{1022});
  EXPECT_EQ(around(*tokenizer, "<@>b", plain, 0), Ids{'b'});
  EXPECT_EQ(around(*byte_tokenizer(true), "a<@>b", {}, 2), (Ids{1022, 'a', 'b', 1023}));
  EXPECT_EQ(around(*byte_tokenizer(true), "a<@>b", plain, 1), (Ids{'a', 'b'}));
}

TEST(MediaPlaceholder, PlainRangesHoldOnBothSides) {
  const auto tokenizer = byte_tokenizer();
  const std::string end = "<|end_of_text|>";
  const Ids spelled = encode(*tokenizer, end, plain);
  const TextRange middle[] = {{end.size(), 3 * end.size() + 3}};
  Ids expected = {1023};
  for (int side = 0; side < 2; ++side)
    expected.insert(expected.end(), spelled.begin(), spelled.end());
  expected.push_back(1023);
  EXPECT_EQ(
      around(*tokenizer, end + end + "<@>" + end + end, {false, true, middle}, 1 + spelled.size()),
      expected);
}

TEST(MediaPlaceholder, TheMarkerComesExactlyOnce) {
  MediaPlaceholder placeholder{"<@>"};
  Findings warnings;
  for (const char* text : {"none", "<@>two<@>"}) {
    must_fail(encode_around(placeholder, text, {}, *byte_tokenizer(), warnings), Code::bad_usage);
  }
  EXPECT_EQ(placeholder.marked("a"), "<@>a");
  EXPECT_EQ(placeholder.marked("a<@>"), "a<@>");
}

}  // namespace
}  // namespace plumb
