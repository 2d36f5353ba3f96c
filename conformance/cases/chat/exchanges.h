#pragma once

#include "conformance/cases/harness.h"
#include "conformance/scripted/families.h"

// The requests, scripts and expected replies in fixtures/chat_cases.json.
namespace plumb {

// Those that a scripted model of this family has, or with none, those that need no script.
std::vector<CaseSpec> chat_cases(std::string_view family);

// The model that says all of a family's scripts, each after its cue.
Result<Served> write_chat_model(const ScriptedFamily& family, const std::string& folder);

struct ChatExchange {
  static ChatExchange of(std::string_view case_name);

  std::string name;
  ChatRequest request;
  ChatReply expected;
  bool also_streamed = false;
};

// A request to which any model gives a long reply.
ChatRequest open_question(uint64_t steps);

// A skip if the engine has no chat route.
Result<Adapter*> chat_engine(Harness& harness);

// Makes a skip of a refusal which says that the engine lacks a feature, or context.
Finding skip_if_beyond(const Finding& finding);

// What differs, and the name of the cause.
struct ChatFault {
  std::string cause;
  std::string detail;

  Judgement judgement() const;
};

}  // namespace plumb
