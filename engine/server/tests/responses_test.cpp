// /v1/responses: its translation into a chat request, and its events.
#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "load/synth.h"
#include "server/responses/input_items.h"
#include "server/responses/responses_reply.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb::server {
namespace {

class Responses : public ::testing::Test {
 protected:
  Result<ResponsesRequest> with(std::string_view fields) const {
    return parse_responses_request(fmt::format(R"({{"input":"a",{}}})", fields), served, 99);
  }

  static Json::Array events_in(const std::string& stream) {
    Json::Array events;
    std::string_view name;
    for (const std::string_view line : lines_in(stream)) {
      if (line.starts_with("event: ")) name = line.substr(7);
      if (!line.starts_with("data: ")) continue;
      const Json event = must(parse_json(line.substr(6), ""));
      EXPECT_EQ(event["type"].text(), name);
      EXPECT_EQ(event["sequence_number"].count(), events.size());
      events.push_back(event);
    }
    return events;
  }
  static std::string types_of(const Json::Array& events) {
    return comma_list(events, [](const Json& each) {
      const std::string_view type = each["type"].text().value();
      return type.substr(type.find('.') == type.npos ? 0 : type.find('.') + 1);
    });
  }

  ServedModel served{"m",
                     must(Tokenizer::create(synthetic_vocabulary(1024))),
                     ChatTemplate::parse("{% for m in messages %}{{ m.content }}{% endfor %}"
                                         "{{ reasoning_effort }}{{ tools | tojson if tools }}",
                                         "test"),
                     std::nullopt,
                     1024,
                     400};
};

TEST_F(Responses, ItemsBecomeTheMessagesOfAChat) {
  const Json input = must(parse_json(R"([
      {"role":"developer","content":[{"type":"input_text","text":"D"}]},
      {"role":"user","content":"U"},
      {"type":"reasoning","summary":[],"content":[{"type":"reasoning_text","text":"R"}]},
      {"type":"message","role":"assistant","content":[{"type":"output_text","text":"A"}]},
      {"type":"function_call","call_id":"1","name":"f","arguments":"{}"},
      {"type":"function_call","call_id":"2","name":"g","arguments":"{}"},
      {"type":"function_call_output","call_id":"1","output":"F"},
      {"type":"reasoning","summary":[],"encrypted_content":"x"},
      {"role":"developer","content":"E"}])",
                                     ""));
  const Json expected = must(parse_json(R"([
      {"role":"system","content":"I\n\nD"},
      {"role":"user","content":"U"},
      {"role":"assistant","content":"A","reasoning_content":"R","tool_calls":[
          {"id":"1","type":"function","function":{"name":"f","arguments":"{}"}},
          {"id":"2","type":"function","function":{"name":"g","arguments":"{}"}}]},
      {"role":"tool","tool_call_id":"1","content":"F"},
      {"role":"developer","content":"E"}])",
                                        ""));
  FieldNames names;
  EXPECT_EQ(to_json_text(must(messages_of_input("I", input, names))), to_json_text(expected));
}

TEST_F(Responses, SettingsReachTheChatRequest) {
  const ApiRequest chat =
      must(with(R"("reasoning":{"effort":"low","summary":"auto"},"max_output_tokens":3,"top_k":2,
                   "include":["reasoning.encrypted_content"],"text":{"verbosity":"low"})"))
          .chat;
  EXPECT_EQ(chat.rendered, "alow");
  EXPECT_EQ(chat.job.steps, 3U);
  EXPECT_EQ(chat.job.sampling.top_k, 2U);
}

TEST_F(Responses, AFaultNamesTheFieldAsItWasSent) {
  const std::pair<std::string, const char*> cases[] = {
      {R"("previous_response_id":"r")", "previous_response_id"},
      {R"("conversation":{"id":"c"})", "conversation"},
      {R"("background":true)", "background"},
      {R"("tools":[{"type":"web_search"}])", "tools[0].type"},
      {R"("tool_choice":{"type":"file_search"})", "tool_choice"},
      {R"("n":2)", "n"},
      {R"("top_logprobs":2)", "top_logprobs"},
      {R"("max_output_tokens":0)", "max_output_tokens"},
      {R"("reasoning":{"effort":1})", "reasoning.effort"},
      {R"("input":[])", "input"},
      {R"("input":[{"type":"item_reference","id":"x"}])", "input[0]"},
      {R"("input":[{"type":"function_call","call_id":"1"}])", "input[0].name"},
      {R"("input":[{"role":"user","content":[{"type":"input_file"}]}])", "input[0].content[0]"},
      {R"("instructions":"i","input":[{"role":"nobody","content":"a"}])", "input[0].role"},
      {R"("input":[{"type":"function_call_output","call_id":"1","output":[{"type":"input_image"}]}])",
       "input[0].output[0]"}};
  for (const auto& [fields, param] : cases) {
    SCOPED_TRACE(fields);
    const Finding fault = must_fail(with(fields), Code::bad_request);
    EXPECT_EQ(fault.evidence["param"].text(), param);
    EXPECT_TRUE(fault.message.starts_with(fmt::format("'{}'", param))) << fault.message;
  }
  const std::string too_long = fmt::format(R"("input":"{}")", std::string(500, '#'));
  EXPECT_EQ(must_fail(with(too_long), Code::context_overflow).evidence["param"].text(), "input");
}

TEST_F(Responses, EachItemIsOpenedFilledAndClosedInTurn) {
  const ResponsesRequest request = must(with(R"("stream":true)"));
  ResponsesReply reply(request.chat, request.echoed, served, 1, 0);
  std::string stream = reply.begin();
  stream += reply.add({.reasoning = "Hm", .tokens = {{}, {}}});
  stream += reply.add({.text = "So", .tokens = {{}}});
  stream += reply.add({.calls = {{"f", "{}", "call_1"}}, .finish_reason = "tool_calls"});
  const Json::Array events = events_in(stream);
  EXPECT_EQ(types_of(events),
            "created, in_progress, output_item.added, content_part.added, reasoning_text.delta, "
            "reasoning_text.done, content_part.done, output_item.done, output_item.added, "
            "content_part.added, output_text.delta, output_text.done, content_part.done, "
            "output_item.done, output_item.added, function_call_arguments.delta, "
            "function_call_arguments.done, output_item.done, completed");
  const Json& response = events.back()["response"];
  EXPECT_EQ(to_json_text(response), reply.document());
  EXPECT_EQ(response["usage"]["output_tokens_details"]["reasoning_tokens"].count(), 2U);
  const Json::Array& output = response["output"].items();
  EXPECT_EQ(output.at(0)["content"].items().at(0)["text"].text(), "Hm");
  EXPECT_EQ(output.at(1)["content"].items().at(0)["text"].text(), "So");
  EXPECT_EQ(output.at(2)["call_id"].text(), "call_1");
  EXPECT_EQ(output.at(2)["arguments"].text(), "{}");
}

TEST_F(Responses, AFaultEndsAStreamWithWhatThereIs) {
  const ResponsesRequest request = must(with(R"("stream":true)"));
  ResponsesReply reply(request.chat, request.echoed, served, 1, 0);
  std::string stream = reply.add({.text = "So"});
  stream += reply.fail(failure(Code::server_unavailable, "lost"));
  const Json::Array events = events_in(stream);
  EXPECT_TRUE(types_of(events).ends_with("output_text.delta, error, failed"));
  const Json& response = events.back()["response"];
  EXPECT_EQ(response["error"]["message"].text(), "lost");
  EXPECT_EQ(response["output"].items().at(0)["status"].text(), "incomplete");
}

}  // namespace
}  // namespace plumb::server
