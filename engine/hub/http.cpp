#include "hub/http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "base/strings.h"
#include "base/version.h"
#include "platform/process.h"
#include "platform/schannel.h"

namespace plumb {
namespace {

constexpr int redirect_limit = 10;
constexpr uint64_t header_limit = 256 << 10;
constexpr uint64_t body_limit = 16 << 20;   // Of a reply that is kept in memory.
constexpr uint64_t drain_limit = 64 << 10;  // An unwanted body is read, to keep the connection.
constexpr uint64_t min_progress_bytes = 1 << 10;  // Fewer bytes than this do not end a stall.
// The deadline of an in-memory reply, in stall timeouts.
constexpr double stalls_per_kept_reply = 4;

bool is_redirect(int code) {
  return code == 301 || code == 302 || code == 303 || code == 307 || code == 308;
}

bool is_certificate_error(CURLcode error) {
  return error == CURLE_PEER_FAILED_VERIFICATION || error == CURLE_SSL_CACERT_BADFILE;
}

bool may_pass(CURLcode error) {
  return !is_certificate_error(error) && error != CURLE_UNSUPPORTED_PROTOCOL &&
         error != CURLE_URL_MALFORMAT && error != CURLE_OUT_OF_MEMORY;
}

// The seconds until every spent quota is renewed, from `"api";r=0;t=55, "other";r=9;t=300`.
uint64_t rate_limit_reset(std::string quotas) {
  std::erase(quotas, ' ');
  std::ranges::replace(quotas, ',', '\n');
  uint64_t seconds = 0;
  for (const std::string_view quota : lines_in(quotas)) {
    const auto parameter = [&](std::string_view start) {
      const size_t at = quota.find(start);
      const std::string_view rest =
          at == std::string_view::npos ? "" : quota.substr(at + start.size());
      return parse_count(rest.substr(0, rest.find(';')));
    };
    if (parameter(";r=") == 0U) seconds = std::max(seconds, parameter(";t=").value_or(0));
  }
  return seconds;
}

}  // namespace

struct HttpClient::Connections {
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> pool{curl_multi_init(), curl_multi_cleanup};
};

// One request and its reply, with no redirect followed.
class HttpClient::Exchange {
 public:
  Exchange(CURLM* pool, const HttpSettings& settings, const HttpRequest& request, const Url& url,
           bool with_token, HttpReply& reply)
      : pool_(pool),
        settings_(settings),
        request_(request),
        url_(url),
        with_token_(with_token),
        reply_(reply) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  ~Exchange() {
    curl_multi_remove_handle(pool_, curl_);
    curl_easy_cleanup(curl_);
    curl_slist_free_all(headers_);
  }

  Status run() {
    if (!configure() || curl_multi_add_handle(pool_, curl_) != CURLM_OK)
      return broken(CURLE_OUT_OF_MEMORY);
    TRY(drive());
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_, CURLINFO_RETRY_AFTER, &seconds);
    reply_.retry_after =
        std::max<uint64_t>(std::max<curl_off_t>(seconds, 0),
                           rate_limit_reset(std::string(reply_.header("ratelimit"))));
    if (!stopped_.ok() || satisfied_) return stopped_;
    int left = 0;
    const CURLMsg* done = curl_multi_info_read(pool_, &left);
    const CURLcode result = done != nullptr ? done->data.result : CURLE_RECV_ERROR;
    if (result == CURLE_ABORTED_BY_CALLBACK) {  // Only verify_peer() ends it so.
      detail_ = {};
      return broken(CURLE_PEER_FAILED_VERIFICATION);
    }
    if (result != CURLE_OK) return broken(result);
    return has_headers_ ? Status() : broken(CURLE_WEIRD_SERVER_REPLY);
  }

 private:
  // False if libcurl has run out of memory.
  bool configure() {
    bool complete = true;
    const auto add = [&](const std::string& line) {
      curl_slist* longer = curl_slist_append(headers_, line.c_str());
      if (longer != nullptr) headers_ = longer;
      complete &= longer != nullptr;
    };
    add(fmt::format("User-Agent: plumbline/{}", version()));
    add("Accept-Encoding: identity");  // Sizes, ranges and hashes are of the file itself.
    if (with_token_) add("Authorization: Bearer " + settings_.token);
    for (const std::string& line : request_.headers) add(line);

    const auto set = [&](CURLoption option, auto value) {
      complete &= curl_easy_setopt(curl_, option, value) != CURLE_OUT_OF_MEMORY;
    };
    set(CURLOPT_URL, url_.text.c_str());
    set(CURLOPT_HTTPHEADER, headers_);
    set(CURLOPT_NOBODY, request_.method == HttpRequest::Method::head ? 1L : 0L);
    if (request_.method == HttpRequest::Method::post) {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.posted.size()));
      set(CURLOPT_POSTFIELDS, request_.posted.data());
    }
    if (settings_.ignores_proxy) set(CURLOPT_NOPROXY, "*");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_BUFFERSIZE, 512L << 10);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_HEADERFUNCTION, &deliver<&Exchange::take_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &deliver<&Exchange::take_body>);
    set(CURLOPT_WRITEDATA, this);
#if LIBCURL_VERSION_NUM >= 0x075700
    set(CURLOPT_QUICK_EXIT, 1L);  // Giving up must not wait for a name lookup that hangs.
#endif
    // For Schannel, which would refuse a proxy's certificate that names no revocation list.
    set(CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_REVOKE_BEST_EFFORT});
    if (!settings_.ca_file.empty()) set(CURLOPT_CAINFO, settings_.ca_file.c_str());
    if (!settings_.ca_folder.empty()) set(CURLOPT_CAPATH, settings_.ca_folder.c_str());
#ifdef _WIN32
    if (settings_.ca_file.empty() && url_.origin.starts_with("https:")) {
      set(CURLOPT_PREREQFUNCTION, &verify_peer);
      set(CURLOPT_PREREQDATA, this);
    }
#endif
    return complete;
  }

#ifdef _WIN32
  // After the handshake, and before the request with its token is sent.
  static int verify_peer(void* erased, char*, char*, int, int) {
    Exchange& self = *static_cast<Exchange*>(erased);
    const curl_tlssessioninfo* tls = nullptr;
    curl_easy_getinfo(self.curl_, CURLINFO_TLS_SSL_PTR, &tls);
    return tls != nullptr && tls->internals != nullptr &&
                   system_trusts_peer(tls->internals, self.url_.host)
               ? CURL_PREREQFUNC_OK
               : CURL_PREREQFUNC_ABORT;
  }
#endif

  // One clock covers lookup, connection, handshake, headers and body.
  Status drive() {
    const Timeouts& timeouts = settings_.timeouts;
    const double stall =
        request_.hurried ? std::min(timeouts.hurried, timeouts.stall) : timeouts.stall;
    const double start = alive_at_;
    while (true) {
      TRY(check_interrupt());
      int running = 0;
      const CURLMcode state = curl_multi_perform(pool_, &running);
      if (thrown_) std::rethrow_exception(thrown_);
      if (state != CURLM_OK) return broken(CURLE_OUT_OF_MEMORY);
      if (running == 0) return {};
      const double now = monotonic_seconds();
      if (now - alive_at_ > stall ||
          (!request_.on_body && now - start > stall * stalls_per_kept_reply)) {
        reply_.transient = true;
        return failure(Code::download_failed,
                       has_headers_ ? "the server stopped sending" : "the server does not answer",
                       {{"url", reply_.url}, {"server", url_.origin}, {"timeout_seconds", stall}});
      }
      curl_multi_poll(pool_, nullptr, 0, 50, nullptr);
    }
  }

  // No exception may cross libcurl's frames.
  template <Status (Exchange::*Take)(std::string_view)>
  static size_t deliver(char* bytes, size_t /*one*/, size_t count, void* erased) {
    Exchange& self = *static_cast<Exchange*>(erased);
    try {
      self.stopped_ = (self.*Take)({bytes, count});
    } catch (...) {
      self.thrown_ = std::current_exception();
    }
    return self.stopped_.ok() && !self.thrown_ && !self.satisfied_ ? count : count + 1;
  }

  Status take_header(std::string_view raw) {
    header_bytes_ += raw.size();
    if (header_bytes_ > header_limit) return too_long(header_limit);
    if (has_headers_) return {};  // A trailer.
    const std::string_view line = trimmed(raw);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      const std::string name = lower_case(line.substr(0, colon));
      std::string& value = reply_.headers[name];
      const bool continues_list = !value.empty() && (name == "link" || name == "ratelimit");
      value = (continues_list ? value + ", " : "") + std::string(trimmed(line.substr(colon + 1)));
      // Values are sent back in later requests, where they must stay on one line.
      std::erase_if(value, [](char c) { return c == '\r' || c == '\0'; });
    }
    if (!line.empty()) return {};

    long code = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &code);
    if (code < 200) {  // An interim reply; the real one follows.
      reply_.headers.clear();
      return {};
    }
    reply_.code = static_cast<int>(code);
    has_headers_ = true;
    satisfied_ = request_.method == HttpRequest::Method::get_without_body;
    if (code / 100 == 2 && request_.on_headers) TRY(request_.on_headers(reply_));
    alive_at_ = monotonic_seconds();
    return {};
  }

  Status take_body(std::string_view bytes) {
    const uint64_t before = std::exchange(body_bytes_, body_bytes_ + bytes.size());
    if (settings_.traffic) *settings_.traffic += bytes.size();
    if (reply_.code / 100 != 2) {
      satisfied_ = body_bytes_ > drain_limit;
      if (!satisfied_ && !request_.on_body) reply_.body += bytes;
    } else if (request_.on_body) {
      TRY(request_.on_body(bytes));
    } else {
      if (body_bytes_ > body_limit) return too_long(body_limit);
      reply_.body += bytes;
    }
    if (before / min_progress_bytes != body_bytes_ / min_progress_bytes)
      alive_at_ = monotonic_seconds();
    return check_interrupt();
  }

  Finding too_long(uint64_t limit) const {
    return failure(Code::download_failed, "the server's reply is longer than the limit",
                   {{"url", reply_.url}, {"limit", limit}}, "check the address");
  }

  Finding broken(CURLcode error) {
    reply_.transient = may_pass(error);
    if (error == CURLE_OUT_OF_MEMORY) {
      return failure(Code::insufficient_memory, "libcurl ran out of memory", {{"url", reply_.url}},
                     "free some memory, then run the command again to resume");
    }
    std::string_view reason = detail_.data();
    // The detail may quote a URL or a proxy setting, secrets and all.
    if (reason.empty() || reason.find_first_of("@?") != std::string_view::npos) {
      reason = curl_easy_strerror(error);
    }
    Evidence evidence{{"url", reply_.url}, {"server", url_.origin}, {"reason", reason}};
    if (is_certificate_error(error)) {
      return failure(Code::download_failed, "the server's certificate cannot be verified",
                     std::move(evidence),
                     "check the clock; behind a proxy, set CURL_CA_BUNDLE to its certificate");
    }
    return failure(Code::download_failed,
                   has_headers_ ? "the connection broke" : "the server cannot be reached",
                   std::move(evidence));
  }

  CURLM* pool_;
  const HttpSettings& settings_;
  const HttpRequest& request_;
  const Url& url_;
  bool with_token_;
  HttpReply& reply_;

  CURL* curl_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  double alive_at_ = monotonic_seconds();
  uint64_t header_bytes_ = 0;
  uint64_t body_bytes_ = 0;
  bool has_headers_ = false;
  bool satisfied_ = false;  // We hung up because we have all that we want.
  Status stopped_;
  std::exception_ptr thrown_;
};

HttpClient::HttpClient(HttpSettings settings) : settings_(std::move(settings)) {}
HttpClient::~HttpClient() = default;

void HttpClient::send_once(const HttpRequest& request, const Url& url, HttpReply& reply) {
  const auto exchange = [&](bool with_token) {
    reply.code = 0;
    reply.headers.clear();
    reply.body.clear();
    reply.transfer =
        Exchange(connections_->pool.get(), settings_, request, url, with_token, reply).run();
  };
  std::atomic<bool>* refused = settings_.token_refused.get();
  const bool with_token = !settings_.token.empty() && url.origin == settings_.token_origin &&
                          (refused == nullptr || !*refused);
  exchange(with_token);
  if (!with_token || refused == nullptr || reply.code != 401) return;
  exchange(false);
  if (reply.code != 0 && reply.code != 401 && reply.code != 429 && reply.code < 500)
    *refused = true;
}

// Redirects are followed here and not by libcurl, since each hop decides anew about the token.
HttpReply HttpClient::send(const HttpRequest& request) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (!connections_) connections_ = std::make_unique<Connections>();

  HttpReply reply{.url = request.url.shown()};
  const auto refuse = [&reply](const char* message) {
    reply.transfer = failure(Code::download_failed, message, {{"url", reply.url}},
                             "check the address, or tell whoever runs the server");
    return reply;
  };
  Url url = request.url;
  for (int hop = 0; hop <= redirect_limit; ++hop) {
    reply.elsewhere = url.origin != request.url.origin;
    send_once(request, url, reply);
    if (!reply.transfer.ok() || !is_redirect(reply.code)) return reply;

    const std::string location(reply.header("location"));
    const auto target = location.empty() ? std::nullopt : resolve_url(url, location);
    if (!target) return refuse("the server redirects to something that is no http or https URL");
    if (url.origin.starts_with("https:") && !target->origin.starts_with("https:")) {
      return refuse("the server redirects from https to plain http");
    }
    if (request.follow && !request.follow(reply, *target)) return reply;
    reply.redirect_headers.merge(reply.headers);
    url = *target;
  }
  return refuse("the server redirects without end");
}

std::string_view HttpReply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string_view HttpReply::earliest_header(std::string_view name) const {
  const auto found = redirect_headers.find(name);
  return found == redirect_headers.end() ? header(name) : found->second;
}

Finding reply_failure(const HttpReply& reply) {
  if (!reply.transfer.ok()) return reply.transfer.finding();
  Evidence evidence{{"url", reply.url}, {"http_status", reply.code}};
  if (reply.code == 401 || reply.code == 403) {
    return failure(Code::access_denied, "the server refuses access", std::move(evidence),
                   "check the address and its credentials; a signed link may have expired");
  }
  if (reply.code == 404 || reply.code == 410) {
    return failure(Code::file_not_found, "the server has no such file", std::move(evidence),
                   "check the address");
  }
  if (reply.retry_after != 0) evidence.emplace_back("retry_after_seconds", reply.retry_after);
  return failure(
      Code::download_failed,
      reply.code == 429 ? "the server asks for fewer requests" : "the server answers with an error",
      std::move(evidence),
      fmt::format("run the command again {}; it will resume",
                  reply.retry_after == 0 ? "later" : fmt::format("in {} s", reply.retry_after)));
}

}  // namespace plumb
