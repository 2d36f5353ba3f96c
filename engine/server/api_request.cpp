#include "server/api_request.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "chat/conversation_json.h"
#include "server/admission.h"
#include "server/request_fields.h"
#include "server/response_format.h"
#include "server/tools/reply_format.h"

namespace plumb::server {
namespace {

using Ids = std::vector<TokenId>;

// Clients routinely send these fields, and none affects the reply.
Status skip_ignored_fields(RequestFields& fields) {
  for (const char* name : {"model", "service_tier"}) {
    const Json& value = fields.take(name);
    if (!value.is_null() && !value.text()) return bad_field(name, "must be a string");
  }
  for (const char* name :
       {"metadata", "store", "prediction", "prompt_cache_retention", "prompt_cache_options",
        "request_id", "priority", "keep_alive", "id_slot", "timings_per_token", "return_progress",
        "chat_id", "session_id"})
    fields.take(name);
  return {};
}

// The key that isolates prompt caches. It includes the route: otherwise a client could end a
// completion midway through a guess at a chat message, and see whether that chat reuses its cache.
Result<std::string> cache_client_of(Route route, RequestFields& fields, const Sender& sender) {
  Json::Array parts = {route == Route::chat, sender.identity};
  for (const char* name : {"user", "safety_identifier", "prompt_cache_key", "cache_salt"}) {
    const Json& value = fields.take(name);
    if (!value.is_null() && (!value.text() || value.text()->size() > most_label_bytes))
      return bad_field(name, fmt::format("must be a string of at most {} bytes", most_label_bytes));
    parts.push_back(value);
  }
  return to_json_text(std::move(parts));
}

Status refuse_what_we_lack(Route route, RequestFields& fields) {
  Json::Object neutral = {{"typical_p", 1}};
  if (route == Route::completions) {
    neutral.emplace_back("suffix", "");
  } else {
    neutral.insert(neutral.end(), {{"function_call", "none"},
                                   {"functions", Json::Array()},
                                   {"verbosity", "medium"},
                                   {"modalities", Json::Array{Json("text")}}});
  }
  for (const auto& [name, value] : neutral) TRY(fields.expect_neutral(name, value));
  return {};
}

Result<std::vector<std::string>> stops_in(const Json& given) {
  const Finding wrong = bad_field(
      "stop", fmt::format("must be a string, or a list of up to {}, each of at most {} bytes",
                          most_stops, most_stop_bytes));
  std::vector<std::string> stops;
  if (given.is_null()) return stops;
  if (given.items().size() > most_stops) return wrong;
  for (const Json& item : given.is_array() ? std::span(given.items()) : std::span(&given, 1)) {
    const std::optional<std::string_view> stop = item.text();
    if (!stop || stop->size() > most_stop_bytes) return wrong;
    if (!stop->empty()) stops.emplace_back(*stop);
  }
  return stops;
}

Result<Ids> one_prompt(const Json& given, const ServedModel& served, const Sender& sender) {
  Ids ids;
  if (const auto text = given.text()) ids = TRY(text_prompt(*text, served, sender));
  for (const Json& item : given.items()) {
    const uint64_t id = item.count().value_or(served.vocabulary);
    if (id >= served.vocabulary) {
      return bad_field("prompt",
                       fmt::format("may hold only token ids below {}", served.vocabulary));
    }
    ids.push_back(static_cast<TokenId>(id));
  }
  if (!ids.empty()) return ids;
  return bad_field("prompt", "must be text, token ids, or a list of either, and not empty");
}

// llama.cpp's clients send -1 for no limit.
Result<uint64_t> token_limit_in(RequestFields& fields, std::string_view name, uint64_t least,
                                uint64_t otherwise) {
  if (fields.take(name).integer() == -1) return uint64_t{UINT64_MAX};
  return TRY(fields.count(name, least, UINT64_MAX)).value_or(otherwise);
}

Status read_completion(RequestFields& fields, const ServedModel& served, const Sender& sender,
                       ApiRequest& request) {
  request.job.steps = TRY(token_limit_in(fields, "max_tokens", 0, 16));
  if (fields.take("logprobs").boolean() != false) {
    request.job.alternatives = TRY(fields.count("logprobs", 0, most_alternatives));
  }
  request.echoes = TRY(fields.flag("echo"));
  request.job.scores_prompt = request.echoes && request.job.alternatives;
  TRY(fields.expect_neutral("best_of", request.choices_each));
  const Json& given = fields.take("prompt");
  const bool is_list = !given.items().empty() && !given.items().front().number();
  const std::span<const Json> prompts = is_list ? given.items() : std::span(&given, 1);
  if (prompts.size() * request.choices_each > most_choices) {
    return bad_field("prompt", fmt::format("and 'n' ask for more than {} choices", most_choices));
  }
  request.prompts.resize(prompts.size());
  for (size_t i = 0; i < prompts.size(); ++i)
    request.prompts[i] = TRY(one_prompt(prompts[i], served, sender));
  return {};
}

Status read_chat(RequestFields& fields, const ToolRequest& tools, const ServedModel& served,
                 const Sender& sender, ApiRequest& request) {
  const uint64_t older = TRY(token_limit_in(fields, "max_tokens", 1, UINT64_MAX));
  request.job.steps = TRY(token_limit_in(fields, "max_completion_tokens", 1, older));
  const uint64_t alternatives = TRY(fields.count("top_logprobs", 0, most_alternatives)).value_or(0);
  if (TRY(fields.flag("logprobs"))) {
    request.job.alternatives = alternatives;
  } else if (alternatives != 0) {
    return bad_field("top_logprobs", "needs 'logprobs' to be true");
  }
  for (const std::string_view name : conversation_fields) fields.take(name);
  ChatPrompt prompt = TRY(chat_prompt(fields.body(), tools.definitions, served, sender));
  request.prompts.push_back(std::move(prompt.ids));
  request.message_ends = std::move(prompt.message_ends);
  request.rendered = std::move(prompt.rendered);
  request.media = std::move(prompt.media);
  request.markup = {prompt.reply_start, served.tools.marks, tools.offered, served.splits_reasoning};
  return {};
}

Status read_output_options(RequestFields& fields, ApiRequest& request) {
  request.choices_each = TRY(fields.count("n", 1, most_choices)).value_or(1);
  request.stops = TRY(stops_in(fields.take("stop")));
  request.streams = TRY(fields.flag("stream"));
  const Json& of_stream = fields.take("stream_options");
  if (!of_stream.is_null() && !of_stream.is_object()) {
    return bad_field("stream_options", "must be an object");
  }
  request.streams_usage = TRY(RequestFields(of_stream).flag("include_usage"));
  request.lists_ids = TRY(fields.flag("return_token_ids"));
  request.names_by_ids = TRY(fields.flag("return_tokens_as_token_ids"));
  request.job.reuses_cache = TRY(fields.flag("cache_prompt", true));
  return {};
}

Status set_grammar(const Json& format, std::string_view field, const ServedModel& served,
                   ApiRequest& request) {
  if (format.is_null()) return {};
  auto grammar = served.grammars->compile(format, request.client);
  if (!grammar.ok()) return refused_format(field, grammar.finding());
  request.job.grammar = grammar.take();
  return {};
}

// A grammar ends the reply in any case, and the model's own stop strings would cut its value.
Status set_stops(RequestFields& fields, const Vocabulary& vocabulary, ApiRequest& request) {
  const bool ignores_eos = TRY(fields.flag("ignore_eos"));
  if (!ignores_eos || request.job.grammar) request.job.stop_tokens = vocabulary.stop_tokens;
  if (!ignores_eos && !request.job.grammar) {
    request.stops.insert(request.stops.end(), vocabulary.stop_strings.begin(),
                         vocabulary.stop_strings.end());
  }
  return {};
}

Status check_size(const ApiRequest& request, uint64_t context) {
  uint64_t scored = 0;
  for (const Ids& prompt : request.prompts) {
    if (prompt.size() > context) {
      return prompt_too_long(request.route == Route::chat ? "messages" : "prompt", prompt.size(),
                             true, context);
    }
    scored += std::min(request.job.steps, context + 1 - prompt.size());
    if (request.job.scores_prompt) scored += prompt.size();
  }
  const std::optional<uint64_t> alternatives = request.job.alternatives;
  if (!alternatives || scored * request.choices_each * (*alternatives + 1) <= most_logprobs)
    return {};
  return bad_field("logprobs", fmt::format("could come to more than {} values; lower 'max_tokens'",
                                           most_logprobs));
}

}  // namespace

Generation ApiRequest::job_of(size_t choice) const {
  Generation own = job;
  own.prompt = prompts[choice / choices_each];
  own.message_ends = message_ends;
  own.client = client;
  own.media = encoded_media;
  own.sampling.seed += choice % choices_each;
  return own;
}

Result<ApiRequest> parse_request(Route route, std::string_view body, const ServedModel& served,
                                 uint64_t fresh_seed, const Sender& sender) {
  const Json json = TRY(parse_body(body));
  if (sender.is_disconnected()) return client_disconnected();
  RequestFields fields(json);
  ApiRequest request{route};
  TRY(skip_ignored_fields(fields));
  request.client = TRY(cache_client_of(route, fields, sender));
  TRY(refuse_what_we_lack(route, fields));
  TRY(read_output_options(fields, request));
  request.job.sampling = TRY(sampling_in(fields, served.defaults, fresh_seed));
  request.job.penalties = TRY(penalties_in(fields, served.defaults, served.vocabulary));
  const Json answer = TRY(answer_format(fields.take("response_format")));
  Json format = answer;
  if (route == Route::chat) {
    const ToolRequest tools = TRY(read_tool_fields(fields, served.tools, request.warnings));
    TRY(read_chat(fields, tools, served, sender, request));
    format = TRY(reply_format(tools, answer, request.markup));
  } else {
    TRY(read_completion(fields, served, sender, request));
  }
  TRY(check_size(request, served.context));
  TRY(set_grammar(format, answer.is_null() ? "tools" : "response_format", served, request));
  TRY(set_stops(fields, served.tokenizer->vocabulary(), request));
  TRY(fields.expect_no_others());
  return request;
}

}  // namespace plumb::server
