#include <filesystem>
#include <future>

#include "hub/checksum.h"
#include "hub/tests/pull_fixture.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/file_lock.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

class Cache : public PullTest {
 protected:
  std::string snapshot(const std::string& path) const {
    return repo("snapshots/" + hub.commit + "/" + path);
  }

  std::unique_ptr<FileLock> lock_the_weights() const {
    const std::string folder = home.path(".cache/huggingface/hub/.locks/models--acme--tiny");
    must(make_folders(folder));
    return must(try_lock_file(folder + "/" + sha256_of(weights) + ".lock"));
  }

  // Permissions do not bind root, but a file where a folder should be does.
  void make_read_only() const {
    fs::remove_all(home.path(".cache/huggingface/hub/.locks"));
    home.write(".cache/huggingface/hub/.locks", "");
  }
};

TEST_F(Cache, HasTheStandardLayout) {
  EXPECT_EQ(must(pull("hf:acme/tiny")), repo("snapshots/" + hub.commit));
  EXPECT_EQ(file_bytes(repo("refs/main")), hub.commit);
  EXPECT_EQ(fs::read_symlink(snapshot("model.safetensors")), "../../blobs/" + sha256_of(weights));
  must(pull("hf:acme/tiny@refs/pr/1"));
  EXPECT_EQ(file_bytes(repo("refs/refs/pr/1")), hub.commit);
}

TEST_F(Cache, IsWhereTheVariablesSay) {
  set("XDG_CACHE_HOME", home.path("xdg"));
  EXPECT_TRUE(must(pull("hf:acme/tiny")).starts_with(home.path("xdg/huggingface/hub/models--")));
  set("HF_HOME", "~/hf");
  EXPECT_TRUE(must(pull("hf:acme/tiny")).starts_with(home.path("hf/hub/models--")));
  set("HF_HUB_CACHE", home.path("c"));
  EXPECT_TRUE(must(pull("hf:acme/tiny")).starts_with(home.path("c/models--")));
}

TEST_F(Cache, AWarmStartCostsOneRequestOrNone) {
  const std::string path = must(pull("hf:acme/tiny"));
  EXPECT_EQ(must(pull("hf:acme/tiny")), path);
  EXPECT_EQ(hub.front.requests().size(), 1U);
  EXPECT_EQ(must(pull("hf:acme/tiny@" + hub.commit)), path);
  EXPECT_EQ(hub.front.requests().size(), 0U);
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(must(pull("hf:acme/tiny")), path);
  EXPECT_EQ(hub.front.requests().size(), 0U);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Cache, ANewCommitFetchesOnlyWhatChanged) {
  must(pull("hf:acme/tiny"));
  hub.commit = std::string(40, 'b');
  hub.files["config.json"] = "{}";
  EXPECT_EQ(file_bytes(must(pull("hf:acme/tiny")) + "/config.json"), "{}");
  EXPECT_EQ(hub.front.requests("GET /acme").size(), 1U);
  EXPECT_EQ(file_bytes(repo("refs/main")), hub.commit);
}

TEST_F(Cache, AFailedUpdateLeavesTheOldCopyInUse) {
  const std::string old = must(pull("hf:acme/tiny"));
  hub.commit = std::string(40, 'b');
  hub.files["model.safetensors"] = noise(1000, 2);
  hub.storage.answer([](const MockRequest&) { return MockReply{.status = 500}; });
  EXPECT_EQ(must(pull("hf:acme/tiny")), old);
  only_warning(Code::cached_copy_used, Severity::note);
  EXPECT_EQ(file_bytes(repo("refs/main")), std::string(40, 'a'));
}

TEST_F(Cache, IsUsedAtOnceWhenTheNetworkIsDown) {
  const std::string path = must(pull("hf:acme/tiny"));
  options.timeouts.hurried = 0.1;
  const DeadPort port(DeadPort::Kind::silent);
  set("HF_ENDPOINT", port.url());
  EXPECT_EQ(must(pull("hf:acme/tiny")), path);
  const Finding note = only_warning(Code::cached_copy_used, Severity::note);
  EXPECT_EQ(note.evidence["timeout_seconds"].number(), 0.1);
}

TEST_F(Cache, IsUsedWithAWarningWhenAccessIsLost) {
  const std::string path = must(pull("hf:acme/tiny"));
  hub.tamper = [](const MockRequest&, MockReply& reply) { reply = {.status = 401}; };
  EXPECT_EQ(must(pull("hf:acme/tiny")), path);
  EXPECT_EQ(only_warning(Code::cached_copy_used, Severity::warning).evidence["cause"].text(),
            "access-denied");
}

TEST_F(Cache, AnIncompleteSnapshotIsNeverTakenForAWholeOne) {
  hub.files["chat_template.jinja"] = "{{ messages }}";
  for (const auto& [path, content] : hub.files) {
    SCOPED_TRACE(path);
    set("HF_HUB_OFFLINE", std::nullopt);
    must(pull("hf:acme/tiny"));
    fs::remove(fs::canonical(snapshot(path)));
    set("HF_HUB_OFFLINE", "1");
    must_fail(pull("hf:acme/tiny"), Code::download_failed);
  }
}

TEST_F(Cache, ReadsASnapshotThatAnotherToolMade) {
  set("HF_HUB_OFFLINE", "1");
  plant(repo("refs/main"), hub.commit);
  plant(snapshot("config.json"), hub.files["config.json"]);
  plant(snapshot("model.safetensors"), weights);
  must_fail(pull("hf:acme/tiny"), Code::download_failed);

  plant(snapshot("tokenizer.json"), hub.files["tokenizer.json"]);
  plant(repo(".no_exist/" + hub.commit + "/added_tokens.json"), "");
  must(pull("hf:acme/tiny"));
  const Finding doubt = only_warning(Code::download_failed, Severity::warning);
  EXPECT_EQ(doubt.evidence["files"].items().at(0).text(), "chat_template.jinja");

  set("HF_HUB_OFFLINE", std::nullopt);
  hub.files["chat_template.jinja"] = "{{ messages }}";
  EXPECT_EQ(files_under(must(pull("hf:acme/tiny"))).size(), 4U);
  EXPECT_EQ(hub.front.requests("GET /acme").size(), 1U);
}

TEST_F(Cache, ReadsTheListingThatAnotherToolKept) {
  set("HF_HUB_OFFLINE", "1");
  plant(repo("refs/main"), hub.commit);
  plant(repo("trees/" + hub.commit + ".json"),
        R"({"format_version": 1, "files": {"m.gguf": {"size": 100000, "lfs_sha256": ")" +
            sha256_of(weights) + "\"}}}");
  must_fail(pull("hf:acme/tiny"), Code::download_failed);
  plant(weights_blob(), weights);
  EXPECT_EQ(must(pull("hf:acme/tiny")), snapshot("m.gguf"));
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Cache, ChecksAnotherToolsFileWhenItCan) {
  hub.files = {{"m.gguf", weights}};
  plant(repo("refs/main"), hub.commit);
  plant(snapshot("m.gguf"), weights.substr(0, 10));
  EXPECT_TRUE(file_bytes(must(pull("hf:acme/tiny/m.gguf"))) == weights);
}

TEST_F(Cache, ReplacesAFileThatWasCut) {
  must(pull("hf:acme/tiny"));
  fs::resize_file(weights_blob(), 10);
  EXPECT_TRUE(file_bytes(must(pull("hf:acme/tiny")) + "/model.safetensors") == weights);
  only_warning(Code::checksum_mismatch, Severity::note);
}

TEST_F(Cache, ARecheckReplacesAFileThatWasZeroed) {
  must(pull("hf:acme/tiny"));
  plant(weights_blob(), std::string(weights.size(), '\0'));
  options.recheck = true;
  EXPECT_TRUE(file_bytes(must(pull("hf:acme/tiny")) + "/model.safetensors") == weights);
  EXPECT_EQ(hub.front.requests("GET /acme").size(), 1U);
}

TEST_F(Cache, OddCommitsAndEtagsNeverBecomePaths) {
  hub.has_api = false;
  hub.tamper = [](const MockRequest&, MockReply& reply) {
    reply.headers["X-Repo-Commit"] = "../../elsewhere";
  };
  must_fail(pull("hf:acme/tiny"), Code::download_failed);
  EXPECT_EQ(files_under(home.path()), Names{});

  hub.tamper = [](const MockRequest&, MockReply& reply) {
    if (reply.status == 302) reply.headers["X-Linked-Etag"] = "../../elsewhere";
  };
  must(pull("hf:acme/tiny"));
  only_warning(Code::download_failed, Severity::warning);
  EXPECT_TRUE(
      fs::equivalent(fs::canonical(snapshot("model.safetensors")).parent_path(), repo("blobs")));
}

TEST_F(Cache, AStuckLockHolderIsAFinding) {
  must(pull("hf:acme/tiny", Wanted::tokenizer_only));
  const auto lock = lock_the_weights();
  options.timeouts.stall = 1;
  options.timeouts.lock = 0;
  EXPECT_EQ(must_fail(pull("hf:acme/tiny"), Code::download_failed).evidence["file"].text(),
            "model.safetensors");
  EXPECT_TRUE(hub.storage.requests().empty());
}

TEST_F(Cache, TakesWhatTheLockHolderFetched) {
  auto lock = lock_the_weights();
  progress = [&](std::string_view what, uint64_t, uint64_t) {
    if (!what.starts_with("model.safetensors")) return;
    plant(weights_blob(), weights);
    lock.reset();
  };
  EXPECT_EQ(files_under(must(pull("hf:acme/tiny"))).size(), 3U);
  EXPECT_TRUE(hub.storage.requests().empty());
}

TEST_F(Cache, PullsAtTheSameTimeDownloadOnce) {
  std::vector<std::future<Result<std::string>>> pulls(4);
  for (auto& outcome : pulls) {
    outcome = std::async(std::launch::async, [&] {
      Findings own;
      return pull_model("hf:acme/tiny", Wanted::whole_model, ignore_progress, own, options);
    });
  }
  for (auto& outcome : pulls) {
    EXPECT_TRUE(file_bytes(must(outcome.get()) + "/model.safetensors") == weights);
  }
  EXPECT_EQ(hub.storage.requests().size(), 1U);
}

TEST_F(Cache, ThatIsReadOnlyIsStillUsed) {
  const std::string path = must(pull("hf:acme/tiny"));
  make_read_only();
  EXPECT_EQ(must(pull("hf:acme/tiny")), path);
  EXPECT_TRUE(warnings.empty());

  hub.commit = std::string(40, 'b');
  hub.files["config.json"] = "{}";
  const std::string newer = must(pull("hf:acme/tiny"));
  only_warning(Code::temporary_cache, Severity::note);
  EXPECT_TRUE(newer.starts_with(home.path("tmp/")));
  EXPECT_TRUE(file_bytes(newer + "/model.safetensors") == weights);
  EXPECT_TRUE(hub.storage.requests().empty());
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(must(pull("hf:acme/tiny")), newer);
}

TEST_F(Cache, NeedsNoHomeFolder) {
  set("HOME", std::nullopt);
  EXPECT_TRUE(must(pull("hf:acme/tiny")).starts_with(home.path("tmp/")));
}

TEST_F(Cache, TheTemporaryFolderIsPrivate) {
  const std::string usual = must(private_temporary_folder());
  EXPECT_EQ(must(private_temporary_folder()), usual);
  fs::permissions(usual, fs::perms::all);
  const std::string other = must(private_temporary_folder());
  EXPECT_NE(other, usual);
  EXPECT_EQ(fs::status(other).permissions(), fs::perms::owner_all);
}

}  // namespace
}  // namespace plumb
