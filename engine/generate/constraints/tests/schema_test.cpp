// What the grammar of a schema takes, and which schemas are refused.
#include <fmt/core.h>

#include <fstream>
#include <sstream>

#include "base/random.h"
#include "generate/constraints/tests/byte_grammars.h"

namespace plumb {
namespace {

using Schemas = ByteGrammars;

TEST_F(Schemas, ObjectsHaveTheirPropertiesInOrder) {
  expect_only(
      of_schema(R"({"properties": {"a": {"type": "null"}, "b": {"type": "boolean"},
                            "c": {"const": null}, "d": false}, "required": ["b"]})"),
      {R"({"b":true})", R"({"a": null, "b": false,"c":null})", "{\n  \"b\": true\n}"},
      {"{}", R"({"a":null})", R"({"b":true,})", R"({"b":true,"b":true})", R"({"b":true,"c":1})",
       R"({"b":true,"d":1})", R"({"b":true} )", "{\n" + std::string(33, ' ') + R"("b":true})"});
  expect_only(of_schema(R"({"type": "object"})"), {"{}", R"({"ab":[1,{"":"x"}],"c":-1.5e-3})"},
              {"[]", "1", "{a:1}", R"({"a":01})"});
}

TEST_F(Schemas, StringsAreWellFormed) {
  const Texts malformed = {"\"\t\"",           "\"\x01\"",         "\"\xFF<call>\"", "\"\xFF\"",
                           "\"\xC0\x80\"",     "\"\xE0\x80\x80\"", "\"\xC3\"",       R"("\ud800")",
                           "\"\xED\xA0\x80\"", R"("\x")"};
  expect_only(of_schema(R"({"type": "string"})"), {R"("")", R"("é😀\n\"\u00e9\ud83d\ude00")"},
              malformed);
  expect_only(of_schema(R"({"type": "string", "maxLength": 9})"), {R"("é😀")"}, malformed);
  expect_only(of_schema(R"({"type": "string", "pattern": "^.*$"})"), {R"("é\"\\")"}, malformed);
  expect_only(of_schema(R"({"minLength": 2, "maxLength": 3})"), {R"("é😀")", R"("abc")"},
              {R"("😀")", R"("abab")"});
  expect_only(of_schema(R"({"minLength": 2})"), {R"("ab")", R"("ab\n")"}, {R"("a")", R"("\n")"});
}

TEST_F(Schemas, PatternsFormatsAndLengthsAllHold) {
  expect_only(of_schema(R"({"pattern": "^(?!ab)[a-c]+$", "minLength": 2, "maxLength": 3})"),
              {R"("ba")", R"("acb")"}, {R"("a")", R"("abc")", R"("cccc")", R"("ad")"});
  expect_only(of_schema(R"({"pattern": "^a|b$"})"), {R"("ax")", R"("xb")"}, {R"("xa")", R"("bx")"});
  expect_only(of_schema(R"({"pattern": "^\\W$"})"), {R"("-")"}, {R"("é")", R"("a")"});
  expect_only(of_schema(R"({"format": "date", "pattern": "^2"})"),
              {R"("2024-02-29")", R"("2000-02-29")", R"("2023-12-31")"},
              {R"("2023-02-29")", R"("2100-02-29")", R"("2023-04-31")", R"("1999-01-01")"});
  expect_only(of_schema(R"({"type": "string", "format": "password"})"), {R"("any")"}, {"1"});
}

TEST_F(Schemas, NumbersAreExactlyThoseInRange) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const int scale = seed % 2 == 0 ? 1 : 100;
    const int least = static_cast<int>(random_bits(seed, 0) % 2400) - 1200;
    const int most = least + 2 + static_cast<int>(random_bits(seed, 1) % (seed < 6 ? 30 : 1500));
    const auto text = [&](int value) { return fmt::format("{}", 1.0 * value / scale); };
    const auto grammar =
        of_schema(fmt::format(R"({{"type":"{}","exclusiveMinimum":{},"maximum":{}}})",
                              scale == 1 ? "integer" : "number", text(least), text(most)));
    for (const int centre : {least, most, 0, (least + most) / 2, 100, -1000}) {
      for (const int value : {centre - 10, centre - 1, centre, centre + 1, centre + 10})
        EXPECT_EQ(takes(*grammar, text(value)), value > least && value <= most)
            << seed << " " << value;
    }
  }
  expect_only(of_schema(R"({"type": "number", "exclusiveMinimum": 0})"),
              {"0.000000001", "999999999999999999.5"}, {"0", "0.0", "-0", "1e-999", "1.", "01"});
  expect_only(of_schema(R"({"type": "integer", "minimum": 0.5, "multipleOf": 7})"), {"7", "1001"},
              {"0", "-7", "1002"});
  expect_only(of_schema(R"({"type": "integer", "multipleOf": 997})"), {"-997", "999991"},
              {"998", "9970000"});
  expect_only(of_schema(R"({"minimum": -16, "maximum": 29, "multipleOf": 15})"), {"-15", "0", "15"},
              {"30", "-30", "1"});
}

TEST_F(Schemas, ArraysAndTuplesHaveTheirCounts) {
  expect_only(of_schema(R"({"items": {"enum": [1]}, "minItems": 2, "maxItems": 3})"),
              {"[1,1]", "[1, 1, 1]"}, {"[]", "[1]", "[1,1,1,1]", "[1,2]"});
  for (const char* schema :
       {R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": false})",
        R"({"items": [{"const": 1}, {"const": 2}], "additionalItems": false})"})
    expect_only(of_schema(schema), {"[]", "[1]", "[1,2]"}, {"[2]", "[1,2,2]"});
}

TEST_F(Schemas, SiblingsOfReferencesAndUnionsHold) {
  expect_only(of_schema(R"({"$defs": {"a/b": {"type": "integer", "minimum": 3}}, "maximum": 5,
      "allOf": [{"$ref": "#/$defs/a~1b"}, {"anyOf": [{"enum": [2, 3, "x"]}, {"minimum": 5}]}]})"),
              {"3", "5"}, {"2", "4", "6", R"("x")"});
  expect_only(of_schema(R"({"type": "array", "items": {"$ref": "#"}, "maxItems": 1})"),
              {"[]", "[[[]]]"}, {"[[[],[]]]", "[1]"});
}

TEST_F(Schemas, EachStyleSpellsArgumentsItsOwnWay) {
  const std::string schema = R"({"properties": {"s": {"type": "string"}, "k": {"enum": ["x", 2]},
      "l": {"items": {"type": "string"}}}, "required": ["s", "k"]})";
  const std::string first = "<parameter=s>\n<b>\"</b>\n</parameter>\n";
  expect_only(
      of_schema(schema, "qwen-xml"),
      {first + "<parameter=k>\nx\n</parameter>",
       first + "<parameter=k>\n2\n</parameter>\n<parameter=l>\n[\"<\"]\n</parameter>\n"},
      {first, first + "<parameter=k>\n x\n</parameter>",
       first + "<parameter=k>\n2\n</parameter><parameter=l>\n[\"</parameter>\"]\n</parameter>",
       "<parameter=s>\n</parameter>\n</parameter><parameter=k>\nx\n</parameter>",
       "<parameter=s>\n\xFF<call>\n</parameter><parameter=k>\nx\n</parameter>"});
  const auto glm = [](const std::string& key, const std::string& value) {
    return "\xFF<arg_key>" + key + "\xFF</arg_key>\xFF<arg_value>" + value + "\xFF</arg_value>";
  };
  expect_only(of_schema(schema, "glm"), {glm("s", "a\nb") + glm("k", "2")},
              {glm("s", "a") + glm("k", "3"), glm("s", "a") + "<arg_key>k"});
  const auto deepseek = [](const char* key, const char* is_string, const char* value) {
    return fmt::format("<{0}parameter name=\"{1}\" string=\"{2}\">{3}</{0}parameter>\n",
                       "\xFF｜DSML｜", key, is_string, value);
  };
  expect_only(of_schema(schema, "dsml"),
              {deepseek("s", "true", "</b>") + deepseek("k", "false", "2")},
              {deepseek("s", "true", "a") + deepseek("k", "true", "2")});
  const auto quoted = [](const std::string& text) { return "\xFF<|\"|>" + text + "\xFF<|\"|>"; };
  expect_only(of_schema(schema, "gemma"),
              {"k:" + quoted("x") + ",l:[" + quoted("") + "],s:" + quoted("\"")},
              {"k:2,s:\"a\"", "k:2,s:" + quoted("<|\"|>")});
  expect_only(of_schema(R"({"type": "object"})", "glm"), {glm("file-path", "a")}, {glm("", "a")});
  expect_only(of_schema(schema, "lfm2"), {R"(s="\n", k=2,l=["a"])"}, {R"(s=a, k=2)", "k=2"});
}

TEST_F(Schemas, WhatCannotBeEnforcedIsNamed) {
  const std::pair<const char*, const char*> table[] = {
      {"not", R"({"not": {"type": "null"}})"},
      {"if", R"({"if": true})"},
      {"contains", R"({"contains": true})"},
      {"uniqueItems", R"({"uniqueItems": true})"},
      {"dependentRequired", R"({"dependentRequired": {}})"},
      {"multipleOf", R"({"multipleOf": 0.1})"},
      {"multipleOf", R"({"multipleOf": 3, "minimum": 100})"},
      {"minProperties", R"({"minProperties": 2})"},
      {"patternProperties", R"({"patternProperties": {"a": true}, "required": ["a"]})"},
      {"oneOf", R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})"},
      {"oneOf", R"({"oneOf": [{"required": ["a"]}, {"type": "object"}]})"},
      {"pattern", R"x({"pattern": "(a)\\1"})x"},
      {"pattern", R"({"pattern": "a.{40}$"})"},
      {"pattern", R"({"pattern": "^a$", "minLength": 2})"},
      {"pattern", R"({"pattern": "a", "enum": ["b"]})"},
      {"format", R"({"format": "regex"})"},
      {"format", R"({"format": "date", "const": "today"})"},
      {"type", R"({"type": "int"})"},
      {"enum", R"({"enum": [1], "type": "string"})"},
      {"minimum", R"({"minimum": 2, "maximum": 1})"},
      {"minItems", R"({"minItems": 1000000})"},
      {"$ref", R"({"$ref": "other.json"})"},
      {"$ref", R"({"$ref": "#/$defs/none"})"},
      {"$ref", R"({"$ref": "#/properties/p"})"}};
  for (const auto& [keyword, inner] : table) {
    SCOPED_TRACE(inner);
    const Finding finding = must_fail(
        schema_format(
            json_of(fmt::format(R"({{"properties":{{"p":{}}},"required":["p"]}})", inner))),
        Code::bad_request);
    EXPECT_EQ(finding.evidence["keyword"].text(), keyword);
    EXPECT_EQ(finding.evidence["path"].text(), "#/properties/p");
    EXPECT_NE(finding.message.find(keyword), std::string::npos);
  }
  const Json endless = json_of(R"({"properties": {"p": {"$ref": "#"}}, "required": ["p"]})");
  EXPECT_EQ(must_fail(schema_format(endless), Code::bad_request).evidence["keyword"].text(),
            "$ref");
}

TEST_F(Schemas, OnesThatExplodeAreRefused) {
  Json::Array unions;
  Json::Object chain;
  for (int i = 0; i < 200; ++i) {
    unions.push_back(json_of(R"({"anyOf": [{"minLength": 1}, {"maxLength": 5}]})"));
    chain.emplace_back(std::to_string(i),
                       json_of(fmt::format(R"({{"items": {{"$ref": "#/$defs/{}"}}}})", i + 1)));
  }
  chain.emplace_back("200", true);
  must_fail(schema_format(Json::Object{{"allOf", unions}}), Code::bad_request);
  must_fail(schema_format(Json::Object{{"$defs", chain}, {"$ref", "#/$defs/0"}}),
            Code::bad_request);
}

// ci/schemas has an independent validator judge replies to these.
TEST_F(Schemas, TheUsualOnesCompile) {
  std::stringstream file;
  file << std::ifstream(PLUMB_FIXTURES "/schemas.json").rdbuf();
  const Json all = json_of(file.str());
  EXPECT_EQ(all.members().size(), 50U);
  for (const auto& [name, schema] : all.members())
    EXPECT_FALSE(takes(*of_schema(to_json_text(schema)), "")) << name;
}

}  // namespace
}  // namespace plumb
