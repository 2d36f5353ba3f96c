#include "hub/checksum.h"
#include "hub/tests/pull_fixture.h"
#include "platform/file.h"

namespace plumb {
namespace {

class PlainUrl : public PullTest {
 protected:
  PlainUrl() {
    web.answer([this](const MockRequest& request) {
      MockReply reply = file_reply(request, content, headers);
      tamper(request, reply);
      return reply;
    });
  }

  void expect_content(const std::string& fragment = "") {
    web.forget_requests();
    EXPECT_TRUE(file_bytes(must(pull(url + fragment))) == content);
  }

  void leave_a_partial_file() {
    tamper = [](const MockRequest&, MockReply& reply) { reply.cut_after = 500; };
    options.timeouts.attempts = 1;
    EXPECT_EQ(must_fail(pull(url), Code::download_failed).evidence["kept_bytes"].count(), 500U);
    options.timeouts.attempts = 3;
    tamper = [](const auto&, auto&) {};
  }

  size_t downloads() const { return web.requests("GET").size(); }

  std::string content = weights;
  std::map<std::string, std::string> headers = {{"ETag", "\"one\""}};
  std::function<void(const MockRequest&, MockReply&)> tamper = [](const auto&, auto&) {};
  MockServer web;
  std::string url = web.url("/models/m.gguf?signature=SECRET");
};

TEST_F(PlainUrl, IsCachedUnderItsName) {
  set("HF_TOKEN", "hf_SECRET");
  const std::string path = must(pull(url));
  EXPECT_TRUE(path.starts_with(home.path(".cache/plumbline/urls-v1/")));
  EXPECT_EQ(file_name(path), "m.gguf");
  EXPECT_EQ(web.requests().at(0).header("authorization"), "");
  EXPECT_NE(must(pull(web.url("/models/m.gguf?id=2"))), path);
  EXPECT_EQ(parent_path(must(pull(web.url("/models/..%2F..%2Fx?signature=SECRET")))),
            parent_path(path));
}

TEST_F(PlainUrl, IsRevalidatedByEitherHeader) {
  for (const char* name : {"ETag", "Last-Modified"}) {
    SCOPED_TRACE(name);
    headers = {{name, "first"}};
    content += "x";
    expect_content();
    expect_content();
    EXPECT_EQ(downloads(), 0U);
    headers = {{name, "second"}};
    content[9] ^= 1;
    expect_content();
  }
}

TEST_F(PlainUrl, IsRevalidatedBySizeAlone) {
  headers.clear();
  expect_content();
  expect_content();
  EXPECT_EQ(downloads(), 0U);
  content += "more";
  expect_content();
}

TEST_F(PlainUrl, NeedsNeitherHeadNorALength) {
  tamper = [](const MockRequest& request, MockReply& reply) {
    reply.without_length = true;
    if (request.method == "HEAD") reply = {.status = 405};
  };
  expect_content();
  progress = [](std::string_view, uint64_t, uint64_t) { ADD_FAILURE() << "downloaded again"; };
  expect_content();
  EXPECT_TRUE(warnings.empty());
}

TEST_F(PlainUrl, ResumesWithIfRange) {
  leave_a_partial_file();
  expect_content();
  EXPECT_EQ(web.requests().at(0).header("range"), "bytes=500-");
  EXPECT_EQ(web.requests().at(0).header("if-range"), "\"one\"");
}

TEST_F(PlainUrl, NeverJoinsTwoVersions) {
  leave_a_partial_file();
  content = noise(70'000, 2);
  headers["ETag"] = "\"two\"";
  expect_content();
}

TEST_F(PlainUrl, NeverJoinsTwoVersionsWhenIfRangeIsIgnored) {
  leave_a_partial_file();
  content = noise(content.size(), 2);
  web.answer([this](MockRequest request) {
    request.headers.erase("if-range");
    return file_reply(request, content, {{"ETag", "\"two\""}});
  });
  expect_content();
}

TEST_F(PlainUrl, DoesNotResumeOnAWeakEtag) {
  headers["ETag"] = "W/\"one\"";
  leave_a_partial_file();
  content = noise(content.size(), 2);
  expect_content();
}

TEST_F(PlainUrl, IsHeldToAPinnedChecksum) {
  const std::string wrong = "#sha256=" + sha256_of("other");
  EXPECT_EQ(must_fail(pull(url + wrong), Code::checksum_mismatch).evidence["actual"].text(),
            sha256_of(content));
  expect_content();
  expect_content("#sha256=" + sha256_of(content));
  EXPECT_TRUE(web.requests().empty());
  must_fail(pull(url + wrong), Code::checksum_mismatch);
  must_fail(pull(url + "#sha256=abc"), Code::bad_usage);
}

TEST_F(PlainUrl, IsHeldToAChecksumOnARedirect) {
  tamper = [](const MockRequest& request, MockReply& reply) {
    if (request.path == "/blob") return;
    reply = {302, {{"Location", "../blob"}, {"X-Linked-Etag", sha256_of("other")}}};
  };
  must_fail(pull(url), Code::checksum_mismatch);
}

TEST_F(PlainUrl, AWebPageIsNoModel) {
  content = "\n<!DOCTYPE html><html>Sign in</html>";
  must_fail(pull(url), Code::not_a_model);
  set("HF_HUB_OFFLINE", "1");
  must_fail(pull(url), Code::download_failed);
}

TEST_F(PlainUrl, AWebPageDoesNotReplaceTheModel) {
  content = std::string("<\1\0\0\0\0\0\0{\"a safetensors header\"", 31);
  expect_content();
  tamper = [](const MockRequest&, MockReply& reply) { reply = {.body = "<html>Sign in</html>"}; };
  expect_content();
  EXPECT_EQ(only_warning(Code::cached_copy_used, Severity::warning).evidence["cause"].text(),
            "not-a-model");
}

TEST_F(PlainUrl, ACachedCopyOutlivesTheServer) {
  expect_content();
  tamper = [](const MockRequest&, MockReply& reply) { reply = {.status = 503}; };
  expect_content();
  only_warning(Code::cached_copy_used, Severity::note);
}

TEST_F(PlainUrl, RedirectsStayOnTheWebAndEnd) {
  for (const std::string& target : {"file://" + home.write("local", weights), url}) {
    tamper = [&](const MockRequest&, MockReply& reply) { reply = {302, {{"Location", target}}}; };
    must_fail(pull(url), Code::download_failed);
  }
  EXPECT_EQ(downloads(), 1U + 11U);
}

TEST_F(PlainUrl, CredentialsStayWithTheirServer) {
  url.insert(7, "me:SECRET@");
  tamper = [&](const MockRequest&, MockReply& reply) {
    reply = {302, {{"Location", hub.storage.url("/model.safetensors")}}};
  };
  hub.tamper = [](const MockRequest&, MockReply& reply) { reply = {.status = 404}; };
  EXPECT_EQ(must_fail(pull(url), Code::file_not_found).evidence["url"].text(),
            web.url("/models/m.gguf"));
  EXPECT_TRUE(web.requests().at(0).header("authorization").starts_with("Basic "));
  EXPECT_EQ(hub.storage.requests().at(0).header("authorization"), "");
}

TEST_F(PlainUrl, GoesThroughTheProxy) {
  const DeadPort port(DeadPort::Kind::refusing);
  set("http_proxy", web.url());
  url = port.url() + "/m.gguf";
  expect_content();
  EXPECT_EQ(web.requests().at(0).target, url);
}

TEST_F(PlainUrl, BringsAllPartsOfASplitModel) {
  const std::string folder = parent_path(must(pull(web.url("/m-00002-of-00002.gguf?key=SECRET"))));
  EXPECT_TRUE(path_exists(folder + "/m-00001-of-00002.gguf"));
  tamper = [](const MockRequest& request, MockReply& reply) {
    if (request.path == "/n-00002-of-00002.gguf") reply = {.status = 404};
  };
  must_fail(pull(web.url("/n-00001-of-00002.gguf")), Code::missing_shard);
}

TEST_F(PlainUrl, FallsBackToATemporaryCache) {
  home.write(".cache", "a file where the folder should be");
  EXPECT_TRUE(must(pull(url)).starts_with(home.path("tmp/")));
  only_warning(Code::temporary_cache, Severity::note);
}

}  // namespace
}  // namespace plumb
