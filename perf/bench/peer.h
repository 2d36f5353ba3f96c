#pragma once

#include <optional>

#include "base/result.h"
#include "perf/results/bench_run.h"

namespace plumb {

struct PeerTurn {
  std::string name;   // With its build, if it says, and the user's flags; without any folder.
  double prompt = 0;  // Tokens per second; 0 for what it cannot time.
  double generation = 0;
  uint64_t peak_memory_bytes = 0;
};

// Another engine's benchmark: the llama-bench of llama.cpp or ik_llama.cpp, or dllama.
class Peer {
 public:
  // `command` is a path, perhaps with flags of the peer's own, quoted as for a shell. Its file name
  // says which program it is, unless "llama-bench=" or "dllama=" comes first.
  static Result<Peer> from_command(const std::string& command, const std::string& model_path,
                                   const std::optional<std::string>& tokenizer_path);

  const std::string& program() const { return words_.front(); }

  // Whether it can run an equivalent configuration.
  bool can_match(const BenchRun& run) const;

  Result<PeerTurn> take_turn(const Configuration& config, uint64_t layers) const;

 private:
  enum class Program : uint8_t { llama_bench, ik_llama_bench, dllama };

  Status recognize_llama_bench(const std::string& model_path);
  Status complete_dllama(const std::string& model_path,
                         const std::optional<std::string>& tokenizer_path);
  bool has_flag(std::string_view flag) const;
  Result<PeerTurn> time_llama_bench(const Configuration& config, uint64_t layers) const;
  Result<PeerTurn> time_dllama(const Configuration& config) const;
  Result<BenchRun> run_dllama(const Configuration& config, uint64_t prompt, uint64_t steps) const;

  Program kind_ = Program::llama_bench;
  std::vector<std::string> words_;
  std::string own_flags_;
  std::optional<std::string> rpc_server_;
};

}  // namespace plumb
