#include "hub/download.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "hub/checksum.h"
#include "hub/file_reply.h"
#include "hub/retry.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "platform/partial_file.h"

namespace plumb {
namespace {

constexpr uint64_t file_limit = uint64_t{4} << 40;

class Downloader {
 public:
  Downloader(HttpClient& client, const Download& job, const Progress& progress, PartialFile& file)
      : client_(client), job_(job), progress_(progress), file_(file), version_(job.version) {}

  Result<FileVersion> run() {
    // After a bad checksum, retry once from the start: old bytes or the network may be at fault.
    std::string actual;
    for (int round = 0; round < 2; ++round) {
      TRY(fetch());
      file_.allow_reading();
      progress_(job_.what, file_.size(), file_.size());
      TRY(check_start());
      // Hashing what is on the disk, not what went by, also covers the bytes of earlier runs.
      actual = TRY(file_checksum(job_.partial_path, version_.checksum, job_.what, progress_));
      if (version_.checksum.empty() || actual == version_.checksum) {
        version_.size = file_.size();
        version_.checksum = actual;
        if (job_.before_commit) TRY(job_.before_commit(version_));
        TRY(file_.commit(job_.path));
        return std::move(version_);
      }
      TRY(file_.clear());
      if (!resumed_ && job_.on_restart) break;  // More likely the user's checksum is wrong.
    }
    return checksum_mismatch(job_.url.shown(), version_.checksum, actual);
  }

 private:
  Status fetch() {
    Backoff backoff(client_.timeouts());
    uint64_t furthest = file_.size();
    resumed_ = false;
    while (true) {
      if (!can_resume()) TRY(file_.clear());
      // Only a checksum can tell that a full partial file is still the server's version.
      if (file_.size() == version_.size && !version_.checksum.empty()) {
        resumed_ = true;
        return {};
      }
      const HttpReply reply = attempt();
      if (reply.succeeded()) return {};
      if (start_over_) TRY(file_.clear());
      if (file_.size() > furthest) backoff.note_progress();
      furthest = std::max(furthest, file_.size());

      // Signed links to storage expire, and asking again brings a new one.
      const bool expired = reply.code == 403 && reply.elsewhere;
      if (!start_over_ && !expired && !worth_retrying(reply)) return reply_failure(reply);
      if (!TRY(backoff.wait(reply.retry_after))) return given_up(reply);
    }
  }

  HttpReply attempt() {
    HttpRequest request{.url = job_.url};
    const bool ranged = file_.size() != 0;
    if (ranged) {
      request.headers.push_back(fmt::format("Range: bytes={}-", file_.size()));
      if (!validator().empty()) request.headers.push_back("If-Range: " + validator());
    }
    HttpReply whole;  // The reply that starts from the first byte, until its first bytes come.
    request.on_headers = [&](const HttpReply& reply) {
      if (reply.code != 206) whole = reply;
      return accept(reply);
    };
    request.on_body = [&](std::string_view bytes) -> Status {
      if (whole.code != 0) TRY(restart(std::exchange(whole, {}), bytes));
      return append(bytes);
    };

    start_over_ = false;
    HttpReply reply = client_.send(request);
    if (reply.code == 416 && ranged) start_over_ = true;
    if (reply.succeeded() && whole.code != 0) reply.transfer = restart(whole, "");
    if (reply.succeeded() && version_.size && file_.size() < *version_.size) {
      reply.transfer = wrong_size(file_.size());
      reply.transient = true;
    }
    return reply;
  }

  Status accept(const HttpReply& reply) {
    TRY(check_not_compressed(reply));
    if (reply.code != 206) return {};

    const ContentRange range = parse_content_range(reply.header("content-range"));
    const auto differs = [&](std::string_view name, const std::string& known) {
      return !known.empty() && !reply.header(name).empty() && reply.header(name) != known;
    };
    // Some servers honour Range and ignore If-Range.
    start_over_ = range.first != file_.size() ||
                  (range.total && version_.size && range.total != version_.size) ||
                  differs("etag", version_.etag) ||
                  differs("last-modified", version_.last_modified);
    if (start_over_) {
      return failure(Code::download_failed, "the server sends another range than was asked for",
                     {{"url", reply.url}, {"offset", file_.size()}});
    }
    if (file_.size() == 0 && job_.on_restart) version_ = TRY(job_.on_restart(reply));
    if (range.total) version_.size = range.total;
    resumed_ = true;
    return check_room();
  }

  // What we have is dropped only for something that can be the file: a login page put in its
  // place must not cost hours of download.
  Status restart(const HttpReply& reply, std::string_view start) {
    if (job_.refuse_web_page && looks_like_web_page(start)) return web_page_in_place_of(job_.url);
    const auto length = parse_count(reply.header("content-length"));
    if (!job_.on_restart && length && version_.size && length != version_.size) {
      return wrong_size(*length);
    }
    TRY(file_.clear());
    resumed_ = false;
    if (job_.on_restart) version_ = TRY(job_.on_restart(reply));
    if (!version_.size) version_.size = length;
    return check_room();
  }

  Status append(std::string_view bytes) {
    const uint64_t end = file_.size() + bytes.size();
    if (end > version_.size.value_or(file_limit)) {
      TRY(file_.clear());
      return wrong_size(end);
    }
    TRY(file_.write(bytes_of(bytes)));
    progress_(job_.what, end, version_.size.value_or(0));
    return {};
  }

  // The first piece of a reply may have been too short to judge.
  Status check_start() {
    if (!job_.refuse_web_page) return {};
    SourcePtr bytes = TRY(open_file(job_.partial_path));
    std::string start(std::min<uint64_t>(bytes->size(), sniffed_bytes), '\0');
    TRY(bytes->read_at(0, std::as_writable_bytes(std::span(start))));
    if (!looks_like_web_page(start)) return {};
    bytes.reset();  // On Windows a reader keeps writers out.
    TRY(file_.clear());
    return web_page_in_place_of(job_.url);
  }

  Status check_room() const {
    const uint64_t size = std::max(version_.size.value_or(0), file_.size());
    return check_free_space(parent_path(job_.partial_path), size - file_.size());
  }

  // A weak ETag does not promise the same bytes, so If-Range may not use it.
  std::string validator() const {
    const bool strong = !version_.etag.empty() && !version_.etag.starts_with("W/");
    return strong ? version_.etag : version_.last_modified;
  }

  // Resuming requires a validator or checksum that would reveal a changed file.
  bool can_resume() const {
    if (file_.size() > version_.size.value_or(file_limit)) return false;
    return !version_.checksum.empty() || !validator().empty();
  }

  Finding wrong_size(uint64_t received) const {
    return failure(Code::download_failed, "the server sends another size than the file should have",
                   {{"url", job_.url.shown()},
                    {"expected_bytes", version_.size.value_or(file_limit)},
                    {"received_bytes", received}});
  }

  Finding given_up(const HttpReply& reply) const {
    Finding finding = reply_failure(reply);
    Evidence evidence = finding.evidence.members();
    evidence.emplace_back("kept_bytes", file_.size());
    finding.evidence = std::move(evidence);
    return finding;
  }

  HttpClient& client_;
  const Download& job_;
  const Progress& progress_;
  PartialFile& file_;
  FileVersion version_;
  bool resumed_ = false;     // The file holds bytes from more than one reply.
  bool start_over_ = false;  // The last reply showed that the partial file is of no use.
};

}  // namespace

Result<FileVersion> download(HttpClient& client, const Download& job, const Progress& progress) {
  const auto file = TRY(open_partial(job.partial_path));
  return Downloader(client, job, progress, *file).run();
}

}  // namespace plumb
