#include "server/endpoints/token_routes.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "base/utf8.h"
#include "server/api_request.h"
#include "server/request_fields.h"

namespace plumb::server {
namespace {

// docs/api.md states these. Tokenizing cannot be interrupted.
constexpr uint64_t most_tokenized_bytes = 2 << 20;
constexpr uint64_t most_listed_tokens = 1 << 20;
constexpr uint64_t most_listed_pieces = 1 << 18;

// Clients count a conversation's tokens to learn whether it fits, so it may exceed the context.
Result<ApiRequest> chat_of_any_length(std::string_view body, ServedModel served,
                                      const Sender& sender) {
  served.context = std::max(served.context, most_listed_tokens);
  return parse_request(Route::chat, body, served, 0, sender);
}

Result<std::vector<TokenId>> ids_of_messages(const Json& body, const ServedModel& served,
                                             const Sender& sender) {
  Json::Object chat = body.members();
  std::erase_if(chat, [](const auto& member) {
    return member.first == "return_token_strs" || member.first == "with_pieces" ||
           (member.first == "add_special_tokens" && member.second.boolean() == false);
  });
  return std::move(
      TRY(chat_of_any_length(to_json_text(std::move(chat)), served, sender)).prompts[0]);
}

Result<std::vector<TokenId>> ids_of_text(RequestFields& fields, const Tokenizer& tokenizer) {
  const bool is_vllm = !fields.body()["prompt"].is_null();
  const char* name = is_vllm ? "prompt" : "content";
  const std::optional<std::string_view> text = fields.take(name).text();
  if (!text) return bad_field(name, "must be a string; or give 'messages'");
  if (text->size() > most_tokenized_bytes) return bad_field(name, "is longer than 2 MiB");
  EncodeOptions options;
  options.add_bos =
      TRY(fields.flag("add_special", TRY(fields.flag("add_special_tokens", is_vllm))));
  options.parse_special = TRY(fields.flag("parse_special", true));
  fields.take("model");
  TRY(fields.expect_no_others());
  Findings unspellable;
  return tokenizer.encode(*text, options, unspellable);
}

// JSON cannot hold part of a character, so such a piece is a list of bytes.
Json piece_or_bytes(const std::string& piece) {
  if (Utf8Stream().push(piece) == piece) return piece;
  return Json::list(std::span(reinterpret_cast<const uint8_t*>(piece.data()), piece.size()));
}

}  // namespace

Result<Json> tokenize_route(std::string_view body, const ServedModel& served,
                            const Sender& sender) {
  const Json json = TRY(parse_body(body));
  RequestFields fields(json);
  const Tokenizer& tokenizer = *served.tokenizer;
  const bool with_pieces = TRY(fields.flag("with_pieces"));
  const bool with_names = TRY(fields.flag("return_token_strs"));
  const std::vector<TokenId> ids =
      TRY(json["messages"].is_null() ? ids_of_text(fields, tokenizer)
                                     : ids_of_messages(json, served, sender));
  if ((with_pieces || with_names) && ids.size() > most_listed_pieces) {
    return bad_field(with_pieces ? "with_pieces" : "return_token_strs",
                     fmt::format("is for at most {} tokens", most_listed_pieces));
  }
  Json::Array tokens;
  Json::Array names;
  tokens.reserve(ids.size());
  for (const TokenId id : ids) {
    if (with_pieces) {
      tokens.emplace_back(
          Json::Object{{"id", id}, {"piece", piece_or_bytes(tokenizer.piece(id, true))}});
    } else {
      tokens.emplace_back(id);
    }
    if (with_names) names.emplace_back(tokenizer.vocabulary().tokens[id]);
  }
  Json::Object document = {{"count", ids.size()}, {"max_model_len", served.context}};
  document.emplace_back("tokens", std::move(tokens));
  if (with_names) document.emplace_back("token_strs", std::move(names));
  return Json(std::move(document));
}

Result<Json> detokenize_route(std::string_view body, const ServedModel& served) {
  const Json json = TRY(parse_body(body));
  RequestFields fields(json);
  const Json& tokens = fields.take("tokens");
  fields.take("model");
  TRY(fields.expect_no_others());
  const Finding wrong =
      bad_field("tokens", fmt::format("must be a list of at most {} token ids below {}",
                                      most_listed_tokens, served.vocabulary));
  if (!tokens.is_array() || tokens.items().size() > most_listed_tokens) return wrong;
  std::vector<TokenId> ids;
  ids.reserve(tokens.items().size());
  for (const Json& token : tokens.items()) {
    const uint64_t id = token.count().value_or(served.vocabulary);
    if (id >= served.vocabulary) return wrong;
    ids.push_back(static_cast<TokenId>(id));
  }
  const std::string text = served.tokenizer->decode(ids, {.remove_bos = false});
  return Json(Json::Object{{"content", text}, {"prompt", text}});
}

Result<Json> apply_template_route(std::string_view body, const ServedModel& served,
                                  const Sender& sender) {
  std::string text = std::move(TRY(chat_of_any_length(body, served, sender)).rendered);
  return Json(Json::Object{{"prompt", std::move(text)}});
}

}  // namespace plumb::server
