// --recover: the results are those of a run that nothing disturbed.
#include <csignal>
#include <filesystem>
#include <fstream>

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

RelayRule killing(const WorkerProcess& worker) {
  return [&worker](const RelayedFrame& /*frame*/) {
    worker.program.send(SIGKILL);
    return Fate::pass;
  };
}

class Recover : public NodesTest {
 protected:
  // Returns the names of the workers that the warnings give as lost.
  Words expect_undisturbed(const std::string& command, const std::string& field,
                           const std::string& flags, size_t nodes_left) const {
    const Json result = on_nodes(command, flags + " --recover").success();
    EXPECT_EQ(text_of(result[field]), text_of(on_nodes(command, "").success()[field]));
    EXPECT_FALSE(result[field].is_null());
    EXPECT_EQ(result["placement"]["nodes"].count(), nodes_left);
    Words lost;
    for (const Json& finding : result["findings"].items()) {
      const std::string code = text_of(finding["code"]);
      if (code != "worker-lost" && code != "bad-message") continue;
      EXPECT_EQ(finding["severity"].text(), "warning");
      lost.push_back(text_of(finding["evidence"]["worker"]));
    }
    return lost;
  }

  void expect_text_despite_death(const std::string& split, size_t nth, Kind kind) const {
    make_model("small.gguf", 3);
    const WorkerProcess survivor(launch);
    const WorkerProcess victim(launch);
    const Relay relay(victim.address, at_nth(nth, kind, killing(victim)));
    const std::string flags = split_over(split, {survivor.address, relay.address()});
    EXPECT_EQ(expect_undisturbed(sampled_run, "text", flags, 2), Words{relay.address()});
  }
};

TEST_F(Recover, WhileGeneratingByRows) { expect_text_despite_death("rows", 5, Kind::run); }
TEST_F(Recover, WhileGeneratingByLayers) { expect_text_despite_death("layers", 5, Kind::run); }
TEST_F(Recover, WhileLoading) { expect_text_despite_death("rows", 3, Kind::chunk); }

TEST_F(Recover, ARecurrentModelsStateIsFilledAgain) {
  const std::string run = "run " PLUMB_FIXTURES
                          "/models/qwen35moe-q8_0.gguf --tokens 5,9,33,7 --steps 12 --temperature "
                          "0.9 --seed 7 --ignore-eos";
  for (const char* split : {"rows", "layers"}) {
    const WorkerProcess survivor(launch);
    const WorkerProcess victim(launch);
    const Relay relay(victim.address, at_nth(5, Kind::run, killing(victim)));
    const std::string flags = split_over(split, {survivor.address, relay.address()});
    EXPECT_EQ(expect_undisturbed(run, "ids", flags, 2), Words{relay.address()}) << split;
  }
}

TEST_F(Recover, OnlyWithTheSameWeights) {
  const Json expected = on_nodes(sampled_run, "").success()["text"];
  make_model("other.gguf", 2, 2);
  const std::string other = file_bytes(folder.path("other.gguf"));
  const auto run_with = [&](const std::function<void()>& change) {
    make_model("small.gguf", 2);
    const WorkerProcess victim(launch);
    const Relay relay(victim.address, at_nth(5, Kind::run, [&](RelayedFrame& frame) {
                        change();
                        return killing(victim)(frame);
                      }));
    return on_nodes(sampled_run, split_over("rows", {relay.address()}) + " --recover");
  };
  const Ending renamed_over = run_with(
      [&] { std::filesystem::rename(folder.path("other.gguf"), folder.path("small.gguf")); });
  EXPECT_EQ(text_of(renamed_over.success()["text"]), text_of(expected));

  const Ending overwritten = run_with([&] { std::ofstream(folder.path("small.gguf")) << other; });
  overwritten.failure("file-changed");
  EXPECT_FALSE(contains(overwritten.out, "not affected")) << overwritten.out;
}

TEST_F(Recover, FromADamagedOrder) {
  const WorkerProcess worker(launch);
  const Relay relay(worker.address, at_nth(3, Kind::run, [](RelayedFrame& frame) {
                      frame.body.back() ^= 1;
                      return Fate::pass;
                    }));
  const std::string flags = split_over("rows", {relay.address()});
  EXPECT_EQ(expect_undisturbed(sampled_run, "text", flags, 1), Words{relay.address()});
}

TEST_F(Recover, DownToTheRootAlone) {
  const WorkerProcess first(launch);
  const WorkerProcess second(launch);
  const Relay to_second(second.address, at_nth(3, Kind::run, killing(second)));
  // The root dials anew after the first loss, so at_nth() would not see these orders.
  const Relay to_first(first.address, [&, passes = 0](RelayedFrame& frame) mutable {
    return frame.kind == Kind::run && ++passes == 7 ? killing(first)(frame) : Fate::pass;
  });
  const std::string flags = split_over("rows", {to_first.address(), to_second.address()});
  EXPECT_EQ(expect_undisturbed(sampled_run, "text", flags, 1),
            (Words{to_second.address(), to_first.address()}));
}

TEST_F(Recover, GivesEachRowOfLogitsOnce) {
  const WorkerProcess victim(launch);
  // A batch has 10 exchanges, so by then some rows have been written.
  const Relay relay(victim.address,
                    [&, running = false, exchanges = 0](RelayedFrame& frame) mutable {
                      running |= frame.kind == Kind::run;
                      const bool counts = running && frame.to_worker && frame.kind == Kind::data;
                      return counts && ++exchanges == 25 ? killing(victim)(frame) : Fate::pass;
                    });
  const std::string logits = "logits small.gguf --out out.npy --batch 2 --tokens 1,2,3,4,5,6,7,8,9";
  EXPECT_EQ(expect_undisturbed(logits, "logits_hash", split_over("rows", {relay.address()}), 1),
            Words{relay.address()});
}

}  // namespace
}  // namespace plumb
