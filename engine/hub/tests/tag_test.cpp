// Which of a repository's GGUF files is the model.
#include "base/json_text.h"
#include "hub/tests/pull_fixture.h"
#include "platform/file.h"

namespace plumb {
namespace {

class Tags : public PullTest {
 protected:
  void hold(const Names& paths) {
    hub.files.clear();
    for (const std::string& path : paths) hub.files[path] = path;
    ++hub.commit.back();
    if (hub.commit.back() > 'f') hub.commit.back() = '0';
  }

  std::string picked(const std::string& rest) {
    return file_bytes(must(pull("hf:acme/tiny" + rest)));
  }
};

TEST_F(Tags, PickTheirQuantizationAndNoOther) {
  const std::map<std::string, std::string> files = {
      {"Q4_K_M", "m-Q4_K_M.gguf"},
      {"q4_k", "m.Q4_K.gguf"},
      {"F16", "m-f16.gguf"},
      {"bf16", "m-BF16.gguf"},
      {"Q5_0", "m-BF16-Q5_0.gguf"},
      {"Q2_0", "m_q2_0.gguf"},
      {"TQ2_0", "m-TQ2_0.gguf"},
      {"Q4_0", "m-Q4_0-fp16.gguf"},
      {"Q4_0_4_4", "m-Q4_0_4_4.gguf"},
      {"ud-q4_k_m", "m-UD-Q4_K_M.gguf"},
      {"Q4_K_XL", "m-UD-Q4_K_XL.gguf"},
      {"IQ3_S", "cloud-IQ3_S-imatrix.gguf"},
      {"Q6_K", "Q6_K/m-00001-of-00001.gguf"},
      {"Q8_0", "big/m-Q8_0-00001-of-00002.gguf"},
      {"Q3_K_S", "m-q3_k_s.gguf"},
      {"mini", "m-APEX-Mini.gguf"},
  };
  hold({"big/m-Q8_0-00002-of-00002.gguf", "m-q3_k_s-00001-of-00001.gguf", "mmproj-F16.gguf",
        "mtp-m-Q8_0.gguf", "m-eagle3-BF16.gguf", "config.json", "model.safetensors"});
  for (const auto& [tag, path] : files) hub.files[path] = path;
  hub.page_size = 7;
  for (const auto& [tag, path] : files) EXPECT_EQ(picked(":" + tag), path);
  EXPECT_EQ(files_under(repo("snapshots/" + hub.commit + "/big")).size(), 2U);
  EXPECT_EQ(picked("@refs/pr/1:Q4_K_M"), "m-Q4_K_M.gguf");
  EXPECT_EQ(hub.front.requests().size(), 1U);

  set("HF_HUB_OFFLINE", "1");
  for (const auto& [tag, path] : files) EXPECT_EQ(picked(":" + tag), path);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Tags, LatestIsQ4KMOrElseNoTag) {
  hold({"m-Q8_0.gguf", "m-Q4_K_M.gguf", "config.json", "model.safetensors"});
  EXPECT_EQ(picked(":latest"), "m-Q4_K_M.gguf");
  hold({"m-Q8_0.gguf"});
  EXPECT_EQ(picked(":latest"), "m-Q8_0.gguf");
  hold({"m-Q8_0.gguf", "m-F16.gguf"});
  must_fail(pull("hf:acme/tiny:latest"), Code::ambiguous_model);
}

TEST_F(Tags, ThatAreAbsentListThoseThatAreThere) {
  hold({"m-Q4_K_M.gguf", "m-BF16.gguf", "m-IQ4_NL.gguf", "m-F16-Q5_0.gguf", "mtp-m-Q8_0.gguf"});
  const std::string tags = R"(["BF16","IQ4_NL","Q4_K_M","Q5_0"])";
  for (const std::string tag : {"Q4_K", "F16", "Q4_NL", "Q8_0", "UD-Q4_K_M", "K_M"}) {
    const Finding finding = must_fail(pull("hf:acme/tiny:" + tag), Code::file_not_found);
    EXPECT_EQ(to_json_text(finding.evidence["tags"]), tags) << tag;
  }
  EXPECT_TRUE(hub.storage.requests().empty());
  EXPECT_NE(must_fail(pull("hf:acme/tiny"), Code::ambiguous_model).fix.find("hf:acme/tiny:BF16"),
            std::string::npos);

  picked(":BF16");
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(
      to_json_text(must_fail(pull("hf:acme/tiny:F16"), Code::download_failed).evidence["tags"]),
      tags);
  must_fail(pull("hf:acme/tiny:Q4_K_M"), Code::download_failed);
}

TEST_F(Tags, OfSeveralModelsNeedMoreOfTheName) {
  hold({"a/m-1B-Q4_0.gguf", "b/m-8B-Q4_0.gguf"});
  const Finding finding = must_fail(pull("hf:acme/tiny:Q4_0"), Code::ambiguous_model);
  EXPECT_EQ(finding.evidence["choice_count"].count(), 2U);
  EXPECT_EQ(picked(":8b-Q4_0"), "b/m-8B-Q4_0.gguf");
  EXPECT_EQ(picked("/a:Q4_0"), "a/m-1B-Q4_0.gguf");
}

TEST_F(Tags, WorkInAnotherToolsCache) {
  set("HF_HUB_OFFLINE", "1");
  plant(repo("refs/main"), hub.commit);
  plant(repo("snapshots/" + hub.commit + "/m-Q4_K_M.gguf"), "cached");
  EXPECT_EQ(picked(":Q4_K_M"), "cached");
  EXPECT_TRUE(warnings.empty());
  must_fail(pull("hf:acme/tiny:Q4_K"), Code::download_failed);
}

TEST_F(Tags, CompanionsAreNotTheModelButCanBeNamed) {
  Names paths = {"mtp-m-Q8_0.gguf", "sub/Eagle3-m.gguf", "dflash-m.gguf",       "dspark-m.gguf",
                 "m-mmproj.gguf",   "m-imatrix.gguf",    "imatrix_unsloth.gguf"};
  hold(paths);
  EXPECT_EQ(must_fail(pull("hf:acme/tiny"), Code::not_a_model).evidence["choice_count"].count(),
            paths.size());
  for (const std::string& path : paths) EXPECT_EQ(picked("/" + path), path);
  paths.emplace_back();
  for (const char* model :
       {"m-Q8_0.gguf", "m-MTP-Q8_0.gguf", "m-mtp-Q8_0.gguf", "m-imatrix-Q4_0.gguf"}) {
    paths.back() = model;
    hold(paths);
    EXPECT_EQ(picked(""), model);
  }
}

}  // namespace
}  // namespace plumb
