#include "chat/reasoning.h"

#include "base/json_text.h"
#include "chat/replies/reply_parser.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

TEST(Reasoning, IsSplitOffHoweverTheReplyArrives) {
  using enum ReplyStart;
  const struct {
    ReplyStart start;
    std::string_view text, reasoning, content;
  } cases[] = {
      {reasoning, "\na < b\n\nso </t\n</think>\n\nYes. \n", "a < b\n\nso </t", "Yes. \n"},
      {reasoning, "a</think>b</think>", "a", "b</think>"},
      {reasoning, "cut </thin", "cut </thin", ""},
      {either, "\n<think>\na\n</think>\n\nb", "a", "b"},
      {either, "<think>\n\n</think>\n\nb", "", "b"},
      {either, " b <think>a</think>", "", " b <think>a</think>"},
      {either, " <thi", "", " <thi"},
      {answer, "<think>a</think> b", "", "<think>a</think> b"},
      {either_in_brackets, "[THINK]a[0][/THINK]b", "a[0]", "b"},
      {either_in_channel, "<|channel>thought\na\n<channel|>b", "a", "b"},
      {reasoning_in_channel, "a<channel|>b", "a", "b"},
      {header,
       "<|channel|>analysis<|message|>a <|e<|end|><|start|>assistant<|channel|>final<|message|>b <",
       "a <|e", "b <"},
      {header_with_recipient,
       " to=self<|message|>a<|eom|><|start|>assistant to=user<|message|>to=self", "a", "to=self"},
      {header, "<|channel|>final<|message|>b<|end|>", "", "b"},
      {header, "<|channel|>analysis<|message|>a<|end|><|start|>assi", "a", ""},
      {header, " too plain", "", " too plain"},
  };
  for (const auto& each : cases) {
    for (size_t step = 1; step <= each.text.size(); ++step) {
      const ReplyMarkup markup{each.start};
      ReplyParser parser(markup);
      ParsedReply whole;
      for (size_t at = 0; at < each.text.size(); at += step) {
        const ParsedReply more =
            parser.add(each.text.substr(at, step), at + step >= each.text.size());
        whole.reasoning += more.reasoning;
        whole.content += more.content;
      }
      EXPECT_EQ(whole.reasoning, each.reasoning) << each.text << " by " << step;
      EXPECT_EQ(whole.content, each.content) << each.text << " by " << step;
    }
  }
}

TEST(Reasoning, IsOpenedOnlyByTheTemplate) {
  Vocabulary vocabulary = fixture_vocabulary("qwen35");
  const auto start = [&](const char* name, bool thinks, const char* source = "") {
    const ChatTemplate chat_template = must(resolve_chat_template(name, source));
    const RenderedChat chat =
        must(chat_template.render({.messages = Json::Array(1, chat_message("user", "<think>")),
                                   .variables = {{"enable_thinking", thinks}}}));
    return reply_start(chat_template, chat, *must(Tokenizer::create(vocabulary)));
  };
  EXPECT_EQ(start("qwen3.5", true), ReplyStart::reasoning);
  EXPECT_EQ(start("qwen3.5", false), ReplyStart::either);
  EXPECT_EQ(start("qwen3", true), ReplyStart::either);
  EXPECT_EQ(start("chatml", true), ReplyStart::answer);
  EXPECT_EQ(start("own", true, "{# </think> #}{{ messages[0].content }}"), ReplyStart::either);

  const auto close = std::ranges::find(vocabulary.tokens, think_close) - vocabulary.tokens.begin();
  vocabulary.kinds[close] = TokenKind::control;
  EXPECT_EQ(start("qwen3.5", true), ReplyStart::reasoning);
  vocabulary.stop_tokens.push_back(static_cast<TokenId>(close));
  EXPECT_EQ(start("qwen3.5", true), ReplyStart::answer);

  EXPECT_EQ(start("own", true, "[THINK]"), ReplyStart::either_in_brackets);
  vocabulary = fixture_vocabulary("spm_gemma4");
  EXPECT_EQ(start("gemma4", true), ReplyStart::either_in_channel);
  EXPECT_EQ(start("own", true, "<|channel>thought\n"), ReplyStart::reasoning_in_channel);
  vocabulary = fixture_vocabulary("gpt_oss");
  EXPECT_EQ(start("gpt-oss", true), ReplyStart::header);
}

TEST(Reasoning, IsKeptApartInTheHistoryOnceItHasEnded) {
  EXPECT_EQ(to_json_text(reply_message("a\n</think>\n\nb", ReplyStart::reasoning)),
            R"({"role":"assistant","content":"b","reasoning_content":"a"})");
  EXPECT_EQ(to_json_text(reply_message("a ", ReplyStart::reasoning)),
            R"({"role":"assistant","content":"a "})");
  EXPECT_EQ(to_json_text(reply_message("<|channel|>analysis<|message|>a", ReplyStart::header)),
            R"({"role":"assistant","content":"a"})");
}

}  // namespace
}  // namespace plumb
