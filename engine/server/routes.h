#pragma once

#include "server/access/cors.h"
#include "server/admission.h"
#include "server/api_reply.h"
#include "server/endpoints/metrics.h"
#include "server/media/media_queue.h"
#include "server/scheduler.h"

namespace plumb::server {

struct RouteSettings {
  std::vector<std::string> api_keys;  // With none, no key is asked for.
  CorsPolicy cors;
  uint64_t most_requests = 0;                        // Running and waiting.
  std::function<void(const std::string& line)> log;  // May be empty; any thread calls it.
};

// Decides who may ask what, and takes a request from its body to its answer.
class Routes final : public HttpHandler {
 public:
  // `served` and `scheduler` must outlive it. Until the scheduler is first available, it reads only
  // the name in `served`.
  Routes(RouteSettings settings, const ServedModel& served, Scheduler& scheduler);

  std::optional<HttpResponse> answer_head(const HttpRequest& request) override;
  HttpResponse refuse(const HttpRequest& request, const Finding& finding) override;
  uint64_t body_limit() const override;
  void answer(const HttpRequest& request, HttpExchange& exchange) override;

 private:
  Result<std::string> client_of(const HttpRequest& request) const;
  Result<std::optional<HttpResponse>> response_to_head(const HttpRequest& request) const;
  HttpResponse metrics_response() const;
  HttpResponse finished(const HttpRequest& request, HttpResponse response);

  template <class Parse>
  auto read_body(const HttpRequest& request, HttpExchange& exchange, const Parse& parse)
      -> decltype(parse(std::string_view(), Sender()));
  template <class MakeReply>
  Status generate(const HttpRequest& request, HttpExchange& exchange, ApiRequest parsed,
                  const MakeReply& make_reply);
  Status answer_completion(const HttpRequest& request, HttpExchange& exchange, Route route);
  Status answer_response(const HttpRequest& request, HttpExchange& exchange);
  Status answer_post(const HttpRequest& request, HttpExchange& exchange);
  void log(const HttpRequest& request, int status, std::string_view what) const;

  RouteSettings settings_;
  const ServedModel& served_;
  Scheduler& scheduler_;
  const int64_t started_;
  Metrics metrics_;
  MediaQueue media_;
  Admission queue_;
  // Parsed JSON takes many times the size of its text, so concurrency is limited by size class.
  Admission small_requests_{4};
  Admission medium_requests_{2};
  Admission large_requests_{1};
  Admission large_replies_{1};
};

}  // namespace plumb::server
