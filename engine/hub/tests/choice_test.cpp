#include "base/json_text.h"
#include "hub/tests/pull_fixture.h"
#include "platform/file.h"

namespace plumb {
namespace {

class Choice : public PullTest {
 protected:
  void add(const Names& paths) {
    for (const std::string& path : paths) hub.files[path] = "content of " + path;
  }

  void shard_the_model() {
    hub.files.erase("model.safetensors");
    hub.files[index] =
        R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors", "z": "a.safetensors"}})";
    add({"a.safetensors", "b.safetensors", "consolidated.safetensors"});
  }

  const std::string index = "model.safetensors.index.json";
  const Names sharded = {"a.safetensors", "b.safetensors", "config.json", index, "tokenizer.json"};
};

TEST_F(Choice, TakesOnlyWhatARunNeeds) {
  add({"README.md", "chat_template.jinja", "generation_config.json", "onnx/config.json",
       "original/model.safetensors", "pytorch_model.bin", "twin.gguf", "vocab.json"});
  hub.page_size = 2;
  EXPECT_EQ(files_under(must(pull("hf:acme/tiny"))),
            (Names{"chat_template.jinja", "config.json", "generation_config.json",
                   "model.safetensors", "tokenizer.json"}));
  EXPECT_EQ(hub.front.requests("HEAD").size(), 1U);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Choice, LeavesOutWeightsForATokenizer) {
  EXPECT_EQ(files_under(must(pull("hf:acme/tiny", Wanted::tokenizer_only))),
            (Names{"config.json", "tokenizer.json"}));
  set("HF_HUB_OFFLINE", "1");
  must(pull("hf:acme/tiny", Wanted::tokenizer_only));
  must_fail(pull("hf:acme/tiny"), Code::download_failed);
}

TEST_F(Choice, FollowsTheIndex) {
  shard_the_model();
  EXPECT_EQ(files_under(must(pull("hf:acme/tiny"))), sharded);
}

TEST_F(Choice, OneShardBringsTheRest) {
  shard_the_model();
  const std::string path = must(pull("hf:acme/tiny/b.safetensors"));
  EXPECT_EQ(file_name(path), "b.safetensors");
  EXPECT_EQ(files_under(parent_path(path)), sharded);
}

TEST_F(Choice, AsksAMirrorForTheKnownNames) {
  shard_the_model();
  hub.has_api = false;
  EXPECT_EQ(files_under(must(pull("hf:acme/tiny"))), sharded);
  must(pull("hf:acme/tiny"));
  EXPECT_EQ(hub.front.requests().size(), 1U);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Choice, AMissingShardIsFoundBeforeAnyWeightsAreFetched) {
  shard_the_model();
  hub.files.erase("b.safetensors");
  EXPECT_EQ(must_fail(pull("hf:acme/tiny"), Code::missing_shard).evidence["file"].text(),
            "b.safetensors");
  EXPECT_TRUE(hub.storage.requests().empty());
}

TEST_F(Choice, AnIndexCannotReachOutside) {
  shard_the_model();
  hub.files[index] = R"({"weight_map": {"x": "../../x.safetensors"}})";
  must_fail(pull("hf:acme/tiny"), Code::bad_metadata);
}

TEST_F(Choice, AListingCannotReachOutside) {
  hub.files = {{"../../x.gguf", weights}};
  must_fail(pull("hf:acme/tiny"), Code::not_a_model);
  EXPECT_EQ(files_under(home.path()), Names{});
}

TEST_F(Choice, TakesASubfolder) {
  add({"v1.5/config.json", "v1.5/model.safetensors", "v1.5/tokenizer.model"});
  hub.has_api = false;
  const std::string path = must(pull("hf:acme/tiny/v1.5"));
  EXPECT_EQ(files_under(parent_path(path)),
            (Names{"v1.5/config.json", "v1.5/model.safetensors", "v1.5/tokenizer.model"}));
}

TEST_F(Choice, TakesTheOnlyGgufModel) {
  hub.files.clear();
  add({"config.json", "mmproj-f16.gguf", "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"});
  const std::string path = must(pull("hf:acme/tiny"));
  EXPECT_EQ(file_name(path), "m-00001-of-00002.gguf");
  EXPECT_EQ(files_under(parent_path(path)),
            (Names{"m-00001-of-00002.gguf", "m-00002-of-00002.gguf"}));
}

TEST_F(Choice, ListsSeveralGgufModels) {
  hub.files.clear();
  add({"q4.gguf", "q8/m-00001-of-00002.gguf", "q8/m-00002-of-00002.gguf"});
  const std::string choices = R"(["q4.gguf","q8/m-00001-of-00002.gguf"])";
  EXPECT_EQ(
      to_json_text(must_fail(pull("hf:acme/tiny"), Code::ambiguous_model).evidence["choices"]),
      choices);
  const Finding typo = must_fail(pull("hf:acme/tiny/q5.gguf"), Code::file_not_found);
  EXPECT_EQ(to_json_text(typo.evidence["choices"]), choices);
  EXPECT_EQ(file_name(must(pull("hf:acme/tiny/q8"))), "m-00001-of-00002.gguf");
  // That one of them is now cached does not make it the repository's model.
  must_fail(pull("hf:acme/tiny"), Code::ambiguous_model);
}

TEST_F(Choice, AnyPartBringsAllParts) {
  add({"m #1-00001-of-00002.gguf", "m #1-00002-of-00002.gguf", "n-00001-of-00002.gguf"});
  const std::string path = must(pull("hf:acme/tiny/m #1-00002-of-00002.gguf"));
  EXPECT_EQ(file_bytes(path), "content of m #1-00002-of-00002.gguf");
  EXPECT_EQ(files_under(parent_path(path)).size(), 2U);
  must_fail(pull("hf:acme/tiny/n-00001-of-00002.gguf"), Code::missing_shard);
}

TEST_F(Choice, ALinkToTheHubIsItsName) {
  const std::string link = hub.front.url("/acme/tiny/blob/main/model.safetensors");
  EXPECT_EQ(must(pull(link)), repo("snapshots/" + hub.commit + "/model.safetensors"));
  must_fail(pull(link + "#sha256=" + std::string(64, '0')), Code::checksum_mismatch);
}

TEST_F(Choice, AGatedModelPointsToItsPage) {
  hub.tamper = [](const MockRequest&, MockReply& reply) {
    reply = {403, {{"X-Error-Code", "GatedRepo"}}};
  };
  const Finding finding = must_fail(pull("hf:acme/tiny"), Code::access_denied);
  EXPECT_NE(finding.fix.find(hub.front.url("/acme/tiny")), std::string::npos);
  EXPECT_EQ(hub.front.requests().size(), 1U);
}

TEST_F(Choice, WrongNamesAreExplainedAndLeaveNothing) {
  EXPECT_EQ(must_fail(pull("hf:acme/other"), Code::access_denied).evidence["token_sent"].boolean(),
            false);
  EXPECT_EQ(must_fail(pull("hf:acme/tiny@v9"), Code::file_not_found).evidence["revision"].text(),
            "v9");
  EXPECT_FALSE(path_exists(home.path(".cache")));
}

}  // namespace
}  // namespace plumb
