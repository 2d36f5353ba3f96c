// `plumb chat`, from a pipe and from a terminal, and --draft outside the server.
#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "conformance/scenarios/serving/serving_fixture.h"
#include "load/convert.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

constexpr const char* chat_line = "chat small.gguf --chat-template marks.jinja --threads 1 ";

class Chatting : public ServingTest {
 protected:
  Ending piped(const std::string& input, const std::string& flags = "--json") {
    launch.input = input;
    return plumb(words(std::string(chat_line) + "--steps 12 --temperature 0.9 --seed 7 " + flags));
  }
  std::string messages_after(const std::string& input, const std::string& flags = "") {
    return text_of(piped(input, "--json " + flags).success()["messages"]);
  }
};

TEST_F(Chatting, APipeGetsOnlyTheReplies) {
  const Ending ending = piped("\xEF\xBB\xBFHello\r\n\n/exit\nunread\n", "");
  EXPECT_EQ(ending.status, 0);
  EXPECT_EQ(ending.out, run_text("--chat-template marks.jinja") + "\n");
  EXPECT_EQ(ending.err, "");
}

TEST_F(Chatting, LlamaCppsFlagForAConversationIsTakenHereButNotByRun) {
  EXPECT_EQ(piped("Hello\n", "-cnv").out, run_text("--chat-template marks.jinja") + "\n");
  plumb_json("run small.gguf Hello -cnv").failure("bad-usage", 2);
}

TEST_F(Chatting, ALaterTurnReusesTheCacheAndIsAsIfRunAnew) {
  const Json chat = piped("Hello\nand\\\nmore", "--json --system Brief").success();
  Json::Array messages = chat["messages"].items();
  ASSERT_EQ(messages.size(), 5U);
  EXPECT_EQ(text_of(messages[0]), R"({"role":"system","content":"Brief"})");
  EXPECT_EQ(text_of(messages[3]["content"]), "and\nmore");
  const Json::Array& turns = chat["turns"].items();
  EXPECT_EQ(turns.at(0)["reused_tokens"].count(), 0U);
  EXPECT_GE(turns.at(1)["reused_tokens"].count(), turns[0]["prompt_tokens"].count());

  messages.pop_back();
  folder.write("so_far.json", text_of(messages));
  const Json anew = plumb_json(
                        "run small.gguf --chat-template marks.jinja --messages so_far.json "
                        "--steps 12 --temperature 0.9 --seed 7")
                        .success();
  EXPECT_EQ(text_of(turns[1]["text"]), text_of(anew["text"]));
}

TEST_F(Chatting, UndoAndClearLeaveNoTraceButTheSystemMessage) {
  const std::string system = "--system Brief";
  EXPECT_EQ(messages_after("a\nb\n/undo\nc\n", system), messages_after("a\nc\n", system));
  EXPECT_EQ(messages_after("/undo\na\nb\n/clear\n/undo\nc\n", system),
            messages_after("c\n", system));
  EXPECT_NE(messages_after("c\n", system), messages_after("c\n"));
}

TEST_F(Chatting, AFullContextCutsTheReplyAndEndsAScript) {
  const Json cut = piped("Hello\n", "--json --ctx 20").success();
  EXPECT_EQ(text_of(cut["turns"].items().at(0)["stop"]), "context-full");
  EXPECT_EQ(text_of(finding_with(cut, "context-overflow")["severity"]), "warning");
  const Json refusal = piped("Hello\nHello\n", "--json --ctx 20").failure("context-overflow");
  EXPECT_TRUE(contains(text_of(refusal["fix"]), "/clear"));
}

// A chat whose standard input is a terminal that also controls it.
class TerminalChat {
 public:
  TerminalChat(Launch launch, const std::string& flags) {
    char name[64] = {};
    if (::unlockpt(keyboard_) != 0 || ::ptsname_r(keyboard_, name, sizeof(name)) != 0) {
      throw std::runtime_error("cannot open a pseudo-terminal");
    }
    launch.launcher = {find_in_path("setsid").value(), "sh", "-c",
                       fmt::format(R"(exec "$0" "$@" < {})", name)};
    program.emplace(words(chat_line + flags), launch);
    await_prompt();
  }
  TerminalChat(const TerminalChat&) = delete;
  TerminalChat& operator=(const TerminalChat&) = delete;
  ~TerminalChat() { ::close(keyboard_); }

  void type(std::string_view keys) const {
    ASSERT_EQ(::write(keyboard_, keys.data(), keys.size()), std::ssize(keys));
  }

  // What was printed since the last prompt.
  Ending enter(std::string_view keys) {
    type(keys);
    return await_prompt();
  }

  void await_reply(size_t bytes) {
    program->wait_until(
        [&](const Ending& all) { return all.out.size() >= seen_.out.size() + bytes; });
  }

  std::optional<Program> program;

 private:
  Ending await_prompt() {
    Ending fresh;
    program->wait_until([&](const Ending& all) {
      fresh = {.out = all.out.substr(seen_.out.size()), .err = all.err.substr(seen_.err.size())};
      // The two streams are read apart, so a stopped reply may not be all there yet.
      return fresh.err.ends_with("\n> ") && (fresh.out.empty() || fresh.out.ends_with('\n'));
    });
    seen_.out += fresh.out;
    seen_.err += fresh.err;
    return fresh;
  }

  int keyboard_ = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  Ending seen_;
};

// Its stop token, the last, is never the best.
void write_tireless_model(const std::string& path) {
  Model model = synthetic_model(*find_named_shape("tiny"), 1);
  tamper(model, {.role = Role::output}, [&](std::vector<float>& values) {
    std::ranges::fill(std::span(values).last(model.config.d_model), 0);
  });
  const Vocabulary vocabulary = synthetic_vocabulary(model.config.vocabulary);
  Findings warnings;
  must(convert_to_gguf(model, must(describe_for_gguf(model, &vocabulary, warnings)),
                       {.type = &tensor_type(TypeId::q4_0), .path = path}, ignore_progress,
                       warnings));
}

TEST_F(Chatting, CtrlCStopsAReplyAndAtThePromptLeaves) {
  write_tireless_model(folder.path("small.gguf"));
  for (const char* nodes : {"", "--nodes 2 --split rows"}) {
    SCOPED_TRACE(nodes);
    TerminalChat chat(launch, std::string(long_context) + nodes);
    const auto stopped_reply = [&] {
      chat.type("Hello\n");
      chat.await_reply(20);
      const Ending shown = chat.enter("\x03");
      EXPECT_TRUE(contains(shown.err, "(stopped)")) << shown.err;
      return shown.out.substr(0, 20);
    };
    const std::string first = stopped_reply();
    stopped_reply();
    chat.enter("/clear\n");
    EXPECT_EQ(stopped_reply(), first);
    const std::vector<pid_t> children = chat.program->children();
    chat.type("\x03");
    EXPECT_EQ(chat.program->finish().signal, SIGINT);
    for (const pid_t child : children) await_end(child);
  }
}

// By the terminal's own rules, a line that is pasted during a reply would be cut at 4095 bytes.
TEST_F(Chatting, TheTerminalIsTakenForTheWholeChatAndGivenBack) {
  write_tireless_model(folder.path("small.gguf"));
  const int keyboard = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  char name[64] = {};
  ASSERT_TRUE(::unlockpt(keyboard) == 0 && ::ptsname_r(keyboard, name, sizeof(name)) == 0);
  const auto edits_lines_itself = [&] {
    termios modes{};
    return ::tcgetattr(keyboard, &modes) == 0 && (modes.c_lflag & ICANON) != 0;
  };
  launch.launcher = {find_in_path("setsid").value(), "sh", "-c",
                     fmt::format(R"(exec "$0" "$@" < {0} 2> {0})", name)};
  Program chat(words(std::string(chat_line) + long_context), launch);
  ASSERT_EQ(::write(keyboard, "Hello\n", 6), 6);
  chat.wait_until([](const Ending& all) { return !all.out.empty(); });
  EXPECT_FALSE(edits_lines_itself());
  chat.send(SIGTERM);
  EXPECT_EQ(chat.finish().signal, SIGTERM);
  EXPECT_TRUE(edits_lines_itself());
  ::close(keyboard);
}

TEST_F(Chatting, APersonMayGoOnAfterAMessageThatDoesNotFit) {
  TerminalChat chat(launch, "--ctx 40 --steps 12 --temperature 0.9 --seed 7");
  EXPECT_TRUE(contains(chat.enter(std::string(50, '7') + "\n").err, "this message does not fit"));
  chat.type("Hello\n");
  chat.await_reply(12);
  chat.enter("");
  chat.type("\x04");
  EXPECT_EQ(chat.program->finish().status, 0);
}

using Drafting = Chatting;

TEST_F(Drafting, RunSaysTheSameAndHowOftenTheDraftWasRight) {
  make_model("other.gguf", 1, 2);
  const std::string plain = text_of(plumb_json(sampled_run).success()["text"]);
  for (const std::string nodes : {"", " --nodes 2 --split rows", " --nodes 2 --split layers"}) {
    const Json same = on_nodes(sampled_run, "--threads 1 --draft small.gguf" + nodes).success();
    const Json other = on_nodes(sampled_run, "--threads 1 --draft other.gguf" + nodes).success();
    EXPECT_EQ(text_of(same["text"]), plain) << nodes;
    EXPECT_EQ(text_of(other["text"]), plain) << nodes;
    EXPECT_EQ(same["draft"]["acceptance_rate"].number(), 1);
    EXPECT_LT(other["draft"]["accepted"].count().value(),
              other["draft"]["drafted"].count().value());
  }
  EXPECT_TRUE(
      contains(plumb(words(sampled_run) + words("--draft small.gguf")).err, "accepted (100%)"));
}

TEST_F(Drafting, ChatSaysTheSame) {
  const std::string input = "a\nb\n/undo\nc\n";
  const Json drafted = piped(input, "--json --draft small.gguf").success();
  EXPECT_EQ(text_of(drafted["messages"]), messages_after(input));
  EXPECT_EQ(drafted["turns"].items().at(2)["draft"]["acceptance_rate"].number(), 1);
}

TEST_F(Drafting, ADraftWithAnotherTokenizerIsRefused) {
  NamedShape named = *find_named_shape("tiny");
  named.keys.vocabulary = 512;
  make_hollow_model("alien.gguf", named, TypeId::q4_0);
  for (const char* command : {"run --prompt a", "chat", "serve --port 0"}) {
    plumb_json(words(command) + words("small.gguf --chat-template chatml --draft alien.gguf"))
        .failure("draft-mismatch");
  }
}

}  // namespace
}  // namespace plumb
