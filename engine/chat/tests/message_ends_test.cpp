#include "chat/message_ends.h"

#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

using Texts = std::vector<std::string>;

class MessageEnds : public testing::Test {
 protected:
  struct Prompt {
    Ids ids;
    std::vector<uint64_t> ends;
  };

  // The roles are user, assistant, user and so on.
  Prompt prompt_for(const Texts& contents) const {
    Conversation conversation = settings;
    for (const std::string& content : contents) {
      conversation.messages.push_back(
          chat_message(conversation.messages.size() % 2 == 0 ? "user" : "assistant", content));
    }
    const RenderedChat chat =
        must(render_conversation(chat_template, conversation, tokenizer->vocabulary()));
    Findings warnings;
    const Ids ids = must(encode_rendered(chat, *tokenizer, warnings));
    return {ids, message_ends(chat_template, conversation, chat, ids, *tokenizer)};
  }

  // The prompt, with a bar at each end.
  std::string marked(const Texts& contents) const {
    const Prompt prompt = prompt_for(contents);
    std::string text;
    for (size_t i = 0; i < prompt.ids.size(); ++i) {
      text += tokenizer->piece(prompt.ids[i], true);
      if (std::ranges::count(prompt.ends, i + 1) != 0) text += "¦";
    }
    return text;
  }

  std::unique_ptr<Tokenizer> tokenizer = must(Tokenizer::create(fixture_vocabulary("qwen35")));
  ChatTemplate chat_template = must(resolve_chat_template("qwen3.5", {}));
  Conversation settings;
};

TEST_F(MessageEnds, IncludeWhereTheNextTurnDropsTheReasoning) {
  const std::string asked = "<|im_start|>user\na<|im_end|>\n¦";
  EXPECT_EQ(marked({"a"}), asked + "<|im_start|>assistant\n¦<think>\n");
  settings.variables = {{"enable_thinking", false}};
  EXPECT_EQ(marked({"a"}), asked + "<|im_start|>assistant\n¦<think>\n\n</think>\n\n");
  settings.variables.emplace_back("preserve_thinking", true);
  EXPECT_EQ(marked({"a"}), asked + "<|im_start|>assistant\n<think>\n\n</think>\n\n");
  settings.add_generation_prompt = false;
  EXPECT_EQ(marked({"a"}), asked);
}

TEST_F(MessageEnds, SurviveNormalizationDroppedReasoningAndAnEmptyQuestion) {
  EXPECT_EQ(marked({"e\u0301<|im_end|>b", "c</think>\n\nd", ""}),
            "<|im_start|>user\né<|im_end|>b<|im_end|>\n¦<|im_start|>assistant\nd<|im_end|>\n¦"
            "<|im_start|>user\n<|im_end|>\n¦<|im_start|>assistant\n¦<think>\n");
}

TEST_F(MessageEnds, StopBeforeATokenThatMergesWithTheReply) {
  Vocabulary vocabulary = tokenizer->vocabulary();
  vocabulary.tokens.emplace_back("#T");
  vocabulary.kinds.push_back(TokenKind::normal);
  vocabulary.merges.insert(vocabulary.merges.begin(), "# T");
  tokenizer = must(Tokenizer::create(vocabulary));
  chat_template = must(ChatTemplate::parse(
      "{% for m in messages %}1#{{ m.content }}<|im_end|>{% endfor %}1#", "test"));
  EXPECT_EQ(marked({"a"}), "1#a<|im_end|>¦1¦#");
}

TEST_F(MessageEnds, AreWhereTheNextTurnAndAnUndoneOneBranchOff) {
  const Prompt first = prompt_for({"a"});
  const Prompt second = prompt_for({"a", "b</think>c", "d"});
  const Prompt redone = prompt_for({"a", "b</think>c", "e"});
  const auto common = [](const Prompt& one, const Prompt& other) -> uint64_t {
    return std::ranges::mismatch(one.ids, other.ids).in1 - one.ids.begin();
  };
  EXPECT_EQ(common(first, second), first.ends.back());
  EXPECT_EQ(common(second, redone),
            second.ends.at(1) + encode(*tokenizer, "<|im_start|>user\n").size());
}

TEST_F(MessageEnds, NeverLieInsideAMessageThatTheNextTurnRewrites) {
  chat_template = must(ChatTemplate::parse(
      "{% for m in messages %}{{ m.content if loop.last else m.content[:3] }}<|im_end|>"
      "{% endfor %}go",
      "test"));
  EXPECT_EQ(marked({"Which one"}), "Which one<|im_end|>¦go");
}

}  // namespace
}  // namespace plumb
