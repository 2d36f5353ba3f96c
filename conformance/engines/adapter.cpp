#include "conformance/engines/adapter.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json_text.h"
#include "base/limits.h"
#include "base/strings.h"

namespace plumb {
namespace {

Finding beyond_abilities() {
  return failure(Code::internal_error, "an engine was asked for more than it can do");
}

}  // namespace

Result<Reply> Adapter::complete(const Request& /*request*/) { return beyond_abilities(); }
Result<std::vector<TokenId>> Adapter::tokenize(const std::string& /*text*/) {
  return beyond_abilities();
}
Result<ChatReply> Adapter::chat(const ChatRequest& /*request*/) { return beyond_abilities(); }
Result<std::optional<std::string>> Adapter::chat_prompt(const ChatRequest& /*request*/) {
  return beyond_abilities();
}
Result<std::vector<double>> Adapter::score(const std::string& /*text*/) {
  return beyond_abilities();
}

Finding bad_reply(std::string_view what, const Json& reply) {
  Finding finding = failure(Code::bad_reply, fmt::format("the engine's reply {}", what));
  if (!reply.is_null()) {
    finding.add_evidence(
        "reply", shortened(reply.text() ? std::string(*reply.text()) : to_json_text(reply), 200));
  }
  return finding;
}

Result<std::vector<TokenId>> ids_in(const Json& list) {
  if (!list.is_array()) return bad_reply("lacks a list of token ids", list);
  std::vector<TokenId> ids;
  for (const Json& item : list.items()) {
    const uint64_t id = item.count().value_or(limits::vocabulary);
    if (id >= limits::vocabulary) return bad_reply("has a token id that is none", item);
    ids.push_back(static_cast<TokenId>(id));
  }
  return ids;
}

Result<std::vector<NamedToken>> best_in(const Json& entry) {
  std::vector<NamedToken> best;
  for (const Json& item : entry["top_logprobs"].items()) {
    if (!item.is_object() || item["logprob"].text())
      return bad_reply("has a malformed token", item);
    NamedToken& token = best.emplace_back();
    token.log_probability = item["logprob"].number().value_or(NAN);
    if (!item["id"].is_null()) token.id = TRY(ids_in(Json::Array{item["id"]})).front();
    token.bytes = item["bytes"].is_array() ? "" : item["token"].text().value_or("");
    for (const Json& byte : item["bytes"].items()) {
      token.bytes += static_cast<char>(byte.count().value_or(0) & 0xFF);
    }
  }
  return best;
}

}  // namespace plumb
