// Bytes from outside: read within bounds, parsed, and printed safely.

#include <cmath>

#include "base/json_text.h"
#include "base/limits.h"
#include "base/reader.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "conformance/test_support/expect.h"

namespace plumb {
namespace {

using namespace std::string_literals;
using TextPair = std::pair<std::string, std::string>;

const std::string replacement_mark = "\uFFFD";

Result<Json> json_file(std::string bytes) {
  return read_json(*memory_source("test.json", std::move(bytes)));
}

TEST(Json, PrintsWhatItParsed) {
  for (const char* text : {R"({"z":[1,-2,0.5,true,null],"a":{"":"x\n\u0000é"}})", "[]", "{}",
                           "[18446744073709551615,-9223372036854775808,9007199254740993]"}) {
    EXPECT_EQ(to_json_text(must(parse_json(text, "test"))), text);
  }
}

TEST(Json, TheWrongTypeReadsAsAbsent) {
  const Json json = must(parse_json(R"({"n":7,"n":-1,"big":9223372036854775808,"s":"1"})", ""));
  EXPECT_EQ(json["n"].integer(), -1);
  EXPECT_FALSE(json["n"].count() || json["n"].text() || json["n"].boolean());
  EXPECT_FALSE(json["big"].integer() || json["s"].number());
  EXPECT_EQ(json["big"].number(), 0x1p63);
  EXPECT_TRUE(json["s"]["absent"].is_null() && json.items().empty());
}

TEST(Json, EveryPrefixIsTruncated) {
  const std::string text = R"({"a": [12.5e1, true, null], "é\u00e9": "x"})";
  for (size_t size = 0; size < text.size(); ++size) {
    SCOPED_TRACE(size);
    must_fail(parse_json(text.substr(0, size), "test"), Code::truncated_file);
  }
}

TEST(Json, AFaultIsLocated) {
  const Json facts = must_fail(json_file("{\"a\": NaN,\n\"b\": ?}"), Code::bad_metadata).evidence;
  EXPECT_EQ(facts["line"].count(), 2U);
  EXPECT_EQ(facts["offset"].count(), 16U);
  EXPECT_EQ(facts["found"].text(), "?}");
  for (const char* text : {"[1,]", "{} {}", "[1e999]", "\"\xFF\"", R"(["\ud800"])", "[NaN]"}) {
    SCOPED_TRACE(text);
    must_fail(parse_json(text, "test"), Code::bad_metadata);
  }
}

TEST(Json, NestingIsBounded) {
  const auto nested = [](size_t depth) {
    return parse_json(std::string(depth, '[') + std::string(depth, ']'), "test");
  };
  must(nested(limits::json_depth));
  must_fail(nested(limits::json_depth + 1), Code::limit_exceeded);
  must_fail(nested(1 << 20), Code::limit_exceeded);
}

TEST(Json, FilesMayHaveAByteOrderMark) {
  for (const std::string& bytes : {"\xEF\xBB\xBF[7]"s, "\xFF\xFE[\0\x37\0]\0"s}) {
    EXPECT_EQ(to_json_text(must(json_file(bytes))), "[7]");
  }
}

TEST(Json, PythonsNonFiniteNumbersAreNeitherNumbersNorAbsent) {
  const Json json = must(json_file(R"(["\"NaN\\", NaN, Infinity, -Infinity, 1])"));
  EXPECT_EQ(to_json_text(json), R"(["\"NaN\\",{},{},{},1])");
}

TEST(Json, OutputIsAlwaysValid) {
  EXPECT_EQ(to_json_text(Json::Array{std::nan(""), HUGE_VAL, "a\xFF", Json::Object{{"\xC3", 1}}}),
            "[null,null,\"a\uFFFD\",{\"\uFFFD\":1}]");
}

TEST(Utf8, EveryCharacterSurvivesAndNoSurrogateDoes) {
  for (char32_t value = 0; value <= 0x10FFFF; ++value) {
    std::string text;
    append_utf8(text, value);
    const Utf8Character read = first_character(text);
    const bool exists = value < 0xD800 || value > 0xDFFF;
    ASSERT_TRUE(exists ? read.valid() && read.value == value && read.bytes == text.size()
                       : !read.valid())
        << uint32_t{value};
  }
}

TEST(Utf8, TextFilesAreDecodedByTheirMark) {
  const TextPair cases[] = {
      {"\xFF\xFE\xE9\0\x3D\xD8\0\xDE"s, "é\U0001F600"},
      {"\xFE\xFF\0\xE9\xD8\x3D\xDE\0"s, "é\U0001F600"},
      {"\xFF\xFE\0\0\0\xF6\x01\0"s, "\U0001F600"},
      {"\0\0\xFE\xFF\0\x01\xF6\0"s, "\U0001F600"},
      {"\xFF\xFE\x3D\xD8x\0y"s, "\uFFFDx\uFFFD"},
      {"\xFF\xFE\0\xDEx\0\x3D\xD8"s, "\uFFFDx\uFFFD"},
      {"\xFF\xFE\0\0\0\xD8\0\0\0\0\x11\0\xFF\xFF\xFF\xFF"s, "\uFFFD\uFFFD\uFFFD"},
      {"\xFE\xFF\xFE\xFF\x65\xE5"s, "\uFEFF日"},
      {"\xFF\xFE"s, ""},
      {"no mark \xFF\0"s, "no mark \xFF\0"s},
  };
  for (const auto& [bytes, text] : cases) EXPECT_EQ(decode_text_file(bytes), text);
}

TEST(Utf8, AFindingSaysWhereTheFirstBadByteIs) {
  Finding finding = failure(Code::bad_usage, "");
  EXPECT_FALSE(blame_encoding(finding, "é\n日本"));
  ASSERT_TRUE(blame_encoding(finding, "é\nZo\xEB \xFF"));
  EXPECT_EQ(finding.message, "the file is not UTF-8 text: its first bad byte is 0xeb, on line 2");
  EXPECT_EQ(Json(finding.evidence)["bad_byte_offset"].count(), 5U);
  EXPECT_EQ(finding.fix, "save the file as UTF-8");
  EXPECT_EQ(json_file("[1, 2\0\0\0"s).finding().message, "the text is not valid JSON");
}

TEST(Utf8Stream, NeverSplitsACharacter) {
  const std::string& bad = replacement_mark;
  const TextPair cases[] = {
      {"aé€\U0001F600z", "aé€\U0001F600z"}, {"\xE2\x82z", bad + "z"},
      {"z\xF0\x9F\x98", "z" + bad},         {"\xC0\x80", bad + bad},  // Overlong.
      {"\xE0\x9F\xBF", bad + bad + bad},                              // Overlong.
      {"\xED\xA0\x80", bad + bad + bad},                              // A surrogate.
  };
  Utf8Stream stream;
  for (const auto& [bytes, expected] : cases) {
    for (size_t step = 1; step <= bytes.size(); ++step) {
      std::string text;
      for (size_t at = 0; at < bytes.size(); at += step) {
        const std::string piece = stream.push(bytes.substr(at, step));
        EXPECT_EQ(printable(piece), piece);  // Which escapes any part of a character.
        text += piece;
      }
      EXPECT_EQ(text + stream.finish(), expected) << step;
    }
  }
  EXPECT_EQ(stream.push("a\xC3"), "a");
  EXPECT_EQ(stream.push("\xA9"), "é");
}

TEST(Strings, PrintableTextCannotSteerATerminal) {
  const TextPair cases[] = {
      {"plain é", "plain é"},
      {"\x1b[2J\a\x7f", R"(\x1b[2J\x07\x7f)"},
      {"a\nb\r\0"s, R"(a\nb\x0d\x00)"},
      {"\xC2\x9B", R"(\xc2\x9b)"},
      {std::string{'\xE2', '\x80', '\xAE'}, R"(\xe2\x80\xae)"},
      {"\xFF\xE2\x82", R"(\xff\xe2\x82)"},
  };
  for (const auto& [text, shown] : cases) EXPECT_EQ(printable(text), shown);
  EXPECT_EQ(printable_lines("a\tb\r\nc\rd\n"), "a\tb\r\nc\\x0dd\n");
}

TEST(Strings, AreCutBetweenCharacters) {
  EXPECT_EQ(shortened("abc", 3), "abc");
  EXPECT_EQ(shortened("a€bc", 2), "a€...");
  EXPECT_EQ(shortened("a€", 2), "a€");
  EXPECT_EQ(trimmed(" \ta b\r\n"), "a b");
  EXPECT_EQ(trimmed(" \n"), "");
}

TEST(Strings, CountsAreDigitsAlone) {
  EXPECT_EQ(parse_count("18446744073709551615"), UINT64_MAX);
  for (const char* text : {"", "-1", "+1", " 1", "1 ", "1.0", "0x1", "18446744073709551616"}) {
    EXPECT_FALSE(parse_count(text)) << text;
  }
}

TEST(Strings, ByteSizesAreBinary) {
  const std::pair<const char*, uint64_t> sizes[] = {
      {"0", 0},          {"12b", 12},          {"2 kB", 2048},    {"900M", 900 << 20},
      {"1.5G", 3 << 29}, {"6GiB", 6ULL << 30}, {"1t", 1ULL << 40}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(parse_byte_size(text), bytes) << text;
  for (const char* text : {"", "G", "-1G", "1X", "1GG", "1e3", "nan", "inf", "99999999T"}) {
    EXPECT_FALSE(parse_byte_size(text)) << text;
  }
  const std::pair<uint64_t, const char*> shown[] = {
      {1023, "1023 B"}, {1536, "1.5 KiB"}, {(1 << 20) - 1, "1.0 MiB"}, {UINT64_MAX, "16.0 EiB"}};
  for (const auto& [bytes, text] : shown) EXPECT_EQ(format_byte_size(bytes), text);
}

TEST(Finding, TextFromAFileCannotForgeALine) {
  const std::string hostile = "x\nfix: \x1b[2J";
  const Finding finding = warning(Code::bad_offset, hostile, {{"file", hostile}, {"n", 3}}, "mend");
  EXPECT_EQ(to_text(finding),
            "warning[bad-offset]: x\\nfix: \\x1b[2J\n  file = x\\nfix: \\x1b[2J\n  n = 3\n"
            "fix: mend\nmore: plumb explain bad-offset\n");
  EXPECT_LT(to_text(failure(Code::bad_offset, std::string(1 << 20, 'x'))).size(), 2000U);
}

TEST(Finding, EvidenceKeepsItsTypesInJson) {
  const Finding finding = note(Code::disk_full, "m", {{"text", "12"}, {"bytes", UINT64_MAX}});
  const Json json = to_json(finding);
  EXPECT_EQ(json["code"].text(), "disk-full");
  EXPECT_EQ(json["severity"].text(), "note");
  EXPECT_EQ(to_json_text(json["evidence"]), R"({"text":"12","bytes":18446744073709551615})");
  EXPECT_NE(json["fix"].text().value_or(""), "");
}

TEST(Reader, ChecksACountBeforeItIsUsed) {
  const SourcePtr source = memory_source("ten", "\x01\x02........");
  Reader in(*source, 8);
  EXPECT_EQ(must(in.number<uint16_t>("a field")), 0x0201);
  const Finding cut = must_fail(in.expect(3, 100, 4, "a list"), Code::truncated_file);
  EXPECT_EQ(cut.evidence["missing_bytes"].count(), 4U);
  must_fail(in.expect(1ULL << 61, UINT64_MAX, 8, "a product that wraps"), Code::truncated_file);
  must_fail(in.bytes(UINT64_MAX, UINT64_MAX, "a sum that wraps"), Code::truncated_file);
  must_fail(in.bytes(3, 2, "a long field"), Code::limit_exceeded);
  must_fail(in.bytes(7, 100, "a long header"), Code::limit_exceeded);
  EXPECT_EQ(must(in.bytes(6, 6, "the rest")), "......");

  std::byte two[2];
  must_fail(source->read_at(UINT64_MAX, two), Code::truncated_file);
  must_fail(read_all(*source, 9), Code::limit_exceeded);
}

TEST(Reader, ReadsAcrossItsWindow) {
  std::string bytes(1'200'000, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  const SourcePtr source = memory_source("long", bytes);
  Reader in(*source, bytes.size());
  std::string read;
  for (const uint64_t count : {0, 262'140, 4, 8, 262'137, 400'000, 0, 262'144, 13'567}) {
    read += must(in.bytes(count, count, "a piece"));
  }
  EXPECT_TRUE(read == bytes);
  must_fail(in.number<uint8_t>("one more"), Code::truncated_file);
}

}  // namespace
}  // namespace plumb
