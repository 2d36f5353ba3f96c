// A request that fails is never taken for the hub's answer.
#include "hub/checksum.h"
#include "hub/tests/pull_fixture.h"
#include "platform/file.h"

namespace plumb {
namespace {

class Outage : public PullTest {
 protected:
  using Fault = std::function<void(MockReply&)>;

  Outage() {
    hub.files = {{"a-Q2_K.gguf", "small"}, {"b-Q8_0.gguf", "large"}};
    hub.page_size = 1;
  }

  void fail(const std::string& target_end, const Fault& fault, int times = 1000) {
    hub.tamper = [=](const MockRequest& request, MockReply& reply) mutable {
      if (request.target.ends_with(target_end) && times-- > 0) fault(reply);
    };
  }

  const Names pages = {"?recursive=true", "cursor=1"};
  const std::map<std::string, Fault> faults = {
      {"429", [](MockReply& reply) { reply = {.status = 429}; }},
      {"503", [](MockReply& reply) { reply = {.status = 503, .body = "[]"}; }},
      {"cut", [](MockReply& reply) { reply.cut_after = 9; }},
      {"short", [](MockReply& reply) { reply.body.pop_back(); }},
      {"empty", [](MockReply& reply) { reply = {}; }},
      {"web page", [](MockReply& reply) { reply = {.body = "<html>Sign in</html>"}; }},
      {"object", [](MockReply& reply) { reply = {.body = R"({"error": "busy"})"}; }},
      {"no entries", [](MockReply& reply) { reply = {.body = R"([{"error": "busy"}])"}; }},
      {"bad link", [](MockReply& reply) { reply.headers["Link"] = "cursor=1; rel=\"next\""; }},
  };
};

TEST_F(Outage, OfAnyPageIsAFindingAndLeavesNothing) {
  for (const std::string& page : pages) {
    for (const auto& [name, fault] : faults) {
      SCOPED_TRACE(name + " at " + page);
      fail(page, fault);
      const Finding finding = must_fail(pull("hf:acme/tiny"), Code::download_failed);
      EXPECT_NE(finding.evidence["url"].text().value_or("").find("/tree/"), std::string::npos);
      must_fail(reach_model("hf:acme/tiny", Wanted::headers, warnings, options),
                Code::download_failed);
      EXPECT_EQ(files_under(home.path()), Names{});
    }
  }
  fail(pages[1], [](MockReply& reply) { reply = {.status = 404}; });
  must_fail(pull("hf:acme/tiny"), Code::download_failed);
}

TEST_F(Outage, ThatPassesIsRiddenOut) {
  for (const std::string& page : pages) {
    for (const auto& [name, fault] : faults) {
      SCOPED_TRACE(name + " at " + page);
      fail(page, fault, 2);
      must_fail(pull("hf:acme/tiny"), Code::ambiguous_model);
    }
  }
}

TEST_F(Outage, LeavesTheCachedCopyInUse) {
  const std::string path = must(pull("hf:acme/tiny:Q8_0"));
  hub.commit = std::string(40, 'b');
  fail(pages[1], faults.at("429"));
  EXPECT_EQ(must(pull("hf:acme/tiny:Q8_0")), path);
  EXPECT_EQ(only_warning(Code::cached_copy_used, Severity::note).evidence["http_status"].count(),
            429U);
}

TEST_F(Outage, OfAMirrorIsNoMissingFile) {
  hub.has_api = false;
  fail("tokenizer.json", faults.at("503"));
  EXPECT_EQ(must_fail(pull("hf:acme/tiny"), Code::download_failed).evidence["http_status"].count(),
            503U);
}

TEST_F(Outage, WithoutAListingNoFileIsPickedForBeingKnown) {
  fail(pages[0], [](MockReply& reply) { reply = {.status = 404}; });
  must(pull("hf:acme/tiny/a-Q2_K.gguf"));
  for (const char* model : {"hf:acme/tiny", "hf:acme/tiny:Q8_0"}) {
    EXPECT_NE(must_fail(pull(model), Code::download_failed).fix.find("name the file"),
              std::string::npos);
  }
}

// Earlier versions stored this when the second page failed.
TEST_F(Outage, APartialListingInTheCacheChoosesNothing) {
  must(pull("hf:acme/tiny/a-Q2_K.gguf"));
  plant(repo(".plumbline/listings-v1/" + hub.commit + ".json"),
        R"({"whole": false, "absent": ["config.json", "adapter_model.safetensors"],
            "files": [{"path": "a-Q2_K.gguf", "size": 5, "oid": ")" +
            sha256_of("small") + "\"}]}");
  set("HF_HUB_OFFLINE", "1");
  must_fail(pull("hf:acme/tiny"), Code::download_failed);
  must(pull("hf:acme/tiny/a-Q2_K.gguf"));
  set("HF_HUB_OFFLINE", std::nullopt);
  must_fail(pull("hf:acme/tiny"), Code::ambiguous_model);
  must_fail(pull("hf:acme/tiny@" + hub.commit), Code::ambiguous_model);
}

TEST_F(Outage, TheRateLimitSaysHowLongToWait) {
  const auto limited = [&](const char* quotas) {
    fail(pages[0], [=](MockReply& reply) { reply = {429, {{"RateLimit", quotas}}}; }, 1);
    return pull("hf:acme/tiny:Q8_0");
  };
  const Finding finding =
      must_fail(limited(R"("pages";r=7;t=900, "api"; r=0; t=280)"), Code::download_failed);
  EXPECT_EQ(finding.evidence["retry_after_seconds"].count(), 280U);
  EXPECT_EQ(hub.front.requests("/tree/").size(), 1U);
  EXPECT_EQ(file_bytes(must(limited(R"("api";r=0;t=1, "pages";r=7;t=900)"))), "large");
}

}  // namespace
}  // namespace plumb
