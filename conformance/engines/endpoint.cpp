#include "conformance/engines/endpoint.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/engines/launched.h"
#include "platform/file.h"

namespace plumb {
namespace {

Result<Json> object_in(const Endpoint::Answer& answer, std::string_view path) {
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
  Finding finding = !reason.empty()       ? engine_refused(reason)
                    : answer.body.empty() ? bad_reply("is empty")
                                          : bad_reply("is not a JSON object", answer.body);
  if (answer.status == 401 || answer.status == 403) {
    finding = failure(Code::engine_unreachable, "the engine wants a key", {},
                      "give --api-key, or set PLUMB_API_KEY");
  }
  finding.add_evidence("route", path);
  finding.add_evidence("http_status", answer.status);
  return finding;
}

}  // namespace

Result<Json> Endpoint::get(std::string_view path) const {
  return object_in(TRY(exchange(path, nullptr)), path);
}

Result<Json> Endpoint::post(std::string_view path, const Json& body) const {
  const std::string text = to_json_text(body);
  return object_in(TRY(exchange(path, &text)), path);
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
    const std::string& name = names.emplace_back(model["id"].text().value_or(""));
    const std::string own = file_name(served.path);
    if (setup.model_name.empty() ? file_name(name) == own || name + ".gguf" == own
                                 : setup.names(name))
      return model;
  }
  return unclear_model(names);
}

}  // namespace plumb
