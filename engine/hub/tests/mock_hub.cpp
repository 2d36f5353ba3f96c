#include "hub/tests/mock_hub.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "hub/checksum.h"
#include "hub/percent_encoding.h"
#include "hub/url.h"

namespace plumb {
namespace {

bool is_large(const std::string& path) {
  return path.ends_with(".gguf") || path.ends_with(".safetensors") || path.ends_with(".bin");
}

std::string git_id(const std::string& content) {
  const ScratchFolder scratch;
  return must(file_checksum(scratch.write("blob", content), std::string(git_id_digits, '0'), "",
                            ignore_progress));
}

}  // namespace

MockHub::MockHub() {
  front.answer([this](const MockRequest& request) {
    MockReply reply = answer(request);
    tamper(request, reply);
    return reply;
  });
  storage.answer([this](const MockRequest& request) {
    // A storage host's ETag may look like a checksum and be none.
    MockReply reply = file_reply(request, files.at(request.path.substr(1)),
                                 {{"ETag", std::string(sha256_digits, 'e')}});
    tamper(request, reply);
    return reply;
  });
}

MockReply MockHub::answer(const MockRequest& request) const {
  if (request.path.starts_with("/api/") && !has_api) return {.status = 404};
  if (request.path == "/api/models/acme/tiny/tree/" + commit) return tree(request);
  if (request.path == "/api/models/acme/tiny/revision/main") {
    return {.body = to_json_text(Json::Object{{"sha", commit}})};
  }
  for (const std::string& revision : {commit, std::string("main"), std::string("refs/pr/1")}) {
    const std::string start = "/acme/tiny/resolve/" + revision + "/";
    if (request.path.starts_with(start)) return resolve(request, request.path.substr(start.size()));
  }
  if (request.path.starts_with("/acme/tiny/")) return {404, {{"X-Error-Code", "RevisionNotFound"}}};
  return {401, {{"X-Error-Code", "RepoNotFound"}}};
}

MockReply MockHub::tree(const MockRequest& request) const {
  const size_t cursor = request.target.find("cursor=");
  const size_t first =
      cursor == std::string::npos ? 0 : std::stoul(request.target.substr(cursor + 7));
  Json::Array entries;
  for (auto file = std::next(files.begin(), first);
       file != files.end() && entries.size() < page_size; ++file) {
    const auto& [path, content] = *file;
    Json::Object entry{{"type", "file"},
                       {"path", path},
                       {"size", content.size()},
                       {"oid", git_id(is_large(path) ? "pointer" : content)}};
    if (is_large(path)) {
      entry.emplace_back("lfs",
                         Json::Object{{"oid", sha256_of(content)}, {"size", content.size()}});
    }
    entries.emplace_back(std::move(entry));
  }
  MockReply reply{.body = to_json_text(entries)};
  if (first + page_size < files.size()) {
    reply.headers["Link"] = fmt::format("<{}?recursive=true&cursor={}>; rel=\"next\"",
                                        front.url(request.path), first + page_size);
  }
  return reply;
}

MockReply MockHub::resolve(const MockRequest& request, const std::string& path) const {
  if (!files.contains(path)) {
    if (!has_api) return {.status = 404};
    return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
  }
  const std::string& content = files.at(path);
  if (!is_large(path)) {
    return file_reply(request, content,
                      {{"X-Repo-Commit", commit}, {"ETag", '"' + git_id(content) + '"'}});
  }
  return {302,
          {{"Location", storage.url("/" + percent_encoded(path, "/") + "?signature=SECRET")},
           {"X-Repo-Commit", commit},
           {"X-Linked-Etag", '"' + sha256_of(content) + '"'},
           {"X-Linked-Size", std::to_string(content.size())}},
          "Found."};
}

}  // namespace plumb
