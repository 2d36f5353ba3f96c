#include "conformance/cases/chat/exchanges.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/json_text.h"
#include "base/strings.h"
#include "chat/chat_template.h"
#include "conformance/engines/launched.h"
#include "conformance/scripted/scripted_model.h"
#include "load/open_model.h"
#include "platform/file.h"

namespace plumb {
namespace {

std::string string_in(const Json& value) { return std::string(value.text().value_or("")); }

const Json& chat_entry(std::string_view name) {
  return *std::ranges::find(Catalogue::of_chats().data["cases"].items(), name,
                            [](const Json& each) { return each["name"].text(); });
}

}  // namespace

std::vector<CaseSpec> chat_cases(std::string_view family) {
  std::vector<CaseSpec> specs = Catalogue::of_chats().cases("cases");
  std::erase_if(specs, [&](const CaseSpec& spec) {
    const Json& entry = chat_entry(spec.name);
    return !entry["expect"].is_null() && entry["scripts"][family].is_null();
  });
  return specs;
}

Result<Served> write_chat_model(const ScriptedFamily& family, const std::string& folder) {
  std::vector<Script> scripts;
  for (const Json& entry : Catalogue::of_chats().data["cases"].items()) {
    if (const auto text = entry["scripts"][family.name].text()) {
      scripts.push_back(
          {std::string(*text), std::string(entry["cue"].text().value_or(family.result_cue))});
    }
  }
  const ScriptedModel scripted = TRY(scripted_model(family, scripts));
  Served served{.path = join_path(folder, fmt::format("scripted-{}.gguf", family.name)),
                .scripted_family = family.name};
  TRY(write_scripted_model(scripted, {.type = &tensor_type(TypeId::f16), .path = served.path}));
  const auto files = TRY(open_model(served.path));
  served.facts = TRY(facts_of(*files, &scripted.model));
  return served;
}

ChatExchange ChatExchange::of(std::string_view case_name) {
  const Json& entry = chat_entry(case_name);
  ChatExchange exchange{.name = std::string(case_name),
                        .request = {.messages = entry["messages"].items(),
                                    .schema = entry["schema"],
                                    .thinking = entry["thinking"].boolean() == true},
                        .also_streamed = entry["also_streamed"].boolean() == true};
  if (exchange.request.messages.empty()) {
    exchange.request.messages.push_back(
        chat_message("user", string_in(entry["cue"]) + ", please answer."));
  }
  for (const Json& tool : Catalogue::of_chats().data["tools"].items()) {
    if (std::ranges::count(entry["tools"].items(), tool["function"]["name"].text(), &Json::text) !=
        0)
      exchange.request.tools.push_back(tool);
  }
  ChatReply& expected = exchange.expected;
  expected.content = string_in(entry["expect"]["content"]);
  expected.reasoning = string_in(entry["expect"]["reasoning"]);
  for (const Json& call : entry["expect"]["calls"].items())
    expected.calls.push_back({string_in(call["name"]), to_json_text(call["arguments"])});
  expected.finish_reason = expected.calls.empty() ? "stop" : "tool_calls";
  return exchange;
}

ChatRequest open_question(uint64_t steps) {
  const std::string question = string_in(Catalogue::of_chats().data["question"]);
  return {.messages = Json::Array(1, chat_message("user", question)), .steps = steps};
}

Result<Adapter*> chat_engine(Harness& harness) {
  if (!harness.options.setup.kind->is_server()) return cannot_judge("the engine has no chat route");
  if (harness.ours.tokenizer && harness.ours.tokenizer->vocabulary().chat_template.empty())
    return cannot_judge("the model has no chat template");
  return harness.engine();
}

Finding skip_if_beyond(const Finding& finding) {
  const uint64_t status = finding.evidence["http_status"].count().value_or(0);
  if (status == 404 || status == 405) return cannot_judge("the engine has no chat route");
  const std::string reason = lower_case(finding.evidence["reason"].text().value_or(""));
  const bool lacks_feature = std::ranges::any_of(
      std::array{"not support", "unsupported", "requires --", "chat_template_kwargs"},
      [&](const char* sign) { return reason.find(sign) != std::string::npos; });
  const bool is_beyond = finding.code == Code::engine_refused &&
                         (lacks_feature || (status == 400 && says_too_long(finding)));
  return is_beyond ? cannot_judge(finding.message) : finding;
}

Judgement ChatFault::judgement() const {
  Judgement failed = pass_if(false, fmt::format("{}; cause: {}", detail, cause));
  failed.facts.emplace_back("cause", cause);
  return failed;
}

}  // namespace plumb
