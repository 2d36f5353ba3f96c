#include <thread>

#include "hub/checksum.h"
#include "hub/tests/pull_fixture.h"

namespace plumb {
namespace {

class RangeTest : public PullTest {
 protected:
  RangeTest() {
    hub.files["m.gguf"] = content;
    options.traffic = std::make_shared<ByteCounter::element_type>(0);
  }

  Result<SourcePtr> reach(const std::string& model) {
    warnings.clear();
    hub.storage.forget_requests();
    *options.traffic = 0;
    return TRY(reach_model(model, Wanted::headers, warnings, options)).open();
  }

  static Result<std::string> read(const ByteSource& source, uint64_t offset, size_t count) {
    std::string bytes(count, '\0');
    TRY(source.read_at(offset, std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }

  // In small steps, as a parser does.
  Result<std::string> read_start(const std::string& model, size_t count) {
    const SourcePtr source = TRY(reach(model));
    std::string bytes;
    while (bytes.size() < count) bytes += TRY(read(*source, bytes.size(), 10'000));
    return bytes;
  }

  // `turn` counts the replies that bring bytes of the file.
  using Quirk = std::function<void(MockReply&, int turn)>;
  void misbehave(const Quirk& quirk) {
    hub.tamper = [quirk, turn = 0](const MockRequest&, MockReply& reply) mutable {
      if (reply.status == 206) quirk(reply, turn++);
    };
  }

  std::string url() const { return hub.storage.url("/m.gguf?key=SECRET"); }

  const std::string content = noise(3'000'000, 2);
};

TEST_F(RangeTest, ReadsAheadInFewRequestsAndCachesNothing) {
  for (const std::string& model : {std::string("hf:acme/tiny/m.gguf"), url()}) {
    EXPECT_TRUE(must(read_start(model, 1'000'000)) == content.substr(0, 1'000'000));
    EXPECT_LE(hub.storage.requests().size(), 4U);
    EXPECT_GE(*options.traffic, 1'000'000U);
    EXPECT_LT(*options.traffic, 2'000'000U);
  }
  EXPECT_EQ(files_under(home.path()), Names());
}

TEST_F(RangeTest, GetsTheRightBytesFromAnUnsteadyServer) {
  const std::map<std::string, Quirk> quirks = {
      {"429",
       [](MockReply& reply, int turn) {
         if (turn % 2 == 0) reply = {.status = 429};
       }},
      {"expired link",
       [](MockReply& reply, int turn) {
         if (turn == 1) reply = {.status = 403};
       }},
      {"drops", [](MockReply& reply, int) { reply.cut_after = 7'001; }},
      {"drops at once",
       [](MockReply& reply, int turn) {
         if (turn < 2) reply.cut_after = 0;
       }},
      {"ignores ranges", [&](MockReply& reply, int) { reply = {.body = content}; }},
      {"ignores some",
       [&](MockReply& reply, int turn) {
         if (turn == 1) reply = {.body = content};
       }},
      {"hosts differ",
       [](MockReply& reply, int turn) { reply.headers["ETag"] = std::to_string(turn); }},
  };
  for (const auto& [name, quirk] : quirks) {
    SCOPED_TRACE(name);
    misbehave(quirk);
    EXPECT_TRUE(must(read_start("hf:acme/tiny/m.gguf", 200'000)) == content.substr(0, 200'000));
  }
}

TEST_F(RangeTest, RefusesRepliesThatCannotBeTheFile) {
  const auto header = [](const char* name, const char* value, int from) -> Quirk {
    return [=](MockReply& reply, int turn) {
      if (turn >= from) reply.headers[name] = value;
    };
  };
  const std::vector<std::pair<const char*, Quirk>> evidence_of = {
      {"version_now", header("ETag", "new", 1)},
      {"expected_bytes", header("Content-Range", "bytes 65536-196607/4000000", 1)},
      {"content_range", header("Content-Range", "bytes 1-65536/3000000", 0)},
      {"content_range", header("Content-Range", "bytes 0-9/3000000", 0)},
      {"content_range", header("Content-Range", "nonsense", 0)},
      {"file", header("Content-Range", "bytes 0-65535/*", 0)},
      {"encoding", header("Content-Encoding", "gzip", 0)},
      {"file", [&](MockReply& reply, int) { reply = {.body = content, .without_length = true}; }},
      {"http_status", [](MockReply& reply, int) { reply = {.status = 429}; }},
      {"reason", [](MockReply& reply, int) { reply.cut_after = 0; }},
  };
  for (const auto& [key, quirk] : evidence_of) {
    misbehave(quirk);
    const Finding finding = must_fail(read_start(url(), 100'000), Code::download_failed);
    const std::string text = to_text(finding);
    EXPECT_FALSE(finding.evidence[key].is_null()) << key << ": " << text;
    EXPECT_EQ(text.find("SECRET"), std::string::npos) << text;
  }
}

TEST_F(RangeTest, ReadsFarIntoAHugeFileOnlyByRange) {
  constexpr uint64_t zeros = 400'000'000'000;
  bool ranges = true;
  hub.storage.answer([&](const MockRequest& request) {
    return file_reply(ranges ? request : MockRequest(), content, {}, zeros);
  });
  EXPECT_EQ(must(read(*must(reach(url())), zeros, 4)), std::string(4, '\0'));
  EXPECT_LE(hub.storage.sent_bytes(), 128U << 10);
  ranges = false;
  const SourcePtr source = must(reach(url()));
  EXPECT_EQ(source->size(), zeros + content.size());
  must_fail(read(*source, zeros, 4), Code::download_failed);
  EXPECT_EQ(must(read(*source, 500'000, 9)), content.substr(500'000, 9));
}

TEST_F(RangeTest, ServesSeveralThreads) {
  const SourcePtr source = must(reach(url()));
  std::vector<std::jthread> threads;
  for (size_t start = 0; start < 2'000'000; start += 500'000) {
    threads.emplace_back([&, start] {
      for (size_t at = start; at < start + 600'000; at += 50'000) {
        EXPECT_TRUE(must(read(*source, at, 60'000)) == content.substr(at, 60'000));
      }
    });
  }
}

TEST_F(RangeTest, FallsBackOnAWholeCachedCopy) {
  for (const std::string& model : {std::string("hf:acme/tiny/m.gguf"), url()}) {
    hub.tamper = [](const MockRequest&, MockReply&) {};
    const std::string path = must(pull(model));
    EXPECT_TRUE(must(reach(model))->is_remote());
    hub.tamper = [](const MockRequest&, MockReply& reply) { reply = {.status = 503}; };
    EXPECT_EQ(must(reach(model))->name(), path);
    only_warning(Code::cached_copy_used, Severity::note);
  }
  set("HF_HUB_OFFLINE", "1");
  EXPECT_FALSE(must(reach(url()))->is_remote());
  must_fail(reach("hf:acme/tiny/model.safetensors"), Code::download_failed);
  EXPECT_TRUE(hub.storage.requests().empty());
}

TEST_F(RangeTest, HoldsAPinAgainstTheHubsChecksum) {
  const std::string link = hub.front.url("/acme/tiny/resolve/main/m.gguf#sha256=");
  must_fail(reach(link + sha256_of("other")), Code::checksum_mismatch);
  must(reach(link + sha256_of(content)));
  only_warning(Code::unsupported_feature, Severity::note);
}

}  // namespace
}  // namespace plumb
