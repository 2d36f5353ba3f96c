#pragma once

#include "server/api_reply.h"

namespace plumb::server {

// Formats the pieces of a reply for /v1/responses: as typed events, or as one response object.
class ResponsesReply {
 public:
  // As ApiReply. `echoed` is that of the ResponsesRequest.
  ResponsesReply(const ApiRequest& request, Json::Object echoed, const ServedModel& served,
                 uint64_t id, int64_t created);

  // These three give events; none unless the request streams.
  std::string begin();
  std::string add(ReplyChunk piece);
  std::string fail(const Finding& fault);

  bool is_complete() const { return !finish_reason_.empty(); }
  std::string document() const;  // Requires a complete reply.
  std::string summary() const;   // For a log.

 private:
  enum class Kind : uint8_t { reasoning, message, call };
  struct Item {
    Kind kind = Kind::message;
    std::string id;
    std::string text = {};  // Of a call, its arguments.
    std::string name = {};
    std::string call_id = {};
    std::string_view status = "in_progress";
  };

  static Json part_of(const Item& item);
  static Json item_object(const Item& item);
  Json response(std::string_view status, Json error = {}) const;
  std::string_view final_status() const;
  Json usage() const;

  void open_item(Kind kind, const ToolCall& call = {});
  void extend_item(const std::string& more);
  void close_item(std::string_view status);
  void add_text(Kind kind, const std::string& text);
  void emit(std::string_view type, Json::Object fields);
  void emit_of_item(std::string_view type, Json::Object fields);

  const ApiRequest& request_;
  Json::Object echoed_;
  const ServedModel& served_;
  uint64_t id_;
  int64_t created_;

  std::vector<Item> items_;  // Only the last may be in progress.
  std::string_view finish_reason_;
  Costs costs_;
  Findings warnings_;
  uint64_t tokens_ = 0;
  uint64_t reasoning_tokens_ = 0;
  uint64_t sequence_number_ = 0;
  std::string events_;  // Yet to be given out.
};

}  // namespace plumb::server
