// A worker or a root that dies or falls silent, in each phase of a job.
#include <fmt/core.h>

#include <csignal>
#include <future>

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

struct Mishap {
  const char* name;
  int signal = 0;
  Fate fate = Fate::pass;
};

struct Phase {
  const char* name;
  size_t nth;
  Kind kind;
};

constexpr Mishap killed{"Killed", SIGKILL};
constexpr Mishap terminated{"Terminated", SIGTERM};
constexpr Mishap frozen{"Frozen", SIGSTOP};
constexpr Mishap black_holed{"BlackHoled", 0, Fate::black_hole};
constexpr Phase phases[] = {
    {"Joining", 1, Kind::link}, {"Loading", 3, Kind::chunk}, {"Generating", 3, Kind::run}};

class Lost : public NodesTest, public ::testing::WithParamInterface<std::tuple<Mishap, Phase>> {
 protected:
  const Mishap mishap = std::get<0>(GetParam());
  const Phase phase = std::get<1>(GetParam());

  // Only silence needs a short wait.
  Words run_on(const Words& workers) const {
    const bool silent = mishap.signal != SIGKILL && mishap.signal != SIGTERM;
    return words(endless_run) + words(split_over("rows", workers)) +
           Words{"--json", "--timeout", silent ? "2" : "600"};
  }
};

using LostWorker = Lost;
using LostRoot = Lost;

TEST_P(LostWorker, IsNamedAndTheOtherServesOn) {
  const WorkerProcess bystander(launch);
  const WorkerProcess victim(launch);
  const Relay relay(victim.address, at_nth(phase.nth, phase.kind, [&](const RelayedFrame&) {
                      victim.program.send(mishap.signal);
                      return mishap.fate;
                    }));
  const Ending ending = plumb(run_on({bystander.address, relay.address()}));
  // While joining, the bystander may be the first to miss it.
  const Json evidence =
      evidence_of(ending, phase.kind == Kind::link ? Words{"worker-lost", "worker-unreachable"}
                                                   : Words{"worker-lost"});
  EXPECT_EQ(text_of(evidence["worker"]), relay.address()) << ending.out.substr(0, 2000);
  if (phase.kind == Kind::run) {
    EXPECT_GE(ending.json()["ids"].items().size(), phase.nth - 1);
  }

  Words alive = {bystander.address};
  if (mishap.signal != SIGKILL && mishap.signal != SIGTERM) {
    victim.program.send(SIGCONT);
    alive.push_back(victim.address);
  }
  expect_serving(alive);
}

TEST_P(LostRoot, IsOutlivedByItsWorkers) {
  const WorkerProcess first(launch);
  const WorkerProcess last(launch);
  std::promise<const Program*> root_started;
  std::promise<void> struck;
  std::optional<Program> root;
  const Relay relay(last.address, at_nth(phase.nth, phase.kind, [&](const RelayedFrame&) {
                      root_started.get_future().get()->send(mishap.signal);
                      struck.set_value();
                      return Fate::pass;
                    }));
  root_started.set_value(&root.emplace(run_on({first.address, relay.address()}), launch));
  ASSERT_EQ(struck.get_future().wait_for(std::chrono::minutes(2)), std::future_status::ready);
  expect_serving({first.address, last.address});
}

const auto mishap_and_phase = [](const auto& each) {
  return fmt::format("{}While{}", std::get<0>(each.param).name, std::get<1>(each.param).name);
};

INSTANTIATE_TEST_SUITE_P(, LostWorker,
                         ::testing::Combine(::testing::Values(killed, terminated, frozen,
                                                              black_holed),
                                            ::testing::ValuesIn(phases)),
                         mishap_and_phase);
INSTANTIATE_TEST_SUITE_P(, LostRoot,
                         ::testing::Combine(::testing::Values(killed, frozen),
                                            ::testing::ValuesIn(phases)),
                         mishap_and_phase);

using Silence = NodesTest;

TEST_F(Silence, IsBorneForEightSecondsByDefault) {
  const DeadPort silent(DeadPort::Kind::silent);
  const Json refusal =
      on_nodes(short_logits, "--workers " + address_of(silent)).failure("worker-unreachable");
  EXPECT_TRUE(contains(text_of(refusal["evidence"]["reason"]), " 8 s")) << text_of(refusal);
}

TEST_F(Silence, OfAPortThatAFirewallDropsComesWithTheCommandThatOpensIt) {
  const auto fix_for = [&](const DeadPort& port) {
    return text_of(on_nodes(short_logits, "--timeout 1 --workers " + address_of(port))
                       .failure("worker-unreachable")["fix"]);
  };
  const DeadPort dropping(DeadPort::Kind::dropping);
  const std::string port = dropping.url().substr(dropping.url().rfind(':') + 1);
  const std::string fix = fix_for(dropping);
  EXPECT_TRUE(contains(fix, "netsh advfirewall firewall add rule")) << fix;
  EXPECT_TRUE(contains(fix, "localport=" + port));
  EXPECT_TRUE(contains(fix, "ufw allow " + port + "/tcp"));
  for (const DeadPort::Kind kind : {DeadPort::Kind::refusing, DeadPort::Kind::silent})
    EXPECT_FALSE(contains(fix_for(DeadPort(kind)), "netsh"));
}

TEST_F(Silence, IsNotAwaitedWhereNothingListens) {
  const DeadPort refusing(DeadPort::Kind::refusing);
  const Json refusal = on_nodes(short_logits, "--timeout 86400 --workers " + address_of(refusing))
                           .failure("worker-unreachable");
  EXPECT_EQ(text_of(refusal["evidence"]["worker"]), address_of(refusing));
}

}  // namespace
}  // namespace plumb
