// Whatever a grammar lets a model write is read back as calls that obey their schemas.
#include <fmt/core.h>

#include "base/json_text.h"
#include "base/random.h"
#include "server/choice_writer.h"
#include "server/tools/reply_format.h"
#include "tokenizer/byte_alphabet.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb::server {
namespace {

constexpr TokenId end_of_turn = 256;

// The bytes, and markers as control tokens or as ordinary ones.
std::shared_ptr<const Tokenizer> marker_tokenizer(TokenKind of_markers) {
  Vocabulary vocabulary{.pre_tokenizer = "gpt-2", .eos = end_of_turn, .stop_tokens = {end_of_turn}};
  for (int byte = 0; byte < 256; ++byte)
    vocabulary.tokens.push_back(spelled(std::string(1, static_cast<char>(byte))));
  vocabulary.kinds.resize(256, TokenKind::normal);
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"<end>",
                                                     "<think>",
                                                     "</think>",
                                                     "<tool_call>",
                                                     "</tool_call>",
                                                     "<arg_key>",
                                                     "</arg_key>",
                                                     "<arg_value>",
                                                     "</arg_value>",
                                                     "</parameter>",
                                                     "</atem:parameter>",
                                                     "<|channel|>",
                                                     "<|message|>",
                                                     "<|end|>",
                                                     "<|eom|>",
                                                     "<|start|>",
                                                     "<|\"|>",
                                                     "<|tool_call>",
                                                     "[TOOL_CALLS]",
                                                     "[ARGS]",
                                                     "｜DSML｜",
                                                     "</｜DSML｜parameter>",
                                                     "<｜tool▁calls▁begin｜>",
                                                     "<|tool_call_start|>"});
  vocabulary.kinds.resize(vocabulary.tokens.size(), of_markers);
  for (const char* name : {"</parameter>", "</atem:parameter>", "</｜DSML｜parameter>"}) {
    const auto id = std::ranges::find(vocabulary.tokens, name) - vocabulary.tokens.begin();
    vocabulary.kinds[id] = TokenKind::user_defined;
  }
  vocabulary.kinds[end_of_turn] = TokenKind::control;
  return must(Tokenizer::create(vocabulary));
}

// Long tokens and closing quotes are favoured, so that it ends.
ReplyChunk random_reply(const ApiRequest& request, const Tokenizer& tokenizer, uint64_t seed) {
  const auto matcher = request.job.grammar->start();
  std::vector<TokenId> ids;
  std::vector<NewToken> tokens;
  while (ids.size() < 2000 && (ids.empty() || ids.back() != end_of_turn)) {
    must(matcher->follow(ids));
    const std::span<const uint32_t> mask = must(matcher->mask());
    std::vector<TokenId> allowed;
    for (TokenId id = 0; id < tokenizer.vocabulary().tokens.size(); ++id) {
      if ((mask[id / 32] >> id % 32 & 1) != 0)
        allowed.insert(allowed.end(), id >= end_of_turn || id == '"' || id == '\n' ? 40 : 1, id);
    }
    ids.push_back(allowed.at(random_bits(seed, ids.size()) % allowed.size()));
    tokens.push_back({ids.back()});
  }
  return ChoiceWriter(request, 0, tokenizer).add(tokens, StopReason::steps);
}

void expect_valid(const ToolCall& call) {
  const Json arguments = must(parse_json(call.arguments, "arguments"));
  if (call.name == "ping") {
    EXPECT_EQ(arguments.members().size(), 0U);
    return;
  }
  EXPECT_TRUE(arguments["note"].text());
  EXPECT_EQ(arguments["code"].text().value_or("").size(), 3U);
  EXPECT_TRUE(arguments["unit"].text() == "1" || arguments["unit"].text() == "null");
  EXPECT_GE(arguments["n"].count(), 3U);
  EXPECT_TRUE(arguments["either"].text() || arguments["either"].count() >= 100U);
  EXPECT_TRUE(arguments["inner"]["flags"].items().at(0).boolean());
}

ReplyStart start_for(const ToolSyntax& syntax, uint64_t seed) {
  if (syntax.family == "harmony") return ReplyStart::header;
  if (syntax.family == "muse") return ReplyStart::header_with_recipient;
  return seed % 2 == 0 ? ReplyStart::either : ReplyStart::reasoning;
}

TEST(EnforcedCalls, AreReadBackInEverySyntax) {
  if (!GrammarCompiler::is_built()) GTEST_SKIP() << "built without XGrammar";
  const std::string tools = R"("tools": [
      {"type": "function", "function": {"name": "ping", "strict": true}},
      {"type": "function", "function": {"name": "save", "strict": true, "parameters": {
        "properties": {"note": {"type": "string"}, "code": {"type": "string", "pattern": "^\\d{3}$"},
          "unit": {"enum": ["1", "null"]}, "n": {"type": "integer", "minimum": 3, "maximum": 9},
          "either": {"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 100}]},
          "inner": {"$ref": "#/$defs/inner"}},
        "required": ["note", "code", "unit", "n", "either", "inner"],
        "$defs": {"inner": {"properties": {"flags": {"items": {"type": "boolean"}, "minItems": 1}},
                            "required": ["flags"]}}}}}])";
  uint64_t seed = 0;
  size_t calls = 0;
  for (const ToolSyntax& syntax : tool_syntaxes()) {
    for (const TokenKind kind : {TokenKind::control, TokenKind::user_defined}) {
      const auto tokenizer = marker_tokenizer(kind);
      const Vocabulary& vocabulary = tokenizer->vocabulary();
      TemplateTools abilities;
      abilities.has_syntax = true;
      abilities.syntax = &syntax;
      abilities.marks = ControlMarks(vocabulary, markup_of(syntax.family));
      const GrammarCompiler compiler(
          reply_pieces(*tokenizer, abilities.marks, vocabulary.tokens.size()), {end_of_turn});
      for (const bool is_forced : {true, false}) {
        const Json body = must(parse_json(
            fmt::format(R"({{{}, "tool_choice": "{}"}})", tools, is_forced ? "required" : "auto"),
            ""));
        RequestFields fields(body);
        ApiRequest request{Route::chat};
        const ToolRequest asked = must(read_tool_fields(fields, abilities, request.warnings));
        request.markup = {start_for(syntax, ++seed / 2), abilities.marks, asked.offered};
        request.markup.offered.is_parallel = kind == TokenKind::control;
        request.job.stop_tokens = vocabulary.stop_tokens;
        request.job.grammar = must(compiler.compile(must(reply_format(asked, {}, request.markup))));
        for (uint64_t i = 0; i < 3; ++i) {
          const ReplyChunk reply = random_reply(request, *tokenizer, 10 * seed + i);
          SCOPED_TRACE(fmt::format("{}, seed {}: {}", syntax.call, 10 * seed + i, reply.text));
          if (reply.finish_reason == "length") continue;
          EXPECT_TRUE(!is_forced || (!reply.calls.empty() && reply.text.empty()));
          EXPECT_TRUE(reply.warnings.empty());
          for (const ToolCall& call : reply.calls) {
            SCOPED_TRACE(call.arguments);
            expect_valid(call);
            calls += 1;
          }
        }
      }
    }
    EXPECT_NE(std::exchange(calls, 0), 0U) << syntax.call;
  }
}

}  // namespace
}  // namespace plumb::server
