#include "hub/range_fetch.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "hub/file_reply.h"
#include "hub/retry.h"

namespace plumb {
namespace {

constexpr uint64_t unsized_text_limit = 64 << 20;
constexpr const char* pull_first = "download the model with plumb pull, and give its path";

// Servers may send these without a length, and they are read whole in any case.
bool is_text_file(std::string_view name) {
  return name.ends_with(".json") || name.ends_with(".txt") || name.ends_with(".jinja");
}

class RangeFetch {
 public:
  RangeFetch(HttpClient& client, RemoteFile& file, const RangeRequest& order)
      : client_(client), file_(file), order_(order) {}

  Result<std::string> run() {
    Backoff backoff(client_.timeouts());
    while (true) {
      const uint64_t before = next();
      const HttpReply reply = attempt();
      if (!reply.transfer.ok() && !reply.transient) return reply.transfer;
      if (file_.version.size && next() >= std::min(order_.needed_end, *file_.version.size)) break;
      if (!file_.version.size && looks_like_web_page(bytes_) && reply.succeeded()) break;
      if (!file_.version.size && reply.succeeded()) return no_length();

      if (next() > before && file_.version.size) backoff.note_progress();
      if (!file_.version.size) bytes_.clear();
      // Signed links to storage expire, and asking again brings a new one.
      const bool may_pass = reply.succeeded() || worth_retrying(reply) || misjudged_end_ ||
                            (reply.code == 403 && reply.elsewhere);
      if (!may_pass || order_.hurried || !TRY(backoff.wait(reply.retry_after))) {
        return reply.succeeded() ? fault("the server sends less than it announces", {})
                                 : reply_failure(reply);
      }
    }
    return std::move(bytes_);
  }

 private:
  uint64_t next() const { return order_.first + bytes_.size(); }

  HttpReply attempt() {
    end_ = std::min(order_.wanted_end, file_.version.size.value_or(UINT64_MAX));
    HttpRequest request{.url = file_.url, .hurried = order_.hurried};
    // An empty file has no range, and is asked for its first byte to no avail.
    request.headers = {fmt::format("Range: bytes={}-{}", next(), std::max(end_, next() + 1) - 1)};
    request.on_headers = [this](const HttpReply& reply) { return accept(reply); };
    request.on_body = [this](std::string_view bytes) { return take(bytes); };
    hung_up_ = false;
    misjudged_end_ = false;

    HttpReply reply = client_.send(request);
    if (hung_up_) reply.transfer = {};
    if (reply.succeeded() && !hung_up_ && !file_.version.size && is_whole_text(reply)) {
      file_.version.size = position_;
    }
    if (reply.code == 416 && reply.transfer.ok()) reply.transfer = accept_refusal(reply);
    return reply;
  }

  bool is_whole_text(const HttpReply& reply) const {
    return reply.code == 200 && is_text_file(file_.name);
  }

  Status accept(const HttpReply& reply) {
    TRY(check_not_compressed(reply));
    FileVersion seen = version_of(reply);
    seen.size = parse_count(reply.header("content-length"));
    position_ = 0;
    file_.ignores_ranges = reply.code != 206;
    if (reply.code == 206) {
      const ContentRange range = parse_content_range(reply.header("content-range"));
      TRY(check_range(reply, range, seen.size));
      position_ = next();
      end_ = std::min(end_, *range.last + 1);
      seen.size = range.total;
    }
    TRY(hold_to_version(seen));
    if (!file_.version.size && is_whole_text(reply)) end_ = unsized_text_limit;
    end_ = std::min(end_, file_.version.size.value_or(end_));
    return {};
  }

  Status check_range(const HttpReply& reply, const ContentRange& range,
                     std::optional<uint64_t> length) const {
    if (range.first == next() && range.last && *range.last >= next() &&
        *range.last < range.total.value_or(UINT64_MAX) &&
        (!length || *length == *range.last - next() + 1)) {
      return {};
    }
    return fault(
        "the server sends another range than was asked for",
        {{"offset", next()}, {"content_range", shortened(reply.header("content-range"), 80)}});
  }

  // An empty file has no range to give, and some servers refuse one that runs past the end.
  Status accept_refusal(const HttpReply& reply) {
    auto size = parse_content_range(reply.header("content-range")).total;
    if (!size && !file_.version.size) return no_length();
    misjudged_end_ = size && !file_.version.size;
    return hold_to_version({.size = size});
  }

  Status hold_to_version(const FileVersion& seen) {
    FileVersion& known = file_.version;
    if (known.size && seen.size && known.size != seen.size) {
      return changed({{"expected_bytes", *known.size}, {"file_bytes", *seen.size}});
    }
    if (!known.size) known.size = seen.size;
    if (file_.immutable) return {};
    // Compare by the strongest validator that both replies have.
    for (const auto sign :
         {&FileVersion::checksum, &FileVersion::etag, &FileVersion::last_modified}) {
      if ((seen.*sign).empty()) continue;
      if (known.*sign == seen.*sign) break;
      if (!(known.*sign).empty()) {
        return changed({{"version_before", shortened(known.*sign, 80)},
                        {"version_now", shortened(seen.*sign, 80)}});
      }
      known.*sign = seen.*sign;
    }
    return {};
  }

  Status take(std::string_view bytes) {
    const uint64_t start = position_;
    position_ += bytes.size();
    if (const uint64_t end = std::min(position_, end_); end > next()) {
      bytes_ += bytes.substr(next() - start, end - next());
    }
    // A reply that ends where we do is left to finish, which keeps the connection.
    hung_up_ = position_ > end_;
    return hung_up_ ? fault("the rest of the reply is not needed", {}) : Status();
  }

  Finding fault(const char* message, Evidence evidence, const char* fix = pull_first) const {
    evidence.insert(evidence.begin(), {"file", file_.name});
    return failure(Code::download_failed, message, std::move(evidence), fix);
  }

  Finding changed(Evidence evidence) const {
    return fault("the file on the server changed while it was being read", std::move(evidence),
                 "run the command again once the upload has finished");
  }

  Finding no_length() const { return fault("the server does not say how long the file is", {}); }

  HttpClient& client_;
  RemoteFile& file_;
  const RangeRequest& order_;
  std::string bytes_;
  uint64_t position_ = 0;  // In the file, of the reply's next byte. Never past next().
  uint64_t end_ = 0;       // Of what is kept of this reply.
  bool hung_up_ = false;
  bool misjudged_end_ = false;
};

}  // namespace

Result<std::string> fetch_range(HttpClient& client, RemoteFile& file, const RangeRequest& order) {
  return RangeFetch(client, file, order).run();
}

}  // namespace plumb
