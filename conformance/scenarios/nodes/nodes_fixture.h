#pragma once

#include <memory>

#include "conformance/scenarios/nodes/relay.h"
#include "conformance/test_support/program.h"
#include "hub/tests/mock_server.h"
#include "load/synth.h"

namespace plumb {

// A `plumb worker` on a free loopback port.
struct WorkerProcess {
  WorkerProcess(const Launch& launch, const std::string& flags = "");

  Program program;
  std::string address;
};

// Has small.gguf: the tiny shape with two layers, so that two nodes get exactly one each.
class NodesTest : public ProgramTest {
 protected:
  static constexpr const char* short_logits = "logits small.gguf --tokens 1,200,3 --out out.npy";
  static constexpr const char* sampled_run =
      "run small.gguf --prompt Hello --steps 12 --temperature 0.9 --seed 7 --ignore-eos";
  static constexpr const char* endless_run =
      "run small.gguf --tokens 1 --ctx 100000 --steps 99999 --ignore-eos";

  NodesTest() { make_model("small.gguf", 2); }

  void make_model(const std::string& name, uint64_t layers, uint64_t seed = 1) const;
  // Its weights are holes, but for each tensor's first and last row, so that it is not refused.
  void make_hollow_model(const std::string& name, const NamedShape& named, TypeId type) const;

  // A launcher into a network namespace that has only loopback, if this system allows one.
  std::optional<Words> own_network() const;

  // With --json. A worker takes a moment to notice that its last root has gone, so while one is
  // busy the command is repeated.
  Ending on_nodes(const std::string& command, const std::string& flags) const;
  std::string hash_of(const std::string& command, const std::string& flags = "") const;
  void expect_serving(const Words& workers, const std::string& flags = "");

  // `flags` and the launcher must make for `nodes` nodes that all work and change no bit.
  void expect_one_nodes_results(size_t nodes, const std::string& split, const std::string& flags,
                                const Words& launcher = {});

 private:
  std::string short_hash_;
};

// The flags that put all of `workers` to work, with the same exchanges whatever is measured.
std::string split_over(const std::string& split, const Words& workers,
                       const std::string& replicate = "none");

std::string address_of(const DeadPort& port);
void await_tokens(Program& run, size_t count);
Json finding_with(const Json& document, std::string_view code);

// The ending must be an error with one of `codes`, whose evidence is returned.
Json evidence_of(const Ending& ending, const Words& codes);

}  // namespace plumb
