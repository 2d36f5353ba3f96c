// What is slow is not taken for dead.
#include <algorithm>

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

using Slowness = NodesTest;

// The worker's layer is 425 kB, so it takes longer than the timeout to arrive.
TEST_F(Slowness, OfALinkWithStalls) {
  const WorkerProcess worker(launch);
  const Relay relay(
      worker.address, {},
      {.bytes_per_second = 400e3, .bytes_between_stalls = 100'000, .stall_seconds = 0.6});
  const Json result =
      on_nodes(short_logits, split_over("layers", {relay.address()}) + " --timeout 3").success();
  EXPECT_EQ(text_of(result["logits_hash"]), hash_of(short_logits));
  EXPECT_GT(relay.payload_bytes_of(Kind::chunk), 400'000U);
}

// One batch in the layers split: while a node works, it has nothing to send. The model grows until
// that lasts long enough on this machine. The last layer does less, so the middle one is watched.
TEST_F(Slowness, OfAPassMuchLongerThanTheTimeout) {
  constexpr double long_enough_ms = 2000;
  const WorkerProcess middle(launch);
  const WorkerProcess last(launch);
  const std::string flags = split_over("layers", {middle.address, last.address});
  std::string run = "run wide.gguf --isa scalar --steps 1 --timeout 1 --tokens 1";
  for (int i = 1; i < 48; ++i) run += ",1";
  NamedShape wide = *find_named_shape("tiny");
  wide.keys.layers = 3;
  wide.keys.d_ffn = 8192;
  for (double longest_ms = 0; longest_ms < long_enough_ms;) {
    make_hollow_model("wide.gguf", wide, TypeId::q4_0);
    const Json result = on_nodes(run, flags).success();
    longest_ms = result["tokens"].items().at(0)["nodes"].items().at(1)["eval_ms"].number().value();
    const double growth = std::min(1.25 * long_enough_ms / longest_ms, 8.0);
    wide.keys.d_ffn =
        round_up(static_cast<uint64_t>(growth * static_cast<double>(wide.keys.d_ffn)), 32);
  }
}

}  // namespace
}  // namespace plumb
