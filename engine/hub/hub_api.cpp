#include "hub/hub_api.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "hub/checksum.h"
#include "hub/percent_encoding.h"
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
  const bool answered = reply.transfer.ok() && !worth_retrying(reply);
  return answered && is_hex(commit, git_id_digits) ? std::string(commit) : "";
}

Json json_of(const HttpReply& reply) {
  Result<Json> parsed = parse_json(reply.body, reply.url);
  return reply.succeeded() && parsed.ok() ? parsed.take() : Json();
}

// The hub failed to answer, as opposed to answering no.
bool is_outage(const HttpReply& reply) { return !reply.transfer.ok() || worth_retrying(reply); }

Finding malformed_reply(const HttpReply& reply, std::string_view what) {
  return failure(Code::download_failed, fmt::format("the hub's {} is cut or malformed", what),
                 {{"url", reply.url}, {"received_bytes", reply.body.size()}},
                 "run the command again later; check HF_ENDPOINT, or sign in to the network");
}

// From `<URL>; rel="prev", <URL>; rel="next"`. Empty if that is malformed.
std::optional<std::string> next_page(std::string_view links) {
  const size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == std::string_view::npos) return std::nullopt;
  const size_t close = links.rfind('>', relation);
  const size_t open = links.rfind('<', close);
  if (close == std::string_view::npos || open >= close) return "";
  return std::string(links.substr(open + 1, close - open - 1));
}

struct TreePage {
  Json entries;
  std::string next_query;  // Empty on the last page.
};

Result<TreePage> read_tree_page(const HttpReply& reply, const Url& url) {
  TreePage page{json_of(reply)};
  const auto is_entry = [](const Json& entry) { return entry["path"].text().has_value(); };
  if (!page.entries.is_array() || !std::ranges::all_of(page.entries.items(), is_entry)) {
    return malformed_reply(reply, "listing");
  }
  if (const auto link = next_page(reply.header("link"))) {
    // Only the cursor is taken, since mirrors pass on links that point at the hub behind them.
    const auto next = link->empty() ? std::nullopt : resolve_url(url, *link);
    if (!next || next->query.empty() || next->query == url.query) {
      return malformed_reply(reply, "link to the next page of the listing");
    }
    page.next_query = next->query;
  }
  return page;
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

  std::string commit;
  const HttpReply info = send_with_retries(
      pull_.client, {.url = api_url("revision", name_.revision, ""), .hurried = hurried},
      [&](const HttpReply& reply) -> Status {
        commit = json_of(reply)["sha"].text().value_or("");
        if (is_hex(commit, git_id_digits)) return {};
        return malformed_reply(reply, "description of the revision");
      });
  if (info.succeeded()) return commit;
  if (info.code == 0) return explain(info);

  // Whether the path is a file or a folder was a guess, and a tokenizer needs no config.
  const std::string other = names_file ? config : name_.path;
  const HttpReply last = head(name_.revision, other.empty() ? "tokenizer.json" : other, hurried);
  if (!commit_of(last).empty()) return commit_of(last);
  if (is_outage(last)) return explain(last);
  if (is_outage(info)) return explain(info);
  if (!found(first)) return explain(first);
  return failure(Code::download_failed, "the server names no commit, so it does not act as a hub",
                 {{"url", first.url}}, "check HF_ENDPOINT, or sign in to the network");
}

Result<Listing> HubApi::list(const std::string& commit) const {
  Listing listing;
  Url url = api_url("tree", commit, "recursive=true");
  for (int number = 0; number < page_limit; ++number) {
    TreePage page;
    const HttpReply reply =
        send_with_retries(pull_.client, {.url = url}, [&](const HttpReply& each) -> Status {
          page = TRY(read_tree_page(each, url));
          return {};
        });
    if (is_outage(reply)) return explain(reply);
    if (number == 0 && page.entries.items().empty() && page.next_query.empty()) {
      return Listing{.gap = explain_no_listing(reply)};
    }
    if (!reply.succeeded()) {
      return failure(Code::download_failed, "the hub refuses a later page of the listing",
                     {{"url", reply.url}, {"page", number + 1}, {"http_status", reply.code}},
                     "run the command again later");
    }
    add_tree_entries(page.entries, listing);
    listing.whole = page.next_query.empty();
    if (listing.whole) return listing;
    url = api_url("tree", commit, page.next_query);
  }
  listing.gap = failure(Code::limit_exceeded, "the repository's listing has too many pages",
                        {{"model", name_.text()}, {"limit", page_limit}},
                        fmt::format("name the file, as in hf:{}/FILE.gguf", name_.id()));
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
  const HttpSettings& http = pull_.settings.http;
  const bool has_token = !http.token.empty();
  const std::string page = url_under(pull_.settings.endpoint, name_.id()).shown();
  const char* problem =
      gated ? "the model is gated" : "the model does not exist, or you have no access to it";
  Evidence evidence{
      {"model", name_.text()}, {"http_status", http_status}, {"token_sent", has_token}};
  // To a token that it knows, the hub says 403 or 404.
  if (has_token && (http_status == 401 || *http.token_refused)) {
    evidence.emplace_back("token_source", pull_.settings.token_source);
    return failure(
        Code::access_denied,
        fmt::format("the hub refuses the token, which may have expired, and without one {}",
                    problem),
        std::move(evidence),
        fmt::format("{}; then check the name and terms at {}", renew_token(pull_.settings), page));
  }
  const char* about_token = has_token ? "check that your token may read it" : "set HF_TOKEN";
  if (pull_.settings.token_disabled) about_token = "unset HF_HUB_DISABLE_IMPLICIT_TOKEN";
  return failure(
      Code::access_denied, problem, std::move(evidence),
      fmt::format("{} {}, and {}", gated ? "accept the terms at" : "check the name and terms at",
                  page, about_token));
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

Finding HubApi::explain_no_listing(const HttpReply& reply) const {
  if (reply.code == 401 || !reply.header("x-error-code").empty()) return explain(reply);
  return failure(Code::download_failed,
                 "the server gives no listing of the repository, so a GGUF model cannot be found",
                 {{"url", reply.url}, {"http_status", reply.code}},
                 fmt::format("name the file, as in hf:{}/FILE.gguf", name_.id()));
}

}  // namespace plumb
