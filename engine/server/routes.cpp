#include "server/routes.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "server/access.h"
#include "server/request_body.h"

namespace plumb::server {
namespace {

constexpr uint64_t small_body_bytes = 256 << 10;

std::optional<Route> post_route(std::string_view path) {
  if (path == "/v1/chat/completions") return Route::chat;
  if (path == "/v1/completions") return Route::completions;
  return std::nullopt;
}

bool is_health_route(std::string_view path) { return path == "/health" || path == "/v1/health"; }

HttpResponse json_response(int status, std::string document) {
  return {status, {{"Content-Type", "application/json"}}, std::move(document)};
}

// Passes on the events of a stream as they come, until the reply is complete.
Status follow_ticket(RequestHandle& ticket, ApiReply& reply, Admission::Place place,
                     HttpExchange& exchange) {
  while (!reply.is_complete()) {
    if (exchange.client_has_left()) return client_disconnected();
    std::string events;
    for (ReplyChunk& piece : TRY(ticket.take(0.1))) events += reply.add(std::move(piece));
    if (reply.is_complete()) place.reset();  // Before the client can ask again.
    exchange.stream(std::move(events));
  }
  return {};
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

HttpResponse Routes::refuse(const HttpRequest& request, const Finding& finding) {
  const int status = http_status_of(finding);
  HttpResponse response = json_response(status, error_document(finding));
  if (status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  if (status == 405) response.headers["Allow"] = post_route(request.path) ? "POST" : "GET, HEAD";
  if (status == 429 || status == 503) response.headers["Retry-After"] = "1";
  if (request.path != "/health") log(request, status, finding.message);
  return response;
}

// The answer to a GET, or nullopt for a valid POST, whose body is still to be read.
Result<std::optional<Json>> Routes::document_for(const HttpRequest& request) const {
  const std::string& path = request.path;
  const bool is_health = is_health_route(path);
  const bool is_one_model = path == "/v1/models/" + served_.name;
  const bool posts = post_route(path).has_value();
  if (!is_health) TRY(identify_client(request, settings_.api_keys));
  if (!posts && !is_health && !is_one_model && path != "/v1/models") {
    return http_refusal(404,
                        "there is no such route; there are /v1/chat/completions, "
                        "/v1/completions, /v1/models and /health");
  }
  if (posts ? request.method != "POST" : request.method != "GET" && request.method != "HEAD")
    return http_refusal(405, posts ? "this route takes POST" : "this route takes GET");
  TRY(scheduler_.availability());
  if (posts) return std::nullopt;
  if (is_health) {
    Json::Object health = scheduler_.queue_stats();
    health.emplace(health.begin(), "status", "ok");
    return Json(std::move(health));
  }
  const Json model = model_document(served_, started_);
  return is_one_model ? model : Json::Object{{"object", "list"}, {"data", Json::Array(1, model)}};
}

std::optional<HttpResponse> Routes::answer_head(const HttpRequest& request) {
  const Result<std::optional<Json>> document = document_for(request);
  if (!document.ok()) return refuse(request, document.finding());
  if (!*document) return std::nullopt;
  return json_response(200, to_json_text(**document));
}

Result<ApiRequest> Routes::read_request(const HttpRequest& request, HttpExchange& exchange) {
  if (exchange.body().empty()) return http_refusal(400, "the request has no body");
  Sender sender{.is_disconnected = [&] { return exchange.client_has_left(); }};
  sender.identity = TRY(identify_client(request, settings_.api_keys));
  const uint64_t seed = fresh_bits() >> 11;  // JavaScript has 53 bits.
  const std::pair<Admission*, uint64_t> sizes[] = {{&small_requests_, small_body_bytes},
                                                   {&medium_requests_, large_body_bytes},
                                                   {&large_requests_, most_body_bytes}};
  // A body's decompressed size is unknown, so try the size classes from the smallest up.
  for (const auto& [admission, most_bytes] : sizes) {
    if (exchange.body().size() > most_bytes) continue;
    const auto turn = TRY(admission->wait_to_enter(exchange));
    TRY(scheduler_.availability());
    const std::optional<std::string> body =
        TRY(decompressed_body(exchange.body(), request.header("content-encoding"), most_bytes));
    if (!body) continue;
    exchange.drop_body();
    Result<ApiRequest> parsed =
        parse_request(post_route(request.path).value(), *body, served_, seed, sender);
    if (exchange.client_has_left()) return client_disconnected();
    return parsed;
  }
  return body_too_large();
}

// A request has a place in the queue only while the model has work to do for it: not while it is
// sent or parsed, nor while its reply is read.
Status Routes::complete(const HttpRequest& request, HttpExchange& exchange) {
  TRY(queue_.check_room());
  ApiRequest parsed = TRY(read_request(request, exchange));
  Admission::Place place = TRY(queue_.enter(exchange));
  const std::shared_ptr<RequestHandle> ticket = TRY(scheduler_.submit(std::move(parsed)));
  const auto cancel = [](RequestHandle* ended) { ended->cancel(); };
  const std::unique_ptr<RequestHandle, decltype(cancel)> cancels_at_the_end(ticket.get(), cancel);
  ApiReply reply(ticket->request, served_, fresh_bits(), std::time(nullptr));
  if (ticket->request.streams) {
    exchange.begin_stream({{"Content-Type", "text/event-stream"},
                           {"Cache-Control", "no-cache"},
                           {"X-Accel-Buffering", "no"}});  // The last is for nginx.
    if (const Status status = follow_ticket(*ticket, reply, std::move(place), exchange);
        !status.ok()) {
      exchange.stream(event_of(refuse(request, status.finding()).body));
      return {};
    }
  } else {
    TRY(follow_ticket(*ticket, reply, std::move(place), exchange));
    Admission::Place turn;
    if (ticket->request.job.alternatives) turn = TRY(large_replies_.wait_to_enter(exchange));
    exchange.respond(json_response(200, reply.document()));
  }
  log(request, 200, reply.summary());
  return {};
}

void Routes::answer(const HttpRequest& request, HttpExchange& exchange) {
  const Status status = complete(request, exchange);
  if (!status.ok()) exchange.respond(refuse(request, status.finding()));
}

}  // namespace plumb::server
