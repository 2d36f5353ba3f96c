#include "conformance/engines/endpoint.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/engines/launched.h"
#include "platform/file.h"

namespace plumb {
namespace {

Result<Json> object_in(const Endpoint& server, const Endpoint::Answer& answer,
                       std::string_view path) {
  Result<Json> json = read_json(*memory_source("reply", answer.body));
  const bool is_object = json.ok() && json->is_object();
  if (answer.status / 100 == 2 && is_object && (*json)["error"].is_null()) return json;

  std::string_view reason = answer.status / 100 == 2 ? "" : trimmed(answer.body);
  if (is_object) {
    for (const Json* text : {&(*json)["detail"], &(*json)["message"], &(*json)["error"],
                             &(*json)["error"]["message"]}) {
      reason = text->text().value_or(reason);
    }
  }
  Finding finding = !reason.empty() ? engine_refused(server.without_key(std::string(reason)))
                    : answer.body.empty()
                        ? bad_reply("is empty")
                        : bad_reply("is not a JSON object", server.without_key(answer.body));
  if (answer.status == 401 || answer.status == 403) {
    finding = failure(
        Code::engine_unreachable, "the engine wants a key", {},
        "give --api-key, or set PLUMB_ENGINE_API_KEY; for --against, set PLUMB_AGAINST_API_KEY");
  }
  finding.add_evidence("route", path);
  finding.add_evidence("http_status", answer.status);
  return finding;
}

// Besides its id, llama-server's router knows a model by its aliases, and lists the file's path
// among the arguments that it starts it with.
bool stands_for(const Json& model, const Setup& setup, const Served& served) {
  const std::string name(model["id"].text().value_or(""));
  if (!setup.model_name.empty()) {
    return setup.names(name) ||
           std::ranges::any_of(model["aliases"].items(),
                               [&](const Json& alias) { return alias.text() == setup.model_name; });
  }
  const std::string own = file_name(served.path);
  if (file_name(name) == own || name + ".gguf" == own) return true;
  const Json::Array& words = model["status"]["args"].items();
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1].text() == "--model")
      return file_name(std::string(words[i].text().value_or(""))) == own;
  }
  return false;
}

}  // namespace

Result<Json> Endpoint::get(std::string_view path) const {
  return object_in(*this, TRY(exchange(path, nullptr)), path);
}

Result<Json> Endpoint::post(std::string_view path, const Json& body) const {
  const std::string text = to_json_text(body);
  return object_in(*this, TRY(exchange(path, &text)), path);
}

Result<Json::Array> Endpoint::post_for_events(std::string_view path, const Json& body) const {
  const std::string text = to_json_text(body);
  const Answer answer = TRY(exchange(path, &text));
  if (answer.status / 100 != 2) return object_in(*this, answer, path).status();
  Json::Array events;
  for (std::string_view line : lines_in(answer.body)) {
    for (const std::string_view field : {"data:", "error:"}) {
      if (line.starts_with(field)) line.remove_prefix(field.size());
    }
    line = trimmed(line);
    const bool is_no_event = line.empty() || line == "[DONE]" || line.starts_with(':') ||
                             line.starts_with("event:") || line.starts_with("id:") ||
                             line.starts_with("retry:");
    if (!is_no_event)
      events.push_back(TRY(object_in(*this, {answer.status, std::string(line)}, path)));
  }
  if (events.empty()) return bad_reply("is a stream without events");
  return events;
}

Finding unclear_model(const std::vector<std::string>& names) {
  return failure(Code::wrong_model,
                 names.empty() ? "the engine holds no model"
                               : "none of the engine's models is clearly this one",
                 {{"models", shortened(comma_list(names, std::identity()), 500)}});
}

Result<Json> listed_model(const Endpoint& server, const Setup& setup, const Served& served) {
  const Json listing = TRY(server.get("/v1/models"));
  if (!listing["data"].is_array()) return bad_reply("lacks a list of models", listing);
  const Json::Array& models = listing["data"].items();
  if (models.size() == 1 && setup.model_name.empty()) return models.front();
  std::vector<std::string> names;
  for (const Json& model : models) {
    if (stands_for(model, setup, served)) return model;
    names.emplace_back(model["id"].text().value_or(""));
  }
  return unclear_model(names);
}

}  // namespace plumb
