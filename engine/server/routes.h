#pragma once

#include "server/admission.h"
#include "server/api_reply.h"
#include "server/http.h"
#include "server/scheduler.h"

namespace plumb::server {

struct RouteSettings {
  std::vector<std::string> api_keys;                 // With none, no key is asked for.
  uint64_t most_requests = 0;                        // Running and waiting.
  std::function<void(const std::string& line)> log;  // May be empty; any thread calls it.
};

// OpenAI's routes, and /health.
class Routes final : public HttpHandler {
 public:
  // `served` and `scheduler` must outlive it.
  Routes(RouteSettings settings, const ServedModel& served, Scheduler& scheduler);

  std::optional<HttpResponse> answer_head(const HttpRequest& request) override;
  HttpResponse refuse(const HttpRequest& request, const Finding& finding) override;
  void answer(const HttpRequest& request, HttpExchange& exchange) override;

 private:
  Result<std::optional<Json>> document_for(const HttpRequest& request) const;
  Result<ApiRequest> read_request(const HttpRequest& request, HttpExchange& exchange);
  Status complete(const HttpRequest& request, HttpExchange& exchange);
  void log(const HttpRequest& request, int status, std::string_view what) const;

  RouteSettings settings_;
  const ServedModel& served_;
  Scheduler& scheduler_;
  const int64_t started_;
  Admission queue_;
  // Parsed JSON takes many times the size of its text, so concurrency is limited by size class.
  Admission small_requests_{4};
  Admission medium_requests_{2};
  Admission large_requests_{1};
  Admission large_replies_{1};
};

}  // namespace plumb::server
