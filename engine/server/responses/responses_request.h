#pragma once

#include "server/api_request.h"

namespace plumb::server {

// Tells the faults of a chat request in the terms of the Responses request that it came from.
class FieldNames {
 public:
  // `chat` is a field, or the start of its path. Of several that match, the longest counts.
  void add(std::string chat, std::string own) {
    names_.emplace_back(std::move(chat), std::move(own));
  }
  Finding translated(Finding fault) const;

 private:
  std::vector<std::pair<std::string, std::string>> names_;
};

// A request to /v1/responses. It is translated into one for chat, which does the checking.
struct ResponsesRequest {
  ApiRequest chat;
  Json::Object echoed;  // The settings that a response repeats.
  FieldNames names;
};

// As parse_request().
Result<ResponsesRequest> parse_responses_request(std::string_view body, const ServedModel& served,
                                                 uint64_t fresh_seed, const Sender& sender = {});

}  // namespace plumb::server
