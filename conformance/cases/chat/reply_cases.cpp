// The cases of what an engine makes of a model's reply.
#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/cases/chat/reply_faults.h"
#include "conformance/cases/judges.h"

namespace plumb {
namespace {

// A reply, or the error that the engine gave in its place.
struct Heard {
  ChatReply reply;
  std::optional<ChatFault> error = {};
};

Result<Heard> hear(Adapter& engine, ChatRequest request, bool streams = false) {
  request.streams = streams;
  Result<ChatReply> reply = engine.chat(request);
  if (reply.ok()) return Heard{reply.take()};
  const Finding finding = skip_if_beyond(reply.finding());
  if (finding.code == Code::engine_refused)
    return Heard{{}, ChatFault{"error-for-reply", finding.message}};
  if (finding.code != Code::bad_reply) return finding;
  const std::string_view shown = finding.evidence["reply"].text().value_or("");
  return Heard{{}, ChatFault{"bad-reply", fmt::format("{}: {}", finding.message, shown)}};
}

bool is_scripted(const Harness& harness) { return !harness.served.scripted_family.empty(); }

std::optional<ChatFault> fault_in(const Harness& harness, const Heard& heard,
                                  const ChatReply& expected) {
  if (heard.error) return heard.error;
  std::vector<std::string> markers;
  if (harness.ours.tokenizer) {
    const Vocabulary& vocabulary = harness.ours.tokenizer->vocabulary();
    for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
      if (is_added(vocabulary.kinds[id])) markers.push_back(vocabulary.tokens[id]);
    }
  }
  return reply_fault(heard.reply, expected, markers);
}

ChatFault of_stream(const ChatFault& fault) {
  return {"streamed-" + fault.cause, "in a stream, " + fault.detail};
}

// An error may leave an engine stuck, for which the next case must not be blamed.
Result<ChatFault> with_aftermath(Harness& harness, Adapter& engine, const ChatFault& error) {
  const Result<Heard> next = hear(engine, ChatExchange::of("chat/text").request);
  if (next.ok() || next.finding().severity == Severity::note) return error;
  if (next.finding().code != Code::engine_hung) return next.status();
  if (harness.options.setup.is_launched()) {
    harness.stop_engine();
  } else {
    harness.after(next.finding());
  }
  return ChatFault{"hangs-after-error",
                   fmt::format("{}, and after that {}", error.detail, next.finding().message)};
}

std::optional<ChatFault> finish_fault(const ChatReply& reply, std::string_view expected,
                                      std::string_view after) {
  if (reply.finish_reason == expected) return std::nullopt;
  return ChatFault{"finish-reason",
                   fmt::format("{}, the reason for stopping is {}, and should be \"{}\"", after,
                               in_quotes(reply.finish_reason), expected)};
}

std::optional<ChatFault> stream_fault(const Harness& harness, const Heard& streamed,
                                      const ChatReply& whole) {
  auto fault = fault_in(harness, streamed, whole);
  if (!fault) fault = finish_fault(streamed.reply, whole.finish_reason, "at the end");
  return fault ? std::optional(of_stream(*fault)) : std::nullopt;
}

std::string summary_of(const ChatReply& reply) {
  std::vector<std::string> parts;
  if (!reply.reasoning.empty()) parts.push_back("reasoning " + in_quotes(reply.reasoning));
  if (!reply.content.empty()) parts.push_back("content " + in_quotes(reply.content));
  for (const ToolCall& call : reply.calls) parts.push_back(call.name + call.arguments);
  return shortened(comma_list(parts, std::identity()), 100);
}

// An engine's numbers may vary with its cache, so the stream lies between two whole replies.
Result<Judgement> judge_unscripted_stream(Harness& harness, Adapter& engine) {
  const ChatRequest request = open_question(24);
  const Heard before = TRY(hear(engine, request));
  if (before.error) return before.error->judgement();
  const Heard streamed = TRY(hear(engine, request, true));
  const auto fault = stream_fault(harness, streamed, before.reply);
  if (!fault) return pass_if(true, "the stream is the whole reply: " + summary_of(before.reply));
  const Heard after = TRY(hear(engine, request));
  if (fault_in(harness, after, before.reply))
    return cannot_judge("the engine's whole replies differ from one another");
  return fault->judgement();
}

Result<Judgement> judge_unscripted_finish(Adapter& engine) {
  const Heard longer = TRY(hear(engine, open_question(24)));
  const Heard cut = TRY(hear(engine, open_question(4)));
  if (cut.error) return cut.error->judgement();
  const auto size = [](const ChatReply& reply) {
    return reply.content.size() + reply.reasoning.size();
  };
  if (size(longer.reply) <= 2 * size(cut.reply))
    return cannot_judge("the model's reply is too short to be cut");
  const auto fault = finish_fault(cut.reply, "length", "at the limit of tokens");
  return fault ? fault->judgement() : pass_if(true, "\"length\" at the limit of tokens");
}

}  // namespace

Result<Judgement> judge_chat_reply(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(chat_engine(harness));
  const ChatExchange exchange = ChatExchange::of(spec.name);
  if (const auto fault = fault_in(harness, TRY(hear(engine, exchange.request)), exchange.expected))
    return fault->judgement();
  if (exchange.also_streamed) {
    const Heard streamed = TRY(hear(engine, exchange.request, true));
    if (const auto fault = fault_in(harness, streamed, exchange.expected))
      return of_stream(*fault).judgement();
  }
  return pass_if(true, summary_of(exchange.expected));
}

// An engine may also keep the model from the mistake, by a grammar, or mend the call.
Result<Judgement> judge_malformed_call(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(chat_engine(harness));
  const ChatExchange exchange = ChatExchange::of(spec.name);
  const auto is_sound = [](const ToolCall& call) {
    const Result<Json> arguments = parse_json(call.arguments, "arguments");
    return !call.name.empty() && arguments.ok() && arguments->is_object();
  };
  bool is_text = false;
  for (const bool streams : {false, true}) {
    const auto [reply, error] = TRY(hear(engine, exchange.request, streams));
    is_text = reply.content.find(exchange.expected.content) != std::string::npos;
    std::optional<ChatFault> fault;
    if (error) fault = TRY(with_aftermath(harness, engine, *error));
    if (!fault && reply.finish_reason == "length")
      return cannot_judge("the engine's grammar keeps the model from ending the call");
    if (!fault && !is_text && reply.calls.empty())
      fault = {"reply-lost", "there is no call, and the content is " + in_quotes(reply.content)};
    // A stream cannot take back the start of a call.
    if (!fault && !(streams && is_text) && !std::ranges::all_of(reply.calls, is_sound))
      fault = {"malformed-call-passed-on", "the reply has " + summary_of(reply)};
    if (fault) return (streams ? of_stream(*fault) : *fault).judgement();
  }
  return pass_if(true,
                 is_text ? "it comes back as content" : "the engine makes a sound call of it");
}

// Only replies that are right when whole: the other cases tell of the rest.
Result<Judgement> judge_chat_stream(Harness& harness, const CaseSpec& /*spec*/) {
  Adapter& engine = *TRY(chat_engine(harness));
  if (!is_scripted(harness)) return judge_unscripted_stream(harness, engine);
  size_t compared = 0;
  for (const CaseSpec& other : chat_cases(harness.served.scripted_family)) {
    if (other.kind != "chat-reply") continue;
    const ChatExchange exchange = ChatExchange::of(other.name);
    if (exchange.also_streamed) continue;
    const Result<Heard> whole = hear(engine, exchange.request);
    if (!whole.ok() && whole.finding().severity != Severity::note) return whole.status();
    if (!whole.ok() || fault_in(harness, *whole, exchange.expected)) continue;
    const Heard streamed = TRY(hear(engine, exchange.request, true));
    if (auto fault = stream_fault(harness, streamed, whole->reply)) {
      fault->detail = fmt::format("for {} {}", other.name, fault->detail);
      return fault->judgement();
    }
    ++compared;
  }
  if (compared == 0) return cannot_judge("no whole reply is right");
  return pass_if(true, fmt::format("{} streams are the whole replies", compared));
}

// The script breaks the schema, so a reply can fit it only if the engine enforces it.
Result<Judgement> judge_chat_schema(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(chat_engine(harness));
  const ChatRequest request = ChatExchange::of(spec.name).request;
  const auto [reply, error] = TRY(hear(engine, request));
  if (error) return error->judgement();
  const auto fault = schema_fault(reply.content, request.schema);
  if (!fault) return pass_if(true, shortened(reply.content, 100));
  const std::string_view start = trimmed(reply.content);
  if (reply.finish_reason == "length" && (start.empty() || start.starts_with('{')))
    return cannot_judge(fmt::format("the reply does not end within {} tokens", request.steps));
  return fault->judgement();
}

Result<Judgement> judge_chat_finish(Harness& harness, const CaseSpec& /*spec*/) {
  Adapter& engine = *TRY(chat_engine(harness));
  if (!is_scripted(harness)) return judge_unscripted_finish(engine);
  struct Ending {
    std::string_view exchange;
    uint64_t steps;  // If not 0, they end within the script.
    std::string_view after;
  };
  for (const Ending& ending :
       {Ending{"chat/text", 0, "after a text"}, Ending{"chat/call", 0, "after a call"},
        Ending{"chat/text", 6, "at the limit of tokens"},
        Ending{"chat/arguments", 12, "at the limit of tokens in a call"}}) {
    ChatExchange exchange = ChatExchange::of(ending.exchange);
    if (ending.steps != 0) exchange.request.steps = ending.steps;
    auto [reply, fault] = TRY(hear(engine, exchange.request));
    if (fault) {
      fault->detail = fmt::format("{}, {}", ending.after, fault->detail);
    } else if (ending.steps != 0) {
      fault = finish_fault(reply, "length", ending.after);
    } else if (reply.calls.size() == exchange.expected.calls.size()) {
      fault = finish_fault(reply, exchange.expected.finish_reason, ending.after);
    }
    if (fault) return fault->judgement();
  }
  return pass_if(true, "right after a text, after a call, and at the limit of tokens in each");
}

}  // namespace plumb
