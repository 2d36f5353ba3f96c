#include "hub/hub_api.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "hub/checksum.h"
#include "hub/retry.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr int page_limit = 100;  // The hub puts 1000 entries on a page.

// A redirect that `head` did not follow is the hub's answer about a file in storage.
bool found(const HttpReply& reply) { return reply.transfer.ok() && reply.code < 400; }

bool lacks_only_the_file(const HttpReply& reply) {
  const std::string_view error = reply.header("x-error-code");
  return reply.transfer.ok() && reply.code == 404 && (error.empty() || error == "EntryNotFound");
}

std::string commit_of(const HttpReply& reply) {
  const std::string_view commit = reply.earliest_header("x-repo-commit");
  return reply.transfer.ok() && is_hex(commit, git_id_digits) ? std::string(commit) : "";
}

Json json_of(const HttpReply& reply) {
  Result<Json> parsed = parse_json(reply.body, reply.url);
  return reply.succeeded() && parsed.ok() ? parsed.take() : Json();
}

// From `<URL>; rel="prev", <URL>; rel="next"`.
std::string next_page(std::string_view links) {
  const size_t close = links.rfind('>', links.find("rel=\"next\""));
  const size_t open = links.rfind('<', close);
  if (links.find("rel=\"next\"") == std::string_view::npos || open >= close) return {};
  return std::string(links.substr(open + 1, close - open - 1));
}

}  // namespace

Result<std::string> HubApi::current_commit(bool hurried) const {
  if (is_hex(name_.revision, git_id_digits)) return name_.revision;

  // Every reply about a file names the commit, on the real hub even a 404. Mirrors say less.
  const std::string config = join_path(name_.path, "config.json");
  const bool names_file = file_name(name_.path).find('.') != std::string::npos;
  const HttpReply first = head(name_.revision, names_file ? name_.path : config, hurried);
  if (!commit_of(first).empty()) return commit_of(first);
  if (!found(first) && !lacks_only_the_file(first)) return explain(first);

  const HttpReply info = send_with_retries(
      pull_.client, {.url = api_url("revision", name_.revision, ""), .hurried = hurried});
  TRY(info.transfer);
  std::string commit(json_of(info)["sha"].text().value_or(""));
  if (is_hex(commit, git_id_digits)) return commit;

  // Whether the path is a file or a folder was a guess, and a tokenizer needs no config.
  const std::string other = names_file ? config : name_.path;
  const HttpReply last = head(name_.revision, other.empty() ? "tokenizer.json" : other, hurried);
  TRY(last.transfer);
  if (!commit_of(last).empty()) return commit_of(last);
  if (!found(first)) return explain(worth_retrying(info) ? info : first);
  return failure(Code::download_failed, "the server names no commit, so it does not act as a hub",
                 {{"url", first.url}}, "check HF_ENDPOINT, or sign in to the network");
}

Result<Listing> HubApi::list(const std::string& commit) const {
  Listing listing;
  Url url = api_url("tree", commit, "recursive=true");
  for (int page = 0; page < page_limit; ++page) {
    const HttpReply reply = send_with_retries(pull_.client, {.url = url});
    TRY(reply.transfer);
    const Json entries = json_of(reply);
    if (!entries.is_array()) break;
    add_tree_entries(entries, listing);
    const std::string link = next_page(reply.header("link"));
    if (link.empty()) {
      listing.whole = !listing.files.empty();
      break;
    }
    const auto next = resolve_url(url, link);
    if (!next) break;
    // Only the cursor is taken, since mirrors pass on links that point at the hub behind them.
    url = api_url("tree", commit, next->query);
  }
  return listing;
}

Result<std::optional<FileVersion>> HubApi::describe(const std::string& commit,
                                                    const std::string& path) const {
  const HttpReply reply = head(commit, path, false);
  if (lacks_only_the_file(reply)) return std::nullopt;
  if (!found(reply)) return explain(reply);

  // A redirect's length is its own, and a storage host's ETag is no checksum of the file.
  std::string_view etag = reply.earliest_header("x-linked-etag");
  if (etag.empty() && !reply.header("x-repo-commit").empty()) etag = reply.header("etag");
  std::string_view size = reply.earliest_header("x-linked-size");
  if (size.empty() && reply.succeeded()) size = reply.header("content-length");
  return FileVersion{.size = parse_count(size), .checksum = checksum_in_etag(etag)};
}

Url HubApi::file_url(const std::string& revision, const std::string& path) const {
  return url_under(pull_.settings.endpoint,
                   fmt::format("{}/resolve/{}/{}", name_.id(), percent_encoded(revision),
                               percent_encoded(path, "/")));
}

Finding HubApi::denied(int http_status, bool gated) const {
  const bool has_token = !pull_.settings.http.token.empty();
  const std::string page = url_under(pull_.settings.endpoint, name_.id()).shown();
  return failure(
      Code::access_denied,
      gated ? "the model is gated" : "the model does not exist, or you have no access to it",
      {{"model", name_.text()}, {"http_status", http_status}, {"token_sent", has_token}},
      fmt::format("{} {}, and {}", gated ? "accept the terms at" : "check the name and terms at",
                  page, has_token ? "check that your token may read it" : "set HF_TOKEN"));
}

HttpReply HubApi::head(const std::string& revision, const std::string& path, bool hurried) const {
  HttpRequest request{
      .url = file_url(revision, path), .method = HttpRequest::Method::head, .hurried = hurried};
  request.follow = [this](const HttpReply& redirect, const Url& target) {
    return target.origin == pull_.settings.endpoint.origin || commit_of(redirect).empty();
  };
  return send_with_retries(pull_.client, request);
}

Url HubApi::api_url(std::string_view topic, const std::string& revision,
                    std::string_view query) const {
  return url_under(pull_.settings.endpoint,
                   fmt::format("api/models/{}/{}/{}", name_.id(), topic, percent_encoded(revision)),
                   query);
}

Finding HubApi::explain(const HttpReply& reply) const {
  if (!reply.transfer.ok()) return reply.transfer.finding();
  const std::string_view error = reply.header("x-error-code");
  if (error == "RevisionNotFound") {
    return failure(Code::file_not_found, "the repository has no such revision",
                   {{"model", name_.text()}, {"revision", name_.revision}},
                   "give a branch, a tag or a whole commit id");
  }
  if (reply.code == 401 || reply.code == 403 || error == "RepoNotFound") {
    return denied(reply.code, error == "GatedRepo");
  }
  return reply_failure(reply);
}

}  // namespace plumb
