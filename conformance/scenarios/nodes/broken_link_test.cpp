// A link fails at every message of a short run in turn. The same workers serve all those runs.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

// The phases of a run. The number of frames in all but the last depends on measurements, so each is
// counted from its own start. The reply to the assignment begins the last.
enum class Span : uint8_t { greeting, probing_links, loading, running };

struct Sweep {
  std::string split;
  std::vector<Span> spans = {Span::loading, Span::running};
  bool between_workers = false;
  RelayRule harm = [](const RelayedFrame& /*frame*/) { return Fate::cut; };
  Words codes = {"worker-lost"};
};

// Harms the `nth` frame in one direction. Frames have a fixed order only within a direction.
struct Strike {
  Fate see(RelayedFrame& frame) {
    if (frame.kind == Kind::measure_links) now = Span::probing_links;
    if (frame.kind == Kind::assign) now = Span::loading;
    if (frame.kind == Kind::reply && now == Span::loading) now = Span::running;
    // How many of these there are depends on the clock.
    const bool idle = frame.kind == Kind::beat || frame.kind == Kind::busy ||
                      (frame.kind == Kind::hello && std::exchange(greeted, true));
    if (idle || frame.kind == Kind::bye || now != span || frame.to_worker != to_worker ||
        frame.connection != (sweep.between_workers ? 1 : 0) || seen++ != nth) {
      return Fate::pass;
    }
    struck = frame;
    return sweep.harm(frame);
  }

  const Sweep& sweep;
  Span span = Span::greeting;
  bool to_worker = false;
  size_t nth = 0;
  size_t seen = 0;
  Span now = Span::greeting;
  bool greeted = false;
  std::optional<RelayedFrame> struck;
};

class BrokenLink : public NodesTest {
 protected:
  using Kinds = std::set<std::optional<Kind>>;

  // The kinds of the frames that were struck.
  Kinds run_sweep(const Sweep& sweep) {
    launch.deadline_seconds = 60;
    make_model("small.gguf", sweep.between_workers ? 3 : 2);
    hash_ = hash_of(logits);
    Kinds kinds;
    for (const Span span : sweep.spans) {
      for (const bool to_worker : {true, false}) kinds.merge(strike_each({sweep, span, to_worker}));
    }
    return kinds;
  }

  const Kinds kinds_of_work = {Kind::assign, Kind::ask,  Kind::chunk,
                               Kind::run,    Kind::data, Kind::reply};

 private:
  // Two batches, so that the layers split has two in flight.
  static constexpr const char* logits = "logits small.gguf --tokens 1,200 --batch 1 --out out.npy";

  Kinds strike_each(Strike strike) const {
    Kinds kinds;
    for (; !HasFailure(); ++strike.nth) {
      SCOPED_TRACE(fmt::format("span {}, frame {} {} the worker", static_cast<int>(strike.span),
                               strike.nth, strike.to_worker ? "to" : "from"));
      const std::optional<RelayedFrame> struck = run_once(strike);
      if (!struck) break;
      kinds.insert(struck->kind);
    }
    return kinds;
  }

  std::optional<RelayedFrame> run_once(Strike strike) const {
    Words workers;
    Ending ending;
    {
      const Relay relay(last_.address, [&](RelayedFrame& frame) { return strike.see(frame); });
      workers = {relay.address()};
      if (strike.sweep.between_workers) workers.insert(workers.begin(), first_.address);
      ending = on_nodes(logits, split_over(strike.sweep.split, workers));
    }
    if (strike.struck) {
      const std::string named = text_of(evidence_of(ending, strike.sweep.codes)["worker"]);
      EXPECT_EQ(std::ranges::count(workers, named), 1) << ending.out;
    } else {
      EXPECT_EQ(text_of(ending.success()["logits_hash"]), hash_);
    }
    return strike.struck;
  }

  const WorkerProcess first_{launch};
  const WorkerProcess last_{launch};
  std::string hash_;
};

const Words lost_or_unreachable = {"worker-lost", "worker-unreachable"};

// Joining is the same for both splits.
TEST_F(BrokenLink, CutWhileJoining) {
  EXPECT_EQ(run_sweep({.split = "rows",
                       .spans = {Span::greeting, Span::probing_links},
                       .codes = lost_or_unreachable}),
            (Kinds{std::nullopt, Kind::hello, Kind::link, Kind::prepare_probe, Kind::measure_speed,
                   Kind::measure_links, Kind::data, Kind::reply}));
}

TEST_F(BrokenLink, CutInTheRowsSplit) { EXPECT_EQ(run_sweep({"rows"}), kinds_of_work); }

TEST_F(BrokenLink, CutInTheLayersSplit) { EXPECT_EQ(run_sweep({"layers"}), kinds_of_work); }

TEST_F(BrokenLink, CutBetweenWorkersWhileJoining) {
  EXPECT_EQ(run_sweep({.split = "rows",
                       .spans = {Span::greeting, Span::probing_links},
                       .between_workers = true,
                       .codes = lost_or_unreachable}),
            (Kinds{std::nullopt, Kind::join, Kind::data}));
}

TEST_F(BrokenLink, CutBetweenWorkersAtWork) {
  for (const char* split : {"rows", "layers"}) {
    EXPECT_EQ(run_sweep({.split = split, .spans = {Span::running}, .between_workers = true}),
              Kinds{Kind::data})
        << split;
  }
}

TEST_F(BrokenLink, CutAtTheFarewellChangesNothing) {
  const WorkerProcess worker(launch);
  const Relay relay(worker.address, at_nth(1, Kind::bye, Sweep().harm));
  expect_serving({relay.address()});
  expect_serving({worker.address});
}

TEST_F(BrokenLink, AFlippedBitIsAFinding) {
  // In the header and in the payload by turns, and each time somewhere else.
  size_t turn = 0;
  const RelayRule flip = [&turn](RelayedFrame& frame) {
    ++turn;
    frame.body[turn / 2 * 7919 % (turn % 2 == 0 ? Frame::header_bytes : frame.body.size())] ^= 1;
    return Fate::pass;
  };
  EXPECT_EQ(run_sweep({.split = "rows", .harm = flip, .codes = {"bad-message"}}), kinds_of_work);
}

// A frame that is flagged as a command is dropped silently, while heartbeats go on.
TEST_F(BrokenLink, AFrameThatVanishesIsAFinding) {
  const RelayRule flag_as_command = [](RelayedFrame& frame) {
    frame.flags ^= 4;
    return Fate::pass;
  };
  EXPECT_EQ(run_sweep({.split = "layers", .harm = flag_as_command, .codes = {"bad-message"}}),
            kinds_of_work);
}

}  // namespace
}  // namespace plumb
