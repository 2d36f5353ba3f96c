#include "server/responses/responses_reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/json_text.h"

namespace plumb::server {
namespace {

// In the order of ResponsesReply::Kind.
constexpr std::string_view item_id_prefixes[] = {"rs", "msg", "fc"};
constexpr std::string_view item_text_events[] = {"response.reasoning_text", "response.output_text",
                                                 "response.function_call_arguments"};

}  // namespace

ResponsesReply::ResponsesReply(const ApiRequest& request, Json::Object echoed,
                               const ServedModel& served, uint64_t id, int64_t created)
    : request_(request),
      echoed_(std::move(echoed)),
      served_(served),
      id_(id),
      created_(created),
      warnings_(request.warnings) {}

Json ResponsesReply::part_of(const Item& item) {
  if (item.kind == Kind::reasoning)
    return Json::Object{{"type", "reasoning_text"}, {"text", item.text}};
  return Json::Object{{"type", "output_text"},
                      {"text", item.text},
                      {"annotations", Json::Array()},
                      {"logprobs", Json::Array()}};
}

Json ResponsesReply::item_object(const Item& item) {
  Json::Object object = {{"id", item.id}, {"status", item.status}};
  if (item.kind == Kind::call) {
    object.insert(object.end(), {{"type", "function_call"},
                                 {"call_id", item.call_id},
                                 {"name", item.name},
                                 {"arguments", item.text}});
    return object;
  }
  if (item.kind == Kind::reasoning) {
    object.insert(object.end(), {{"type", "reasoning"}, {"summary", Json::Array()}});
  } else {
    object.insert(object.end(), {{"type", "message"}, {"role", "assistant"}});
  }
  object.emplace_back("content", Json::Array(item.status == "in_progress" ? 0 : 1, part_of(item)));
  return object;
}

Json ResponsesReply::usage() const {
  const uint64_t prompt_tokens = request_.prompts.front().size();
  return Json::Object{
      {"input_tokens", prompt_tokens},
      {"input_tokens_details",
       Json::Object{{"cached_tokens", costs_.reused_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", costs_.generated_tokens},
      {"output_tokens_details", Json::Object{{"reasoning_tokens", reasoning_tokens_}}},
      {"total_tokens", prompt_tokens + costs_.generated_tokens}};
}

std::string_view ResponsesReply::final_status() const {
  return finish_reason_ == "length" ? "incomplete" : "completed";
}

Json ResponsesReply::response(std::string_view status, Json error) const {
  Json::Array output;
  output.reserve(items_.size());
  for (const Item& item : items_) output.push_back(item_object(item));
  const Json cut_short = Json::Object{{"reason", "max_output_tokens"}};
  Json::Object fields = {{"id", fmt::format("resp_{:016x}", id_)},
                         {"object", "response"},
                         {"created_at", created_},
                         {"model", served_.name},
                         {"status", status},
                         {"error", std::move(error)},
                         {"incomplete_details", status == "incomplete" ? cut_short : Json()},
                         {"output", std::move(output)},
                         {"usage", is_complete() ? usage() : Json()}};
  fields.insert(fields.end(), echoed_.begin(), echoed_.end());
  Json::Array findings(warnings_.size());
  std::ranges::transform(warnings_, findings.begin(),
                         [](const Finding& each) { return to_json(each); });
  if (!findings.empty()) fields.emplace_back("findings", std::move(findings));
  return fields;
}

void ResponsesReply::emit(std::string_view type, Json::Object fields) {
  if (!request_.streams) return;
  fields.insert(fields.begin(), {{"type", type}, {"sequence_number", sequence_number_++}});
  events_ += fmt::format("event: {}\n{}", type, event_of(to_json_text(std::move(fields))));
}

void ResponsesReply::emit_of_item(std::string_view type, Json::Object fields) {
  const Item& item = items_.back();
  fields.insert(fields.end(), {{"item_id", item.id}, {"output_index", items_.size() - 1}});
  if (item.kind != Kind::call) fields.emplace_back("content_index", 0);
  if (type.starts_with("response.output_text")) fields.emplace_back("logprobs", Json::Array());
  emit(type, std::move(fields));
}

void ResponsesReply::open_item(Kind kind, const ToolCall& call) {
  close_item("completed");
  const std::string id = fmt::format("{}_{:016x}{:x}", item_id_prefixes[static_cast<size_t>(kind)],
                                     id_, items_.size());
  items_.push_back({.kind = kind, .id = id, .name = call.name, .call_id = call.id});
  emit("response.output_item.added",
       {{"output_index", items_.size() - 1}, {"item", item_object(items_.back())}});
  if (kind != Kind::call)
    emit_of_item("response.content_part.added", {{"part", part_of(items_.back())}});
}

void ResponsesReply::extend_item(const std::string& more) {
  Item& item = items_.back();
  item.text += more;
  emit_of_item(fmt::format("{}.delta", item_text_events[static_cast<size_t>(item.kind)]),
               {{"delta", more}});
}

void ResponsesReply::close_item(std::string_view status) {
  if (items_.empty() || items_.back().status != "in_progress") return;
  Item& item = items_.back();
  item.status = status;
  const std::string done = fmt::format("{}.done", item_text_events[static_cast<size_t>(item.kind)]);
  if (item.kind == Kind::call) {
    emit_of_item(done, {{"name", item.name}, {"arguments", item.text}});
  } else {
    emit_of_item(done, {{"text", item.text}});
    emit_of_item("response.content_part.done", {{"part", part_of(item)}});
  }
  emit("response.output_item.done",
       {{"output_index", items_.size() - 1}, {"item", item_object(item)}});
}

void ResponsesReply::add_text(Kind kind, const std::string& text) {
  if (text.empty()) return;
  if (items_.empty() || items_.back().kind != kind) open_item(kind);
  extend_item(text);
}

std::string ResponsesReply::begin() {
  for (const char* type : {"response.created", "response.in_progress"})
    emit(type, {{"response", response("in_progress")}});
  return std::exchange(events_, {});
}

std::string ResponsesReply::add(ReplyChunk piece) {
  tokens_ += piece.tokens.size();
  warnings_.insert(warnings_.end(), piece.warnings.begin(), piece.warnings.end());
  if (!piece.reasoning.empty()) reasoning_tokens_ = tokens_;
  add_text(Kind::reasoning, piece.reasoning);
  add_text(Kind::message, piece.text);
  for (const ToolCall& call : piece.calls) {
    open_item(Kind::call, call);
    extend_item(call.arguments);
    close_item("completed");
  }
  if (!piece.finish_reason.empty()) {
    finish_reason_ = piece.finish_reason;
    costs_ = std::move(piece.costs);
    if (items_.empty()) open_item(Kind::message);
    close_item(final_status());
    emit(fmt::format("response.{}", final_status()), {{"response", response(final_status())}});
  }
  return std::exchange(events_, {});
}

// Some clients look for the one event, and some for the other.
std::string ResponsesReply::fail(const Finding& fault) {
  if (!items_.empty() && items_.back().status == "in_progress") items_.back().status = "incomplete";
  emit("error", {{"code", code_name(fault.code)},
                 {"message", fault.message},
                 {"param", Json()},
                 {"finding", to_json(fault)}});
  const Json error = Json::Object{{"code", "server_error"}, {"message", fault.message}};
  emit("response.failed", {{"response", response("failed", error)}});
  return std::exchange(events_, {});
}

std::string ResponsesReply::document() const { return to_json_text(response(final_status())); }

std::string ResponsesReply::summary() const {
  ApiReply as_chat(request_, served_, id_, created_);
  as_chat.add({.finish_reason = finish_reason_, .costs = costs_});
  return as_chat.summary();
}

}  // namespace plumb::server
