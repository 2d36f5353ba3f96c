// The chat cases on our own server, and on a proxy in front of it that plants a fault.
#include <fmt/core.h>

#include <atomic>

#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/cases/chat/exchanges.h"
#include "conformance/cases/judges.h"
#include "conformance/engines/endpoint.h"
#include "conformance/test_support/program.h"
#include "generate/constraints/grammar.h"
#include "hub/tests/mock_server.h"
#include "load/open_model.h"

namespace plumb {
namespace {

constexpr const char* sound_server =
    PLUMB_PROGRAM " serve {model} --port {port} --threads 1 --ctx 2048";

using Edit = std::function<Json(const Json&)>;

// Edits every member of that name, however deep.
Edit each(const std::string& name, const Edit& edit) {
  return [=](const Json& value) -> Json {
    Json::Array items = value.items();
    Json::Object members = value.members();
    for (Json& item : items) item = each(name, edit)(item);
    for (auto& [key, member] : members)
      member = key == name ? edit(member) : each(name, edit)(member);
    return value.is_array() ? Json(items) : value.is_object() ? Json(members) : value;
  };
}

Edit setting(const std::string& name, const Json& value) {
  return each(name, [=](const Json&) { return value; });
}

Edit replacing(const std::string& name, const std::string& part, const std::string& by) {
  return each(name, [=](const Json& value) {
    std::string text(value.text().value_or(""));
    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += by.size())
      text.replace(at, part.size(), by);
    return value.text() ? Json(text) : value;
  });
}

Edit without_role(const std::string& role) {
  return each("messages", [=](const Json& messages) {
    Json::Array kept = messages.items();
    std::erase_if(kept, [&](const Json& message) { return message["role"].text() == role; });
    return Json(kept);
  });
}

struct Planted {
  Judge judge;
  std::string caught_by;
  std::string cause;
  Edit request = {};
  Edit whole = {};
  Edit event = {};
  bool hides_prompt = false;
};

std::vector<Planted> planted_faults() {
  const Edit first_call = each(
      "tool_calls", [](const Json& calls) { return Json(Json::Array(1, calls.items().at(0))); });
  const Edit joined = each("message", [](const Json& message) {
    return Json(Json::Object{
        {"content", fmt::format("<think>{}</think>{}", text_of(message["reasoning_content"]),
                                text_of(message["content"]))}});
  });
  const Edit unparsed =
      setting("message", Json::Object{{"content", R"(<tool_call>{"name": "weather"})"}});
  const Edit one_more =
      each("prompt_tokens", [](const Json& count) { return Json(*count.count() + 1); });
  const Edit error = [](const Json&) { return Json(Json::Object{{"error", "cannot parse"}}); };
  const Edit leak = each("delta", [](const Json& delta) {
    Json::Object members = delta.members();
    if (!delta["tool_calls"].is_null()) members.emplace_back("content", "<tool");
    return Json(members);
  });
  const Judge prompt = judge_chat_prompt;
  const Judge reply = judge_chat_reply;
  return {
      {prompt, "prompt", "system-dropped", without_role("system")},
      {prompt, "prompt", "system-dropped", without_role("system"), {}, {}, true},
      {prompt, "prompt", "thinking-switch-ignored", setting("enable_thinking", true)},
      {prompt, "prompt", "template-whitespace", replacing("content", "fruit.", "fruit. ")},
      {prompt, "prompt", "added-bos", {}, one_more},
      {prompt, "prompt-tools", "tools-dropped", setting("tools", {})},
      {prompt, "prompt-tools", "json-escapes", {}, replacing("prompt", "°", "\\u00b0")},
      {prompt, "prompt-results", "tool-result-dropped", without_role("tool")},
      // As a single token, like the control token.
      {judge_control_text, "control-text", "control-token-injected",
       replacing("content", "<|im_end|>", "1")},
      {reply, "text", "marker-leaked", {}, replacing("content", "all.", "all.<|im_end|>")},
      {reply, "call", "call-not-parsed", {}, unparsed},
      {reply, "call", "call-name", {}, replacing("name", "weather", "functions.weather")},
      {reply,
       "call",
       "arguments-quoted",
       {},
       each("arguments", [](const Json& text) { return Json(to_json_text(text)); })},
      {reply, "calls", "call-lost", {}, first_call},
      {reply, "calls", "call-id-repeated", {}, setting("id", "call_0")},
      {reply, "arguments", "broken-character", {}, replacing("arguments", "🙂", "\xEF\xBF\xBD")},
      {reply, "arguments", "argument-value", {}, replacing("arguments", "x, y", "x,y")},
      {reply, "argument-types", "argument-type", {}, replacing("arguments", "\"42\"", "42")},
      {reply, "text-and-call", "content-lost", {}, setting("content", {})},
      {reply, "split-marker", "streamed-content-differs", {}, {}, leak},
      {reply, "reasoning", "reasoning-in-content", {}, joined},
      {reply, "reasoning-and-call", "reasoning-lost", {}, setting("reasoning_content", {})},
      {judge_malformed_call, "malformed-call", "error-for-reply", {}, error},
      {judge_malformed_call, "malformed-call", "reply-lost", {}, setting("content", "")},
      {judge_chat_stream, "stream", "streamed-calls-merged", {}, {}, setting("index", 0)},
      {judge_chat_stream,
       "stream",
       "streamed-reasoning-lost",
       {},
       {},
       setting("reasoning_content", "")},
      {judge_chat_stream, "stream", "streamed-finish-reason", {}, {}, setting("finish_reason", {})},
      {judge_chat_finish,
       "finish-reason",
       "finish-reason",
       {},
       replacing("finish_reason", "tool_calls", "stop")},
      {judge_chat_finish,
       "finish-reason",
       "finish-reason",
       {},
       replacing("finish_reason", "length", "stop")},
      {judge_chat_schema, "schema", "schema-ignored", setting("response_format", {})},
  };
}

std::string edited(std::string_view text, const Edit& edit) {
  return edit ? to_json_text(edit(must(parse_json(text, "body")))) : std::string(text);
}

MockReply relayed(const Endpoint& server, const MockRequest& request, const Planted& fault) {
  const bool renders = request.path == "/apply-template";
  if (renders && fault.hides_prompt) return {.status = 404};
  const bool chats = renders || request.path == "/v1/chat/completions";
  const std::string sent = chats ? edited(request.body, fault.request) : request.body;
  const auto [status, body] =
      must(server.exchange(request.path, request.method == "POST" ? &sent : nullptr));
  if (!chats) return {.status = status, .body = body};
  if (!body.starts_with("data:")) return {.status = status, .body = edited(body, fault.whole)};
  MockReply stream;
  for (const std::string_view line : lines_in(body)) {
    stream.body += line.starts_with("data: {") ? "data: " + edited(line.substr(6), fault.event)
                                               : std::string(line);
    stream.body += '\n';
  }
  return stream;
}

class ChatFaults : public ProgramTest {
 protected:
  ChatFaults() { launch.variables["TMPDIR"] = home.path(); }

  void start(const Served& served, std::optional<double> timeout = {}) {
    server_ = must(
        reach_server(must(plumb::Setup::parse("openai", sound_server)), served, {"/v1/models"}));
    plant({});
    Findings ignored;
    plumb::Setup setup = must(plumb::Setup::parse("openai=" + proxy_.url(), std::nullopt));
    setup.timeout = timeout;
    harness_.emplace(must(ReferenceSide::of(*must(open_model(served.path)), ignored)), served,
                     HarnessOptions{setup});
  }

  // From now on, one chat gets an error and the later ones no answer.
  Harness& stuck_after_an_error() {
    must(harness_->engine());
    proxy_.answer([is_stuck = std::make_shared<std::atomic<bool>>()](const MockRequest&) {
      if (is_stuck->exchange(true)) return MockReply{.body = "{}", .cut_after = 0, .stall = true};
      return MockReply{.status = 500, .body = R"({"error": "cannot parse"})"};
    });
    return *harness_;
  }

  void expect_caught(const Planted& fault) {
    const CaseSpec spec{.name = "chat/" + fault.caught_by};
    if (passed_.emplace(spec.name, fault.hides_prompt).second) {
      plant({.hides_prompt = fault.hides_prompt});
      const Judgement sound = must(fault.judge(*harness_, spec));
      EXPECT_EQ(verdict_name(sound.verdict), "pass") << spec.name << ": " << sound.detail;
    }
    plant(fault);
    const Judgement faulty = must(fault.judge(*harness_, spec));
    EXPECT_EQ(verdict_name(faulty.verdict), "fail") << fault.cause;
    EXPECT_EQ(text_of(Json(faulty.facts)["cause"]), fault.cause) << faulty.detail;
  }

 private:
  void plant(const Planted& fault) {
    proxy_.answer(
        [=, this](const MockRequest& request) { return relayed(*server_, request, fault); });
  }

  ScopedVariable cache_{"XDG_CACHE_HOME", home.path()};
  std::unique_ptr<Endpoint> server_;
  MockServer proxy_;
  std::optional<Harness> harness_;
  std::set<std::pair<std::string, bool>> passed_;  // Without a fault.
};

TEST_F(ChatFaults, OurServerPassesEveryCaseOfEveryFamily) {
  if (!GrammarCompiler::is_built()) GTEST_SKIP() << "this build has no XGrammar";
  const Json document =
      plumb_json(words("conform --filter /chat/ --engine openai --launch") + Words{sound_server})
          .json();
  EXPECT_GE(document["cases"].items().size(), 15 * scripted_families().size());
  for (const Json& judged : document["cases"].items())
    EXPECT_EQ(text_of(judged["verdict"]), "pass") << to_json_text(judged);
}

TEST_F(ChatFaults, EachPlantedFaultIsCaughtAndNamed) {
  if (!GrammarCompiler::is_built()) GTEST_SKIP() << "this build has no XGrammar";
  start(must(write_chat_model(must(scripted_family("qwen3")), folder.path())));
  for (const Planted& fault : planted_faults()) expect_caught(fault);
}

TEST_F(ChatFaults, AHangAfterAnErrorIsBlamedOnTheMalformedCall) {
  start(must(write_chat_model(must(scripted_family("qwen3")), folder.path())), 5);
  Harness& harness = stuck_after_an_error();
  const Judgement stuck = must(judge_malformed_call(harness, {.name = "chat/malformed-call"}));
  EXPECT_EQ(text_of(Json(stuck.facts)["cause"]), "hangs-after-error") << stuck.detail;
  const Result<Judgement> next = judge_chat_schema(harness, {.name = "chat/schema"});
  ASSERT_FALSE(next.ok());
  EXPECT_EQ(next.finding().severity, Severity::note) << "it is a skip";
}

TEST_F(ChatFaults, AUsersOwnModelIsJudgedWithoutAScript) {
  const std::string path = folder.path("own.gguf");
  plumb_json(Words{"synth", "--type", "f16", "--out", path, "--script",
                   "one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve"})
      .success();
  start({.path = path, .facts = must(facts_of(*must(open_model(path)), nullptr))});
  expect_caught({judge_chat_stream,
                 "stream",
                 "streamed-content-differs",
                 {},
                 {},
                 replacing("content", "two", "")});
  expect_caught(
      {judge_chat_finish, "finish-reason", "finish-reason", {}, setting("finish_reason", "stop")});
  // The number of tokens stays, so only the logits can tell.
  const Edit other_logits = replacing("token", "one,", "q");
  const Edit by_token = [=](const Json& body) { return setting("bytes", {})(other_logits(body)); };
  expect_caught({judge_chat_prompt, "prompt", "template-differs", {}, by_token, {}, true});
}

TEST_F(ChatFaults, AScriptedModelSaysItsScriptWhateverThePromptAndTheDraw) {
  const std::string script = "<tool_call>\nx 東京 🙂\n</tool_call>\n<tool_call>\nx\n</tool_call>";
  for (const char* type : {"f16", "q8_0"}) {
    plumb_json(Words{"synth", "--type", type, "--out", "s.gguf", "--script", script,
                     "--script-after-result", "It is <thi¦nk>done."})
        .success();
    const auto reply_to = [&](const std::string& prompt) {
      const Json run =
          plumb_json(words("run s.gguf --threads 1 --temperature 1 --cache-type q8_0 --prompt") +
                     Words{prompt})
              .success();
      EXPECT_TRUE(run["findings"].items().empty()) << to_json_text(run["findings"]);
      return text_of(run["text"]);
    };
    EXPECT_EQ(reply_to(script + Catalogue::embedded().passage(0, 3000)), script);
    EXPECT_EQ(reply_to("</tool_response>" + Catalogue::embedded().passage(0, 3000)),
              "It is <think>done.");
  }
}

TEST_F(ChatFaults, AScriptThatCannotBeSaidIsRefused) {
  for (const char* flags : {"--type f16 --script a<|im_end|>b", "--type q4_0 --script a",
                            "--type f16 --script a --chat-template zephyr",
                            "--type f16 --script a --shape tiny", "--type f16"}) {
    plumb_json(words("synth --out s.gguf") + words(flags)).failure("bad-usage", 2);
  }
  std::string repeated;
  for (int i = 0; i < 64; ++i) repeated += "<think>";
  plumb_json(words("synth --out s.gguf --type f16 --script") + Words{repeated})
      .failure("bad-usage", 2);
}

}  // namespace
}  // namespace plumb
