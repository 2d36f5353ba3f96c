// The cache of weights on a worker's disk.
#include <filesystem>
#include <fstream>

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

class WorkerCache : public NodesTest {
 protected:
  // The weights that the root says it sent, which must be what crossed the link.
  uint64_t sent_to(const Relay& relay, const std::string& split = "layers") const {
    constexpr uint64_t key_bytes = 16;
    const uint64_t asks_before = relay.frames_of(Kind::ask);
    const uint64_t bytes_before = relay.payload_bytes_of(Kind::chunk);
    const Json result = on_nodes(short_logits, split_over(split, {relay.address()})).success();
    EXPECT_EQ(text_of(result["logits_hash"]), hash_of(short_logits));
    const uint64_t sent = result["placement"]["sent_weight_bytes"].count().value();
    const uint64_t crossed = relay.payload_bytes_of(Kind::chunk) - bytes_before;
    EXPECT_GE(crossed, sent);
    EXPECT_LE(crossed, sent + key_bytes * (relay.frames_of(Kind::ask) - asks_before));
    return sent;
  }

  std::multimap<uint64_t, std::string> cached_files_by_size() const {
    std::multimap<uint64_t, std::string> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path("kept"))) {
      if (entry.is_regular_file()) files.emplace(entry.file_size(), entry.path());
    }
    return files;
  }

  uint64_t cached_bytes() const {
    uint64_t bytes = 0;
    for (const auto& [size, path] : cached_files_by_size()) bytes += size;
    return bytes;
  }
};

TEST_F(WorkerCache, IsOffUnlessAskedFor) {
  const WorkerProcess worker(launch);
  const Relay relay(worker.address);
  const uint64_t share = sent_to(relay);
  EXPECT_GT(share, 400'000U);
  EXPECT_EQ(sent_to(relay), share);
  EXPECT_TRUE(std::filesystem::is_empty(home.path()));
}

// The second time round, the worker has its chunks already.
TEST_F(WorkerCache, HidesNoDamageInAnyShare) {
  std::string bytes = file_bytes(folder.path("small.gguf"));
  folder.write("small.gguf", bytes.replace(bytes.size() * 2 / 3, 20'000, 20'000, '\0'));
  const Json deep = plumb_json("check small.gguf --deep").failure("zeroed-region");
  const WorkerProcess worker(launch, "--cache kept");
  for (const char* split : {"rows", "layers", "layers"}) {
    const Ending ending = on_nodes(short_logits, split_over(split, {worker.address}));
    EXPECT_EQ(text_of(ending.failure("zeroed-region")), text_of(deep)) << split;
  }
  EXPECT_GT(cached_bytes(), 400'000U);
}

TEST_F(WorkerCache, OutlivesTheWorker) {
  for (const bool first : {true, false}) {
    const WorkerProcess worker(launch, "--cache kept");
    const uint64_t sent = sent_to(Relay(worker.address));
    EXPECT_EQ(sent, first ? cached_bytes() : 0);
  }
  EXPECT_GT(cached_bytes(), 400'000U);
}

// Measured speeds differ from start to start, and so would the rows. The delay outweighs them, so
// no new plan is clearly better.
TEST_F(WorkerCache, ASecondStartKeepsTheRowsAndSendsNoWeights) {
  const WorkerProcess worker(launch, "--cache kept");
  const Relay relay(worker.address, {}, {.delay = 0.01});
  EXPECT_GT(sent_to(relay, "rows"), 0U);
  EXPECT_EQ(sent_to(relay, "rows"), 0U);
}

// Plans used to end before their last byte, the replication.
TEST_F(WorkerCache, APlanThatAnOlderProgramRememberedIsKept) {
  const WorkerProcess worker(launch, "--cache kept");
  const Relay relay(worker.address, {}, {.delay = 0.01});
  const std::string flags = split_over("rows", {relay.address()});
  const Json first = on_nodes(short_logits, "--tensor-split 9,7 " + flags).success();
  for (const auto& entry : std::filesystem::recursive_directory_iterator(home.path())) {
    if (entry.is_regular_file() && entry.path().parent_path().filename() == "plans-v1")
      std::filesystem::resize_file(entry.path(), entry.file_size() - 1);
  }
  EXPECT_EQ(text_of(on_nodes(short_logits, flags).success()["placement"]["shares"]),
            text_of(first["placement"]["shares"]));
}

TEST_F(WorkerCache, FetchesADamagedChunkAgain) {
  const WorkerProcess worker(launch, "--cache kept");
  const Relay relay(worker.address);
  sent_to(relay);
  const auto [size, path] = *cached_files_by_size().rbegin();
  std::fstream(path, std::ios::in | std::ios::out).seekp(1000) << "damage";
  EXPECT_EQ(sent_to(relay), size);
  std::filesystem::resize_file(path, size / 2);
  EXPECT_EQ(sent_to(relay), size);
  std::filesystem::remove(path);
  EXPECT_EQ(sent_to(relay), size);
  EXPECT_EQ(sent_to(relay), 0U);
}

TEST_F(WorkerCache, KeepsToItsLimitAndStillHelps) {
  const WorkerProcess worker(launch, "--cache kept --cache-limit 300K");
  const Relay relay(worker.address);
  for (const uint64_t seed : {1, 2}) {
    make_model("small.gguf", 2, seed);
    const uint64_t share = sent_to(relay);
    EXPECT_LE(cached_bytes(), 300U << 10);
    EXPECT_LT(sent_to(relay), share - 100'000);
  }
}

TEST_F(WorkerCache, IsNotFooledByAChangedModelOfTheSameNameSizeAndDate) {
  const WorkerProcess worker(launch, "--cache kept");
  const Relay relay(worker.address);
  const uint64_t share = sent_to(relay);
  const std::string first_hash = hash_of(short_logits);
  const auto date = std::filesystem::last_write_time(folder.path("small.gguf"));
  make_model("small.gguf", 2, 2);
  std::filesystem::last_write_time(folder.path("small.gguf"), date);
  EXPECT_NE(hash_of(short_logits), first_hash);
  EXPECT_EQ(sent_to(relay), share);
}

TEST_F(WorkerCache, IsForOneWorkerAtATime) {
  const WorkerProcess worker(launch, "--cache kept");
  plumb_json("worker --port 0 --cache kept").failure("write-failed");
}

}  // namespace
}  // namespace plumb
