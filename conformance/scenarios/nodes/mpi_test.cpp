// Under mpirun the ranks are the nodes.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "base/strings.h"
#include "conformance/scenarios/nodes/mpi_fixture.h"

namespace plumb {
namespace {

class Mpi : public MpiTest {
 protected:
  void expect_end_of_job_after_killing(size_t rank) {
    launch.launcher = mpirun(3);
    launch.deadline_seconds = 120;
    Program job(words(endless_run) + words("--split rows --threads 1"), launch);
    await_tokens(job, 1);
    const std::vector<pid_t> ranks = job.children();
    ASSERT_EQ(ranks.size(), 3U);
    ::kill(ranks[rank], SIGKILL);
    EXPECT_GT(job.finish().status, 0);
    for (const pid_t each : ranks) await_end(each);
  }
};

class MpiNodes : public Mpi, public ::testing::WithParamInterface<std::tuple<int, const char*>> {};

TEST_P(MpiNodes, GiveOneNodesResults) {
  const auto [nodes, split] = GetParam();
  expect_one_nodes_results(nodes, split, "", mpirun(nodes));
}

INSTANTIATE_TEST_SUITE_P(, MpiNodes,
                         ::testing::Combine(::testing::Values(1, 2, 3, 4, 5, 8),
                                            ::testing::Values("rows", "layers")),
                         [](const auto& each) {
                           return fmt::format("{}_{}", std::get<0>(each.param),
                                              std::get<1>(each.param));
                         });

TEST_F(Mpi, OnlyRankZeroPrints) {
  const std::string text = plumb(sampled_run).out;
  const std::string version = plumb("--version").out;
  launch.launcher = mpirun(3);
  const Ending ending = plumb(words(sampled_run) + words("--split rows --threads 1"));
  EXPECT_EQ(ending.status, 0) << ending.err;
  // mpirun gives its ranks a terminal, where controls are escaped.
  EXPECT_EQ(ending.out, printable_lines(text));
  EXPECT_EQ(std::ranges::count(words(ending.err), "(wait"), 12) << ending.err;
  EXPECT_EQ(plumb("--version").out, version);
}

TEST_F(Mpi, IdleRanksEndWithTheRest) {
  const std::string hash = hash_of(short_logits);
  launch.launcher = mpirun(3);
  for (const char* flags : {"--split auto", "--nodes 2 --split rows", "--nodes 1"}) {
    EXPECT_EQ(hash_of(short_logits, flags), hash) << flags;
  }
}

TEST_F(Mpi, AFailureIsOneFindingAndTheUsualStatus) {
  launch.launcher = mpirun(3);
  plumb_json("run small.gguf --tokens 1 --steps many").failure("bad-usage", 2);
  plumb_json("run small.gguf --tokens 1 --recover").failure("bad-usage", 2);
  plumb_json("run absent.gguf --tokens 1").failure("file-not-found");
  plumb_json("run small.gguf --tokens 1 --memory-limit 1M").failure("insufficient-memory");
}

TEST_F(Mpi, AKilledWorkerEndsTheJob) { expect_end_of_job_after_killing(2); }
TEST_F(Mpi, AKilledRootEndsTheJob) { expect_end_of_job_after_killing(0); }

}  // namespace
}  // namespace plumb
