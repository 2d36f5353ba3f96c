#include "server/routes.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "server/access/access.h"
#include "server/endpoints/token_routes.h"
#include "server/request_body.h"
#include "server/responses/responses_reply.h"
#include "server/responses/responses_request.h"

namespace plumb::server {
namespace {

constexpr uint64_t small_body_bytes = 256 << 10;
constexpr std::string_view one_model_prefix = "/v1/models/";

enum class Endpoint : uint8_t {
  chat,
  completions,
  responses,
  tokenize,
  detokenize,
  apply_template,
  models,
  one_model,
  metrics,
  health,
  unknown
};

struct KnownRoute {
  std::string_view path;
  Endpoint endpoint;
  bool posts = false;
};

constexpr KnownRoute known_routes[] = {{"/v1/chat/completions", Endpoint::chat, true},
                                       {"/v1/completions", Endpoint::completions, true},
                                       {"/v1/responses", Endpoint::responses, true},
                                       {"/tokenize", Endpoint::tokenize, true},
                                       {"/detokenize", Endpoint::detokenize, true},
                                       {"/apply-template", Endpoint::apply_template, true},
                                       {"/v1/models", Endpoint::models},
                                       {"/metrics", Endpoint::metrics},
                                       {"/health", Endpoint::health}};

KnownRoute route_of(std::string_view path) {
  if (path.starts_with(one_model_prefix)) return {"/v1/models/ID", Endpoint::one_model};
  if (path == "/v1/health") path = "/health";
  const auto* found = std::ranges::find(known_routes, path, &KnownRoute::path);
  return found != std::end(known_routes) ? *found : KnownRoute{"other", Endpoint::unknown};
}

Finding no_such_route(std::string_view path) {
  if (path.starts_with("/v1/responses/"))
    return http_refusal(404, "there is no such route: this server stores no responses");
  return http_refusal(
      404, "there is no such route; there are " +
               comma_list(known_routes, [](const KnownRoute& each) { return each.path; }));
}

HttpResponse json_response(int status, std::string document) {
  return {status, {{"Content-Type", "application/json"}}, std::move(document)};
}

uint64_t fresh_seed() { return fresh_bits() >> 11; }  // JavaScript has 53 bits.

std::string first_events(const ApiReply& /*reply*/) { return ""; }
std::string first_events(ResponsesReply& reply) { return reply.begin(); }

std::string events_of_fault(const ApiReply& /*reply*/, const Finding& fault) {
  return event_of(error_document(fault));
}
std::string events_of_fault(ResponsesReply& reply, const Finding& fault) {
  return reply.fail(fault);
}

struct HeldPlaces {
  Admission::Place in_queue;
  Admission::Place for_media;
};

// Passes on the events of a stream as they come, but for the last, which it returns.
template <class Reply>
Result<std::string> follow_ticket(RequestHandle& ticket, Reply& reply, HeldPlaces places,
                                  ReplyTotals& totals, HttpExchange& exchange) {
  while (!exchange.client_has_left()) {
    std::string events;
    for (ReplyChunk& piece : TRY(ticket.take(0.1))) {
      places.for_media.reset();
      totals.add(piece, ticket.request.choices_each);
      events += reply.add(std::move(piece));
    }
    if (reply.is_complete()) return events;
    exchange.stream(std::move(events));
  }
  return client_disconnected();
}

}  // namespace

Routes::Routes(RouteSettings settings, const ServedModel& served, Scheduler& scheduler)
    : settings_(std::move(settings)),
      served_(served),
      scheduler_(scheduler),
      started_(std::time(nullptr)),
      queue_(settings_.most_requests) {}

void Routes::log(const HttpRequest& request, int status, std::string_view what) const {
  if (!settings_.log) return;
  settings_.log(fmt::format("{} {} {}: {}", shortened(request.method, 10),
                            shortened(request.path, 80), status, what));
}

// Every answer but a stream goes through here.
HttpResponse Routes::finished(const HttpRequest& request, HttpResponse response) {
  metrics_.count_response(route_of(request.path).path, response.status);
  settings_.cors.add_headers(request, response.headers);
  return response;
}

HttpResponse Routes::refuse(const HttpRequest& request, const Finding& finding) {
  const int status = http_status_of(finding);
  HttpResponse response = json_response(status, error_document(finding));
  if (status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  if (status == 405)
    response.headers["Allow"] = route_of(request.path).posts ? "POST" : "GET, HEAD";
  if (status == 429 || status == 503) response.headers["Retry-After"] = "1";
  if (request.path != "/health") log(request, status, finding.message);
  return finished(request, std::move(response));
}

Result<std::string> Routes::client_of(const HttpRequest& request) const {
  if (settings_.api_keys.empty()) TRY(settings_.cors.check_origin(request));
  return identify_client(request, settings_.api_keys);
}

HttpResponse Routes::metrics_response() const {
  const Json queue = scheduler_.queue_stats();
  const ServerState state{scheduler_.availability().ok(), queue["running"].count().value_or(0),
                          queue["waiting"].count().value_or(0), media_.encoded_parts()};
  return {200,
          {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}},
          metrics_.text(served_.name, state)};
}

// The answer to a GET, or nullopt for a valid POST, whose body is still to be read.
Result<std::optional<HttpResponse>> Routes::response_to_head(const HttpRequest& request) const {
  const KnownRoute route = route_of(request.path);
  if (route.endpoint != Endpoint::health) TRY(client_of(request));
  if (route.endpoint == Endpoint::unknown) return no_such_route(request.path);
  if (route.posts ? request.method != "POST" : request.method != "GET" && request.method != "HEAD")
    return http_refusal(405, route.posts ? "this route takes POST" : "this route takes GET");
  if (route.endpoint == Endpoint::metrics) {
    if (settings_.api_keys.empty()) TRY(settings_.cors.check_host(request));
    return metrics_response();
  }
  if (route.endpoint == Endpoint::one_model &&
      request.path.substr(one_model_prefix.size()) != served_.name) {
    return http_refusal(404, fmt::format("there is no such model; there is '{}'", served_.name));
  }
  TRY(scheduler_.availability());
  if (route.posts) return std::nullopt;
  if (route.endpoint == Endpoint::health) {
    Json::Object health = scheduler_.queue_stats();
    health.emplace(health.begin(), "status", "ok");
    return json_response(200, to_json_text(std::move(health)));
  }
  const Json model = model_document(served_, started_);
  const Json list = Json::Object{{"object", "list"}, {"data", Json::Array(1, model)}};
  return json_response(200, to_json_text(route.endpoint == Endpoint::one_model ? model : list));
}

std::optional<HttpResponse> Routes::answer_head(const HttpRequest& request) {
  if (is_preflight(request)) {  // Browsers send no key with it.
    Result<HttpHeaders> headers = settings_.cors.preflight(request);
    if (!headers.ok()) return refuse(request, headers.finding());
    settings_.cors.add_headers(request, *headers);
    metrics_.count_response("preflight", 200);
    return HttpResponse{200, headers.take(), ""};
  }
  Result<std::optional<HttpResponse>> response = response_to_head(request);
  if (!response.ok()) return refuse(request, response.finding());
  std::optional<HttpResponse> whole = response.take();
  if (!whole) return std::nullopt;
  return finished(request, std::move(*whole));
}

uint64_t Routes::body_limit() const {
  return served_.media ? most_media_body_bytes : most_body_bytes;
}

template <class Parse>
auto Routes::read_body(const HttpRequest& request, HttpExchange& exchange, const Parse& parse)
    -> decltype(parse(std::string_view(), Sender())) {
  if (exchange.body().empty()) return http_refusal(400, "the request has no body");
  Sender sender{.is_disconnected = [&] { return exchange.client_has_left(); }};
  sender.identity = TRY(client_of(request));
  const std::pair<Admission*, uint64_t> sizes[] = {{&small_requests_, small_body_bytes},
                                                   {&medium_requests_, large_body_bytes},
                                                   {&large_requests_, body_limit()}};
  // A body's decompressed size is unknown, so try the size classes from the smallest up.
  for (const auto& [admission, most_bytes] : sizes) {
    if (exchange.body().size() > most_bytes) continue;
    const auto turn = TRY(admission->wait_to_enter(exchange));
    TRY(scheduler_.availability());
    const std::optional<std::string> body =
        TRY(decompressed_body(exchange.body(), request.header("content-encoding"), most_bytes));
    if (!body) continue;
    exchange.drop_body();
    auto parsed = parse(*body, sender);
    if (exchange.client_has_left()) return client_disconnected();
    return parsed;
  }
  return body_too_large(body_limit());
}

// A request has a place in the queue only while the model has work to do for it: not while it is
// sent or parsed, nor while its reply is read.
template <class MakeReply>
Status Routes::generate(const HttpRequest& request, HttpExchange& exchange, ApiRequest parsed,
                        const MakeReply& make_reply) {
  HeldPlaces places;
  places.in_queue = TRY(queue_.enter(exchange));
  if (parsed.media) places.for_media = TRY(media_.encode(parsed, *served_.media, exchange));
  const std::shared_ptr<RequestHandle> ticket = TRY(scheduler_.submit(std::move(parsed)));
  const auto cancel = [](RequestHandle* ended) { ended->cancel(); };
  const std::unique_ptr<RequestHandle, decltype(cancel)> cancels_at_the_end(ticket.get(), cancel);
  const ApiRequest& asked = ticket->request;
  auto reply = make_reply(asked);
  if (asked.streams) {
    HttpHeaders headers = {{"Content-Type", "text/event-stream"},
                           {"Cache-Control", "no-cache"},
                           {"X-Accel-Buffering", "no"}};  // The last is for nginx.
    settings_.cors.add_headers(request, headers);
    exchange.begin_stream(std::move(headers));
    exchange.stream(first_events(reply));
  }
  ReplyTotals totals;
  for (const std::vector<TokenId>& prompt : asked.prompts) totals.prompt_tokens += prompt.size();
  Result<std::string> last = follow_ticket(*ticket, reply, std::move(places), totals, exchange);
  metrics_.add(totals);
  if (!asked.streams) {
    TRY(last.status());
    Admission::Place turn;
    if (asked.job.alternatives) turn = TRY(large_replies_.wait_to_enter(exchange));
    exchange.respond(finished(request, json_response(200, reply.document())));
    log(request, 200, reply.summary());
    return {};
  }
  const int status = last.ok() ? 200 : http_status_of(last.finding());
  metrics_.count_response(route_of(request.path).path, status);
  exchange.stream(last.ok() ? last.take() : events_of_fault(reply, last.finding()));
  log(request, status, last.ok() ? reply.summary() : last.finding().message);
  return {};
}

Status Routes::answer_completion(const HttpRequest& request, HttpExchange& exchange, Route route) {
  TRY(queue_.check_room());
  ApiRequest parsed =
      TRY(read_body(request, exchange, [&](std::string_view body, const Sender& sender) {
        return parse_request(route, body, served_, fresh_seed(), sender);
      }));
  return generate(request, exchange, std::move(parsed), [&](const ApiRequest& asked) {
    return ApiReply(asked, served_, fresh_bits(), std::time(nullptr));
  });
}

Status Routes::answer_response(const HttpRequest& request, HttpExchange& exchange) {
  TRY(queue_.check_room());
  ResponsesRequest parsed =
      TRY(read_body(request, exchange, [&](std::string_view body, const Sender& sender) {
        return parse_responses_request(body, served_, fresh_seed(), sender);
      }));
  const Status status =
      generate(request, exchange, std::move(parsed.chat), [&](const ApiRequest& asked) {
        return ResponsesReply(asked, std::move(parsed.echoed), served_, fresh_bits(),
                              std::time(nullptr));
      });
  return status.ok() ? Status() : parsed.names.translated(status.finding());
}

Status Routes::answer_post(const HttpRequest& request, HttpExchange& exchange) {
  const Endpoint endpoint = route_of(request.path).endpoint;
  if (endpoint == Endpoint::responses) return answer_response(request, exchange);
  if (endpoint == Endpoint::chat) return answer_completion(request, exchange, Route::chat);
  if (endpoint == Endpoint::completions)
    return answer_completion(request, exchange, Route::completions);
  const auto document_for = [&](std::string_view body,
                                const Sender& sender) -> Result<std::string> {
    if (endpoint == Endpoint::tokenize)
      return to_json_text(TRY(tokenize_route(body, served_, sender)));
    if (endpoint == Endpoint::detokenize) return to_json_text(TRY(detokenize_route(body, served_)));
    return to_json_text(TRY(apply_template_route(body, served_, sender)));
  };
  std::string document = TRY(read_body(request, exchange, document_for));
  log(request, 200, fmt::format("{} bytes", document.size()));
  exchange.respond(finished(request, json_response(200, std::move(document))));
  return {};
}

void Routes::answer(const HttpRequest& request, HttpExchange& exchange) {
  const Status status = answer_post(request, exchange);
  if (!status.ok()) exchange.respond(refuse(request, status.finding()));
}

}  // namespace plumb::server
