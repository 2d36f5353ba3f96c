#include "server/http_front.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <future>
#include <random>
#include <utility>

#include "base/json_text.h"
#include "base/strings.h"
#include "server/api_reply.h"
#include "server/connection.h"

namespace plumb::server {
namespace {

using HttpRequest = httplib::Request;
using HttpResponse = httplib::Response;

constexpr const char* json_type = "application/json";
constexpr std::pair<const char*, Route> post_routes[] = {{"/v1/chat/completions", Route::chat},
                                                         {"/v1/completions", Route::completions}};

Finding http_refusal(int status, std::string message) {
  return failure(Code::bad_request, std::move(message), {{"http_status", status}});
}

Finding body_too_large() {
  return http_refusal(413, "the body is larger than " + format_byte_size(most_body_bytes));
}

// In a time that does not tell where they differ.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ secret[i % secret.size()];
  return difference == 0;
}

// Browsers name the page behind every POST, or say "null". Other schemes are those of extensions
// and desktop programs, which the user installed.
bool is_remote_page(std::string_view origin_header) {
  const std::string origin = lower_case(origin_header);
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return origin == "null";
  const std::optional<Address> site = Address::parse(origin.substr(origin.find("//") + 2));
  return !site || !(site->is_loopback() || site->host.ends_with(".localhost"));
}

// A page needs no consent to send a request, so listening on loopback does not keep it out.
Status check_origin(const HttpRequest& request) {
  const std::string origin = request.get_header_value("Origin");
  if (!is_remote_page(origin)) return {};
  return failure(Code::bad_request, "a web page may not use a server that has no API key",
                 {{"http_status", 403}, {"origin", shortened(origin, 80)}},
                 "if the page is yours, set --api-key and use a proxy at the page's own origin");
}

uint64_t fresh_bits() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

Result<std::string> read_body(const httplib::ContentReader& reader) {
  std::string body;
  bool fits = true;
  const bool complete = reader([&](const char* bytes, size_t size) {
    fits = body.size() + size <= most_body_bytes;
    if (fits) body.append(bytes, size);
    return fits;
  });
  if (!fits) return body_too_large();
  if (!complete) return http_refusal(400, "the body did not arrive whole, or in time");
  BoundedServer::current().end_body();
  return body;
}

struct Attendance {
  std::atomic<uint64_t> places = 0;
  std::atomic<uint64_t> unanswered = 0;
};

// A request's place among those that the server has taken on. Giving it up cancels its work.
struct Admitted {
  explicit Admitted(Attendance& attendance) : all(attendance), place(++all.places) {
    ++all.unanswered;
  }
  Admitted(const Admitted&) = delete;
  Admitted& operator=(const Admitted&) = delete;
  ~Admitted() {
    give_up_place();
    if (ticket) ticket->cancel();
    --all.unanswered;
  }

  void give_up_place() {
    if (std::exchange(place, 0) != 0) --all.places;
  }

  // Passes on the events of a stream as they come, until the reply is complete.
  Status follow(const std::function<bool(std::string_view)>& send) {
    while (!reply->is_complete()) {
      std::string events;
      for (Piece& piece : TRY(ticket->take(0.1))) events += reply->add(std::move(piece));
      if (reply->is_complete()) give_up_place();  // Before the client can ask again.
      const bool sent = events.empty() || send(events);
      if (!reply->is_complete() && (!sent || BoundedServer::current().client_has_left())) {
        return http_refusal(499, "the client left");
      }
    }
    return {};
  }

  Attendance& all;
  uint64_t place;
  std::shared_ptr<Ticket> ticket;
  std::unique_ptr<ApiReply> reply;
};

class Routes final : public HttpFront {
 public:
  Routes(FrontSettings settings, const Offer& offer, Scheduler& scheduler)
      : settings_(std::move(settings)),
        offer_(offer),
        scheduler_(scheduler),
        server_(settings_.most_requests + spare_connections) {
    using Handling = httplib::Server::HandlerResponse;
    server_.set_pre_routing_handler([this](const HttpRequest& request, HttpResponse& response) {
      const Result<bool> answered = answer_at_once(request, response);
      if (!answered.ok()) refuse(request, answered.finding(), response);
      return answered.ok() && !*answered ? Handling::Unhandled : Handling::Handled;
    });
    for (const auto& each : post_routes) {
      server_.Post(each.first,
                   [this, route = each.second](const HttpRequest& request, HttpResponse& response,
                                               const httplib::ContentReader& reader) {
                     const Status status = complete(route, request, reader, response);
                     if (!status.ok()) refuse(request, status.finding(), response);
                   });
    }
    server_.set_exception_handler(
        [this](const HttpRequest& request, HttpResponse& response, const auto&) {
          refuse(request, failure(Code::internal_error, "the server could not make the reply"),
                 response);
        });
    const httplib::Server::Handler for_the_library = [this](const HttpRequest& request,
                                                            HttpResponse& response) {
      if (!response.body.empty()) return;
      refuse(request, http_refusal(response.status, "the request is not sound HTTP"), response);
    };
    server_.set_error_handler(for_the_library);
    server_.set_post_routing_handler([](const HttpRequest&, HttpResponse& response) {
      if (BoundedServer::current().can_go_on()) return;
      response.headers.erase("Keep-Alive");
      response.headers.erase("Connection");
      response.set_header("Connection", "close");
    });
  }

  Routes(const Routes&) = delete;
  Routes& operator=(const Routes&) = delete;

  ~Routes() override {
    // The library cuts streams off once it is stopped, so those that are ending go first.
    for (int waits = 0; admitted_.unanswered != 0 && waits < 100; ++waits)
      std::this_thread::sleep_for(moment);
    // It also ignores a stop that comes before its thread has started.
    while (listener_.valid() && listener_.wait_for(moment) == std::future_status::timeout) {
      if (!closed_ && server_.is_running()) {
        server_.close();
        closed_ = true;
      }
    }
  }

  Status start() {
    errno = 0;
    const int port = server_.bind(settings_.address.host, settings_.address.port);
    if (port < 0) {
      const std::string reason = errno == 0 ? "the host is unknown" : std::strerror(errno);
      return failure(Code::cannot_listen,
                     fmt::format("cannot listen on {}: {}", settings_.address.text(), reason),
                     {{"address", settings_.address.text()}, {"reason", reason}});
    }
    settings_.address.port = static_cast<uint16_t>(port);
    listener_ = std::async(std::launch::async, [this] { server_.listen_after_bind(); });
    return {};
  }

  const Address& address() const override { return settings_.address; }

 private:
  static constexpr uint64_t spare_connections = 512;  // Idle ones, and those being turned away.
  static constexpr std::chrono::milliseconds moment{10};

  void log(const HttpRequest& request, int status, std::string_view what) const {
    if (!settings_.log) return;
    settings_.log(fmt::format("{} {} {}: {}", shortened(request.method, 10),
                              shortened(request.path, 80), status, what));
  }

  void refuse(const HttpRequest& request, const Finding& finding, HttpResponse& response) const {
    response.status = http_status_of(finding);
    if (response.status == 401) response.set_header("WWW-Authenticate", "Bearer");
    if (response.status == 429 || response.status == 503) response.set_header("Retry-After", "1");
    response.set_content(error_document(finding), json_type);
    if (request.path != "/health") log(request, response.status, finding.message);
  }

  Status check_client(const HttpRequest& request) const {
    if (!settings_.api_key) return check_origin(request);
    constexpr std::string_view scheme = "bearer ";
    const std::string header = request.get_header_value("Authorization");
    if (lower_case(header).starts_with(scheme) &&
        is_same_secret(trimmed(std::string_view(header).substr(scheme.size())),
                       *settings_.api_key)) {
      return {};
    }
    return failure(Code::bad_api_key,
                   header.empty() ? "the request has no API key" : "the API key is wrong");
  }

  // All that needs no body. False for a request that goes on to complete().
  Result<bool> answer_at_once(const HttpRequest& request, HttpResponse& response) const {
    const std::string& path = request.path;
    const bool is_health = path == "/health" || path == "/v1/health";
    const bool is_one_model = path == "/v1/models/" + offer_.name;
    if (!is_health) TRY(check_client(request));
    const auto is_path = [&](const auto& each) { return path == each.first; };
    const bool posts = std::ranges::any_of(post_routes, is_path);
    if (!posts && !is_health && !is_one_model && path != "/v1/models") {
      return http_refusal(404,
                          "there is no such route; there are /v1/chat/completions, "
                          "/v1/completions, /v1/models and /health");
    }
    if (posts ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", posts ? "POST" : "GET, HEAD");
      return http_refusal(405, posts ? "this route takes POST" : "this route takes GET");
    }
    TRY(scheduler_.availability());
    if (posts) return false;
    Json document = model_document(offer_, started_);
    if (is_health) {
      Json::Object health = scheduler_.load_figures();
      health.emplace(health.begin(), "status", "ok");
      document = std::move(health);
    } else if (!is_one_model) {
      document = Json::Object{{"object", "list"}, {"data", Json::Array(1, document)}};
    }
    response.status = 200;
    response.set_content(to_json_text(document), json_type);
    return true;
  }

  Result<ApiRequest> read_request(Route route, const HttpRequest& request,
                                  const httplib::ContentReader& reader) {
    if (!BoundedServer::current().has_unread_body())
      return http_refusal(400, "the request has no body");
    if (request.has_header("Content-Length")) {
      const auto length = parse_count(request.get_header_value("Content-Length"));
      if (!length) return http_refusal(400, "Content-Length is not a number");
      if (*length > most_body_bytes) return body_too_large();
    }
    const std::string body = TRY(read_body(reader));
    std::unique_lock turn(large_documents_, std::defer_lock);
    if (body.size() > most_body_bytes / 64) turn.lock();
    TRY(scheduler_.availability());
    return parse_request(route, body, offer_, fresh_bits() >> 11);  // JavaScript has 53 bits.
  }

  Status complete(Route route, const HttpRequest& request, const httplib::ContentReader& reader,
                  HttpResponse& response) {
    auto admitted = std::make_shared<Admitted>(admitted_);
    if (admitted->place > settings_.most_requests) {
      return failure(Code::server_busy, "the server's queue is full",
                     {{"most_requests", settings_.most_requests}});
    }
    admitted->ticket = TRY(scheduler_.submit(TRY(read_request(route, request, reader))));
    admitted->reply = std::make_unique<ApiReply>(admitted->ticket->request, offer_, fresh_bits(),
                                                 std::time(nullptr));
    response.status = 200;
    if (!admitted->ticket->request.streams) {
      TRY(admitted->follow(nullptr));
      std::unique_lock turn(large_documents_, std::defer_lock);
      if (admitted->ticket->request.job.alternatives) turn.lock();
      response.set_content(admitted->reply->document(), json_type);
      log(request, 200, admitted->reply->summary());
      return {};
    }
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");  // For nginx.
    const auto provider = [this, &request, admitted](size_t, httplib::DataSink& sink) {
      stream(request, *admitted, sink);
      return true;
    };
    // HTTP/1.0 has no chunks, and nginx speaks it unless told not to.
    if (request.version == "HTTP/1.0") {
      BoundedServer::current().end_after_reply();
      response.set_content_provider("text/event-stream", provider);
    } else {
      response.set_chunked_content_provider("text/event-stream", provider);
    }
    return {};
  }

  void stream(const HttpRequest& request, Admitted& admitted, httplib::DataSink& sink) const {
    const auto send = [&](std::string_view events) {
      return sink.write(events.data(), events.size());
    };
    const Status status = admitted.follow(send);
    if (status.ok()) {
      log(request, 200, admitted.reply->summary());
    } else {
      send(event_of(error_document(status.finding())));
      log(request, http_status_of(status.finding()), status.finding().message);
    }
    sink.done();
  }

  FrontSettings settings_;
  const Offer& offer_;
  Scheduler& scheduler_;
  const int64_t started_ = std::time(nullptr);
  Attendance admitted_;
  std::mutex large_documents_;  // As values they take many times their size, so they take turns.
  BoundedServer server_;
  std::future<void> listener_;
  bool closed_ = false;
};

}  // namespace

Result<std::unique_ptr<HttpFront>> HttpFront::open(FrontSettings settings, const Offer& offer,
                                                   Scheduler& scheduler) {
  auto routes = std::make_unique<Routes>(std::move(settings), offer, scheduler);
  TRY(routes->start());
  return routes;
}

}  // namespace plumb::server
