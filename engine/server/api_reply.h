#pragma once

#include "server/api_request.h"
#include "server/piece.h"

namespace plumb::server {

// Formats the pieces of a reply for OpenAI's API: as server-sent events, or as one JSON document.
class ApiReply {
 public:
  // Both must outlive it. `created` is in Unix time.
  ApiReply(const ApiRequest& request, const ServedModel& served, uint64_t id, int64_t created);

  // The events that `piece` gives; none unless the request streams.
  std::string add(ReplyChunk piece);
  bool is_complete() const { return unfinished_ == 0; }

  std::string document() const;  // Requires a complete reply that does not stream.
  std::string summary() const;   // For a log.

 private:
  struct Choice {
    bool begun = false;
    uint64_t characters = 0;  // The text offset of the next token.
    size_t streamed_calls = 0;
    ReplyChunk whole;
  };

  std::string name_of(TokenId id, std::string_view bytes) const;
  Json chat_logprobs(const ReplyChunk& piece) const;
  Json completion_logprobs(const ReplyChunk& piece, uint64_t characters) const;
  Json message_in(const ReplyChunk& piece) const;
  Json choice_in(const ReplyChunk& piece, uint64_t characters) const;
  void put_prompt_before(ReplyChunk& piece) const;
  std::string envelope(Json::Array choices, Json::Object more = {}) const;
  std::string closing_events(Json last_choice) const;
  Json usage() const;
  Json timings() const;
  Json::Object with_findings(Json::Object fields) const;

  const ApiRequest& request_;
  const ServedModel& served_;
  uint64_t id_;
  int64_t created_;
  std::vector<Choice> choices_;
  size_t unfinished_;
  Costs costs_;
  Findings warnings_;
};

std::string event_of(std::string_view data);

int http_status_of(const Finding& finding);
std::string error_document(const Finding& finding);

Json model_document(const ServedModel& served, int64_t created);

}  // namespace plumb::server
