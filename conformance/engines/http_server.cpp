#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "conformance/engines/endpoint.h"
#include "conformance/engines/launched.h"
#include "hub/http.h"
#include "platform/loopback.h"
#include "platform/pause.h"
#include "platform/process.h"

namespace plumb {
namespace {

class HttpServer final : public Endpoint {
 public:
  HttpServer(Url base, const Setup& setup, double seconds)
      : base_(std::move(base)), setup_(setup), seconds_(seconds) {
    settings_.token = setup.api_key;
    settings_.token_origin = base_.origin;
    const std::string_view host =
        std::string_view(base_.origin).substr(base_.origin.find("://") + 3);
    settings_.ignores_proxy =
        host.starts_with("127.") || host.starts_with("localhost") || host.starts_with("[::1]");
  }

  Result<Answer> exchange(std::string_view path, const std::string* body) const override {
    const double start = monotonic_seconds();
    HttpReply reply = send(path, body);
    if (reply.transfer.ok())
      return Answer{reply.code, setup_.without_credentials(std::move(reply.body))};
    TRY(check_interrupt());
    const bool timed_out = monotonic_seconds() - start >= seconds_for(body);
    if (const auto ending = process ? process->ending(timed_out ? 0 : 1) : std::nullopt) {
      return engine_ended(*ending, log(), false);
    }
    if (timed_out) return engine_hung(seconds_for(body), log());
    if (reply.code != 0) return bad_reply("breaks off, or is too long");
    return failure(Code::engine_died, "the engine has stopped answering",
                   {{"reason", reason_of(reply)}},
                   "see its log; with --launch its last lines are shown here");
  }

  std::string without_key(std::string text) const override {
    return setup_.without_key(std::move(text));
  }

  Status check_vacant(std::string_view path) const {
    if (send(path, nullptr).code == 0) return {};
    return failure(Code::engine_unreachable,
                   "another server already answers where the engine is to start",
                   {{"url", base_.shown()}}, "stop it, or use {port} in the command and no URL");
  }

  Status wait_until_ready(std::string_view path) const {
    constexpr int loading = 503;
    for (const double start = monotonic_seconds(); monotonic_seconds() - start < seconds_;) {
      const HttpReply reply = send(path, nullptr);
      if (const auto ending = process ? process->ending(0) : std::nullopt)
        return engine_ended(*ending, log(), true);
      if (reply.code != 0 && reply.code != loading) return {};
      TRY(pause_for(0.05));
      if (!process && reply.code == 0) {
        return failure(Code::engine_unreachable, "the engine cannot be reached",
                       {{"url", base_.shown()}, {"reason", reason_of(reply)}});
      }
    }
    Finding finding = engine_hung(seconds_, log());
    finding.add_evidence("url", base_.shown());
    finding.fix += ". If it listens elsewhere, put {port} in its command, or its URL in --engine";
    return finding;
  }

  std::shared_ptr<TemporaryFolder> folder;
  std::unique_ptr<Service> process;

 private:
  static Json reason_of(const HttpReply& reply) {
    const Finding cause = reply_failure(reply);
    return cause.evidence["reason"].is_null() ? cause.message : cause.evidence["reason"];
  }

  std::string log() const { return process ? without_key(process->log()) : ""; }

  double seconds_for(const std::string* body) const {
    constexpr size_t bytes_per_token = 4;  // As text or as an id.
    return seconds_ * setup_.patience_for(body != nullptr ? body->size() / bytes_per_token : 0);
  }

  HttpReply send(std::string_view path, const std::string* body) const {
    const size_t mark = std::min(path.find('?'), path.size());
    HttpRequest request{
        url_under(base_, path.substr(1, mark - 1), path.substr(std::min(mark + 1, path.size())))};
    request.follow = [](const HttpReply&, const Url&) { return false; };
    if (body != nullptr) {
      request.method = HttpRequest::Method::post;
      request.headers = {"Content-Type: application/json", "Expect:"};
      request.posted = *body;
    }
    HttpSettings settings = settings_;
    settings.timeouts.stall = seconds_for(body);
    return HttpClient(settings).send(request);
  }

  Url base_;
  Setup setup_;
  double seconds_;
  HttpSettings settings_;
};

// People copy the address that they give to a client, which ends in a route.
Result<Url> base_of(std::string url) {
  for (const std::string_view end :
       {"/", "/completions", "/completion", "/chat", "/generate", "/v1", "/api"}) {
    if (url.ends_with(end) && !url.ends_with("/" + std::string(end)))
      url.resize(url.size() - end.size());
  }
  if (auto parsed = parse_url(url)) return std::move(*parsed);
  return failure(Code::bad_usage, "the engine's address is not an http or https URL");
}

std::string fixed_url_of(const Setup& setup) {
  const auto flag = std::ranges::find(setup.command, "--port");
  if (setup.command.end() - flag > 1) return "http://127.0.0.1:" + flag[1];
  return std::string(setup.kind->usual_url);
}

Result<uint16_t> port_for(const Setup& setup) {
  if (!setup.is_launched()) return uint16_t{0};
  if (setup.url.empty() || setup.url.find("{port}") != std::string::npos)
    return free_loopback_port();
  const Url url = TRY(base_of(setup.url));
  return static_cast<uint16_t>(
      parse_count(url.origin.substr(url.origin.rfind(':') + 1)).value_or(80));
}

}  // namespace

Result<std::unique_ptr<Endpoint>> reach_server(const Setup& setup, const Served& served,
                                               const ServerStart& start) {
  Setup whole = setup;
  if (!start.variables.empty()) {
    whole.command.insert(whole.command.begin(), start.variables.begin(), start.variables.end());
    whole.command.insert(whole.command.begin(), "env");
  }
  std::string url = setup.url;
  if (url.empty()) url = whole.mentions("{port}") ? "http://127.0.0.1:{port}" : fixed_url_of(setup);
  whole.url = url;
  const uint16_t port = TRY(port_for(setup.is_launched() ? whole : setup));
  if (const size_t at = url.find("{port}"); at != std::string::npos)
    url.replace(at, 6, std::to_string(port));

  auto server = std::make_unique<HttpServer>(TRY(base_of(url)), setup, setup.seconds_for(served));
  if (setup.is_launched()) {
    TRY(server->check_vacant(start.ready_path));
    server->folder = start.folder;
    server->process = TRY(launch_engine(whole.words_for(served, port)));
  }
  TRY(server->wait_until_ready(start.ready_path));
  return server;
}

}  // namespace plumb
