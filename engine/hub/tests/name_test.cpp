#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "hub/checksum.h"
#include "hub/hub.h"
#include "hub/hub_name.h"

namespace plumb {
namespace {

std::string name_behind(const std::string& url) {
  const auto name = hub_name_of(parse_url(url).value(), parse_url("http://mirror.test/hf").value());
  return name ? name->text() : "plain";
}

TEST(Names, TellRemoteFromLocal) {
  EXPECT_TRUE(is_remote_model("hf:a/b"));
  EXPECT_TRUE(is_remote_model("HTTPS://host.test/a.gguf"));
  EXPECT_FALSE(is_remote_model("http.gguf"));
  EXPECT_FALSE(is_remote_model("./hf:a/b"));
}

TEST(Names, SplitIntoRevisionAndPath) {
  const HubName name = must(parse_hub_name("hf:a/b.c@v1%2Fx/sub/m.gguf"));
  EXPECT_EQ(name.id(), "a/b.c");
  EXPECT_EQ(name.revision, "v1/x");
  EXPECT_EQ(name.path, "sub/m.gguf");
  EXPECT_EQ(must(parse_hub_name("hf:a/b@refs/pr/7/m.gguf")).revision, "refs/pr/7");
  EXPECT_EQ(must(parse_hub_name("hf://a/b/")).text(), "hf:a/b");
}

TEST(Names, TakeATagBehindTheRepositoryOrAtTheEnd) {
  for (const char* text : {"hf:a/b@refs/pr/7/sub:Q4_0", "hf:a/b:Q4_0@refs/pr/7/sub"}) {
    EXPECT_EQ(must(parse_hub_name(text)).tag, "Q4_0");
    EXPECT_EQ(must(parse_hub_name(text)).text(), "hf:a/b@refs%2Fpr%2F7/sub:Q4_0");
  }
  EXPECT_EQ(must(parse_hub_name("hf:a/b@v1.0:IQ4_XS-4.19bpw")).tag, "IQ4_XS-4.19bpw");
  EXPECT_EQ(must(parse_hub_name("hf:a/b/m:1b.gguf")).path, "m:1b.gguf");
  for (const char* bad : {"hf:a/b:", "hf:a:x/b", "hf:a/b:x:y", "hf:a/b:x y"}) {
    SCOPED_TRACE(bad);
    must_fail(parse_hub_name(bad), Code::bad_usage);
  }
}

TEST(Names, ThatCouldLeaveTheCacheAreRefused) {
  for (const char* bad : {"hf:", "hf:a", "hf:a/", "hf:../b", "hf:a/..", "hf:a/b/../c", "hf:a/b//c",
                          "hf:a/b@", "hf:a/b@..%2Fx", "hf:a--b/c", "hf:a/b c", "hf:a/b/c\\d"}) {
    SCOPED_TRACE(bad);
    must_fail(parse_hub_name(bad), Code::bad_usage);
  }
}

TEST(Names, AreFoundInHubLinks) {
  EXPECT_EQ(name_behind("https://huggingface.co/a/b"), "hf:a/b");
  EXPECT_EQ(name_behind("https://hf.co/a/b/tree/v2/sub"), "hf:a/b@v2/sub");
  EXPECT_EQ(name_behind("https://huggingface.co/a/b/blob/main/x%20y.gguf"), "hf:a/b/x y.gguf");
  EXPECT_EQ(name_behind("http://mirror.test/hf/a/b/resolve/main/m?download=true"), "hf:a/b/m");
  EXPECT_EQ(name_behind("http://mirror.test/hf/files/m.gguf"), "plain");
  EXPECT_EQ(name_behind("https://huggingface.co/datasets/a/b/resolve/main/m"), "plain");
  EXPECT_EQ(name_behind("https://huggingface.co@other.test/a/b"), "plain");
  EXPECT_EQ(name_behind("https://other.test/a/b/resolve/main/m"), "plain");
}

TEST(Urls, ShowNoSecretsAndCompareByOrigin) {
  EXPECT_EQ(parse_url("HTTPS://me:pw@Host.test:443/a b?sig=1#x")->shown(),
            "https://host.test/a%20b");
  EXPECT_EQ(parse_url("http://host.test:8080")->origin, "http://host.test:8080");
  EXPECT_FALSE(parse_url("ftp://host.test/a"));
}

// The values are those of `sha256sum` and `git hash-object`.
TEST(Checksums, MatchOtherTools) {
  const ScratchFolder scratch;
  const std::string file = scratch.write("hello", "hello\n");
  for (const char* known : {"5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03",
                            "ce013625030ba8dba906f756967f9e9ca394464a"}) {
    EXPECT_EQ(must(file_checksum(file, known, "", ignore_progress)), known);
    EXPECT_EQ(checksum_in_etag(std::string("W/\"") + known + '"'), known);
  }
  EXPECT_EQ(checksum_in_etag("\"5f3a-1b2\""), "");
}

}  // namespace
}  // namespace plumb
