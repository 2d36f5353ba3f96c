#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "hub/tests/pull_fixture.h"
#include "platform/file.h"
#include "platform/process.h"

namespace plumb {
namespace {

class Transfer : public PullTest {
 protected:
  // Changes the storage host's first `times` replies.
  void spoil(int times, const std::function<void(MockReply&)>& change) {
    hub.tamper = [=](const MockRequest& request, MockReply& reply) mutable {
      if (request.path == "/model.safetensors" && times-- > 0) change(reply);
    };
  }

  std::string partial() const { return weights_blob() + ".incomplete"; }

  void expect_whole_pull() {
    EXPECT_TRUE(file_bytes(must(pull("hf:acme/tiny")) + "/model.safetensors") == weights);
    EXPECT_FALSE(path_exists(partial()));
  }

  Names ranges() const {
    Names asked;
    for (const auto& request : hub.storage.requests()) asked.push_back(request.header("range"));
    return asked;
  }
};

TEST_F(Transfer, ReportsProgressUpToTheWhole) {
  std::vector<uint64_t> steps;
  progress = [&](std::string_view what, uint64_t done, uint64_t total) {
    if (what == "model.safetensors" && total == weights.size()) steps.push_back(done);
  };
  expect_whole_pull();
  EXPECT_TRUE(std::is_sorted(steps.begin(), steps.end()));
  EXPECT_EQ(steps.at(steps.size() - 1), weights.size());
}

TEST_F(Transfer, ResumesForAsLongAsItGetsFurther) {
  spoil(4, [](MockReply& reply) { reply.cut_after = 20'000; });
  expect_whole_pull();
  EXPECT_EQ(ranges(), (Names{"", "bytes=20000-", "bytes=40000-", "bytes=60000-", "bytes=80000-"}));
}

TEST_F(Transfer, StartsOverWhenTheRangeIsIgnored) {
  plant(partial(), weights.substr(0, 500));
  spoil(1, [&](MockReply& reply) { reply = {.body = weights}; });
  expect_whole_pull();
  EXPECT_EQ(ranges(), Names{"bytes=500-"});
}

TEST_F(Transfer, StartsOverWhenTheRangeIsRefused) {
  plant(partial(), weights.substr(0, 500));
  spoil(1, [](MockReply& reply) { reply = {.status = 416}; });
  expect_whole_pull();
  EXPECT_EQ(ranges(), (Names{"bytes=500-", ""}));
}

TEST_F(Transfer, StartsOverWhenAnotherRangeComes) {
  plant(partial(), weights.substr(0, 500));
  spoil(1, [](MockReply& reply) { reply.headers["Content-Range"] = "bytes 7-99506/100000"; });
  expect_whole_pull();
  EXPECT_EQ(ranges(), (Names{"bytes=500-", ""}));
}

TEST_F(Transfer, ReplacesACorruptPartialFile) {
  plant(partial(), noise(500, 2));
  expect_whole_pull();
  EXPECT_EQ(ranges(), (Names{"bytes=500-", ""}));
}

TEST_F(Transfer, ReplacesAPartialFileThatIsTooLong) {
  plant(partial(), weights + "more");
  expect_whole_pull();
  EXPECT_EQ(ranges(), Names{""});
}

TEST_F(Transfer, OnlyChecksAPartialFileThatIsWhole) {
  plant(partial(), weights);
  expect_whole_pull();
  EXPECT_EQ(ranges(), Names{});
}

TEST_F(Transfer, WrongBytesNeverGetTheFinalName) {
  spoil(100, [](MockReply& reply) { reply.body[777] ^= 1; });
  const Finding finding = must_fail(pull("hf:acme/tiny"), Code::checksum_mismatch);
  EXPECT_EQ(finding.evidence["expected"].text(), file_name(weights_blob()));
  EXPECT_FALSE(path_exists(weights_blob()));
  EXPECT_FALSE(path_exists(partial()));
  EXPECT_FALSE(path_exists(repo("refs/main")));
}

TEST_F(Transfer, SmallFilesAreCheckedToo) {
  hub.tamper = [](const MockRequest& request, MockReply& reply) {
    if (request.path.ends_with("tokenizer.json")) reply.body[3] ^= 1;
  };
  must_fail(pull("hf:acme/tiny"), Code::checksum_mismatch);
}

TEST_F(Transfer, AReplyOfAnotherSizeCostsNoBytes) {
  plant(partial(), weights.substr(0, 500));
  spoil(1, [](MockReply& reply) { reply = {.body = "<html>Sign in</html>"}; });
  const Finding finding = must_fail(pull("hf:acme/tiny"), Code::download_failed);
  EXPECT_EQ(finding.evidence["expected_bytes"].count(), weights.size());
  EXPECT_EQ(file_bytes(partial()).size(), 500U);
}

TEST_F(Transfer, StopsAReplyThatRunsPastTheSize) {
  spoil(1, [&](MockReply& reply) { reply = {.body = weights + weights, .without_length = true}; });
  must_fail(pull("hf:acme/tiny"), Code::download_failed);
  EXPECT_FALSE(path_exists(partial()));
}

TEST_F(Transfer, RetriesAreBounded) {
  spoil(100, [](MockReply& reply) { reply = {.status = 503}; });
  const Finding finding = must_fail(pull("hf:acme/tiny"), Code::download_failed);
  EXPECT_EQ(finding.evidence["http_status"].count(), 503U);
  EXPECT_EQ(ranges().size(), 3U);
}

TEST_F(Transfer, AsksAgainForAnExpiredLink) {
  spoil(1, [](MockReply& reply) { reply = {.status = 403}; });
  expect_whole_pull();
  EXPECT_EQ(hub.front.requests("model.safetensors").size(), 2U);
}

TEST_F(Transfer, WaitsAsLongAsAskedWithinReason) {
  spoil(1, [](MockReply& reply) { reply = {429, {{"Retry-After", "3600"}}}; });
  const Finding finding = must_fail(pull("hf:acme/tiny"), Code::download_failed);
  EXPECT_EQ(finding.evidence["retry_after_seconds"].count(), 3600U);

  spoil(1, [](MockReply& reply) { reply = {429, {{"Retry-After", "1"}}}; });
  const double start = monotonic_seconds();
  expect_whole_pull();
  EXPECT_GE(monotonic_seconds() - start, 1);
}

TEST_F(Transfer, AStallEndsInAResume) {
  set("HF_HUB_DOWNLOAD_TIMEOUT", "1");
  spoil(1, [](MockReply& reply) {
    reply.cut_after = 5000;
    reply.stall = true;
  });
  const double start = monotonic_seconds();
  expect_whole_pull();
  EXPECT_LT(monotonic_seconds() - start, 20);
  EXPECT_EQ(ranges().back(), "bytes=5000-");
}

TEST_F(Transfer, ADeadHubIsAFinding) {
  options.timeouts.stall = 0.1;
  for (const auto kind : {DeadPort::Kind::refusing, DeadPort::Kind::silent}) {
    const DeadPort port(kind);
    set("HF_ENDPOINT", port.url());
    EXPECT_EQ(must_fail(pull("hf:acme/tiny"), Code::download_failed).evidence["server"].text(),
              port.url());
  }
}

TEST_F(Transfer, RepliesAreBounded) {
  hub.tamper = [](const MockRequest& request, MockReply& reply) {
    if (request.path.starts_with("/api/")) reply.body.assign(17 << 20, ' ');
  };
  EXPECT_EQ(must_fail(pull("hf:acme/tiny"), Code::download_failed).evidence["limit"].count(),
            16U << 20);
}

TEST_F(Transfer, TheTokenStaysOnTheHub) {
  home.write(".cache/huggingface/token", "hf_SECRET\n");
  expect_whole_pull();
  for (const MockRequest& request : hub.front.requests()) {
    EXPECT_EQ(request.header("authorization"), "Bearer hf_SECRET");
  }
  EXPECT_EQ(hub.storage.requests().at(0).header("authorization"), "");

  set("HF_TOKEN", "other_SECRET");
  EXPECT_EQ(must_fail(pull("hf:acme/x"), Code::access_denied).evidence["token_sent"].boolean(),
            true);
  EXPECT_EQ(hub.front.requests().at(0).header("authorization"), "Bearer other_SECRET");
}

TEST_F(Transfer, AMalformedTokenIsNotSent) {
  set("HF_TOKEN", "hf_SECRET\r\nX: y");
  expect_whole_pull();
  only_warning(Code::bad_usage, Severity::warning);
  EXPECT_EQ(hub.front.requests().at(0).header("authorization"), "");
}

TEST_F(Transfer, FreeSpaceIsCheckedFirst) {
  hub.has_api = false;
  hub.tamper = [](const MockRequest&, MockReply& reply) {
    if (reply.status == 302) reply.headers["X-Linked-Size"] = std::to_string(uint64_t{1} << 62);
  };
  EXPECT_GE(must_fail(pull("hf:acme/tiny"), Code::disk_full).evidence["needed_bytes"].count(),
            uint64_t{1} << 62);
  EXPECT_EQ(ranges(), Names{});
}

TEST_F(Transfer, ADiskThatFillsKeepsWhatFitted) {
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{30'000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const Result<std::string> outcome = pull("hf:acme/tiny");
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  must_fail(outcome, Code::disk_full);
  expect_whole_pull();
  EXPECT_EQ(ranges(), Names{"bytes=30000-"});
}

// An interrupt cannot be taken back, so it happens in a child, which has a fixture of its own.
TEST_F(Transfer, AnInterruptKeepsThePartialFile) {
  spoil(1, [](MockReply& reply) {
    reply.cut_after = 5000;
    reply.stall = true;
  });
  progress = [](std::string_view, uint64_t done, uint64_t) {
    if (done == 5000) std::raise(SIGINT);
  };
  const auto interrupted_pull = [&] {
    catch_interrupts();
    const Finding finding = must_fail(pull("hf:acme/tiny"), Code::interrupted);
    std::cerr << code_name(finding.code) << " with " << std::filesystem::file_size(partial())
              << " bytes";
    std::filesystem::remove_all(home.path());
    std::_Exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(interrupted_pull(), testing::ExitedWithCode(0), "interrupted with 5000 bytes");
}

}  // namespace
}  // namespace plumb
