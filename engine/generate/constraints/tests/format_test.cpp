// Formats around schemas, control tokens, and the cache.
#include <fmt/core.h>

#include "generate/constraints/tests/byte_grammars.h"

namespace plumb {
namespace {

using Formats = ByteGrammars;

Json fixed_text(const char* text) {
  return Json::Object{{"type", "const_string"}, {"value", text}};
}

TEST_F(Formats, OnlyAControlTokenMatchesItsName) {
  const Json call = Json::Object{{"type", "tag"},
                                 {"begin", "\xFF<call>f"},
                                 {"content", must(schema_format(json_of(R"({"type":"null"})")))},
                                 {"end", "\xFF</call>"}};
  expect_only(must(compiler.compile(Json::Object{{"type", "triggered_tags"},
                                                 {"triggers", Json::Array{"\xFF<call>"}},
                                                 {"tags", Json::Array{call}},
                                                 {"excludes", Json::Array{"\xFF</call>"}}})),
              {"é <call>g", "a\xFF<call>fnull\xFF</call>b"},
              {"\xFF<call>g", "\xFF<call>fnull</call>", "a\xFF</call>", "\xFF<cal", "\xC3"});
  expect_only(must(compiler.compile(fixed_text("\xFF<call>\n"))), {"\xFF<call>\n"}, {"<call>\n"});
  const Json text = Json::Object{{"type", "any_text"}, {"excludes", Json::Array{"\xFF"}}};
  expect_only(
      must(compiler.compile(Json::Object{
          {"type", "sequence"}, {"elements", Json::Array{text, fixed_text("\xFF</call>")}}})),
      {"ÿ\xFF</call>"}, {"\xFF<call>\xFF</call>", "\xC3\xFF</call>"});
}

TEST_F(Formats, AMatcherGoesBack) {
  const auto matcher = of_schema(R"({"enum": [12, 34]})")->start();
  must(matcher->follow(std::vector<TokenId>{'1', '2', stop_after_bytes}));
  EXPECT_TRUE(must(matcher->has_ended()));
  must(matcher->follow(std::vector<TokenId>{'3'}));
  EXPECT_FALSE(must(matcher->has_ended()));
  EXPECT_FALSE(must(matcher->allows('2')));
  EXPECT_TRUE(must(matcher->allows('4')));
}

TEST_F(Formats, AGrammarIsKeptOnlyForItsClientAndNotForEver) {
  const auto first = must(compiler.compile(fixed_text("a"), "one"));
  EXPECT_EQ(must(compiler.compile(fixed_text("a"), "one")), first);
  for (int client = 0; client < 32; ++client)
    EXPECT_NE(must(compiler.compile(fixed_text("a"), std::to_string(client))), first);
  EXPECT_NE(must(compiler.compile(fixed_text("a"), "one")), first);
}

TEST_F(Formats, ABadOneIsAFinding) {
  must_fail(compiler.compile(json_of(R"({"type": "poem"})")), Code::bad_request);
  must_fail(compiler.compile(json_of(R"({"type": "json_schema", "json_schema": {"if": true}})")),
            Code::bad_request);
}

TEST_F(Formats, TooManyReadingsEndTheReply) {
  std::string root = "root ::= \"\"";
  std::string rules;
  for (int i = 0; i < 4100; ++i) {
    root += fmt::format(" | r{}", i);
    rules += fmt::format("\nr{0} ::= \"a\" r{0} | \"{0}\"", i);
  }
  const auto grammar =
      must(compiler.compile(Json::Object{{"type", "grammar"}, {"grammar", root + rules}}));
  must_fail(grammar->start()->follow(std::vector<TokenId>{'a'}), Code::limit_exceeded);
}

}  // namespace
}  // namespace plumb
