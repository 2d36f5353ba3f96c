#include "perf/bench/peer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "perf/bench/rpc_servers.h"
#include "perf/results/dllama_log.h"
#include "perf/results/run_json.h"
#include "platform/child_process.h"
#include "platform/file.h"
#include "platform/loopback.h"
#include "platform/pause.h"
#include "platform/service.h"

namespace plumb {
namespace {

using Words = std::vector<std::string>;

constexpr double turn_seconds = 3600;
constexpr double help_seconds = 60;
constexpr std::string_view flags_that_bench_sets[] = {
    "-t",  "--threads", "-p", "--n-prompt", "-n",         "--n-gen", "-d",       "--n-depth",
    "-gp", "-pg",       "-r", "-o",         "--nthreads", "--steps", "--prompt", "--workers"};

Finding peer_failure(const Words& words, std::string_view problem, const ProcessEnd& end = {}) {
  constexpr size_t shown_bytes = 600;
  std::string command;
  for (const std::string& word : words) {
    const bool is_flag = word.starts_with('-') && shell_word("x" + word) == "x" + word;
    command += (command.empty() ? "" : " ") + (is_flag ? word : shell_word(shortened(word, 300)));
  }
  Finding finding =
      failure(Code::peer_failed, fmt::format("{}: {}", file_name(words.front()), problem),
              {{"command", command}});
  for (const auto& [name, text] : {std::pair{"last_output", trimmed(end.output)},
                                   std::pair{"last_errors", trimmed(end.errors)}}) {
    if (text.empty()) continue;
    finding.add_evidence(name, text.substr(text.size() - std::min(text.size(), shown_bytes)));
  }
  return finding;
}

Result<std::unique_ptr<ChildProcess>> start_peer(const Words& words) {
  auto child = start_program(words);
  if (child.ok() || child.finding().code == Code::unsupported_feature) return child;
  const std::string_view reason = child.finding().evidence["reason"].text().value_or("");
  return peer_failure(words, fmt::format("it cannot be started: {}", reason));
}

Result<ProcessEnd> run_within(const Words& words, double seconds) {
  const auto child = TRY(start_peer(words));
  return child->finish(seconds);
}

Result<ProcessEnd> run_to_end(const Words& words) {
  ProcessEnd end = TRY(run_within(words, turn_seconds));
  if (end.problem.empty()) return end;
  return peer_failure(words, "it failed: " + end.problem, end);
}

Words joined(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// It takes its prompt as text, and no tokenizer joins a letter to a digit.
std::string text_of_tokens(uint64_t tokens) {
  std::string text(std::max<uint64_t>(tokens, 1), 'a');
  for (size_t i = 1; i < text.size(); i += 2) text[i] = '7';
  return text;
}

}  // namespace

Result<Peer> Peer::from_command(const std::string& command, const std::string& model_path,
                                const std::optional<std::string>& tokenizer_path) {
  const bool labelled = command.starts_with("llama-bench=") || command.starts_with("dllama=");
  const std::string rest = labelled ? command.substr(command.find('=') + 1) : command;
  std::optional<Words> words = path_exists(rest) ? Words{rest} : split_words(rest);
  std::string name = words ? file_name(words->front()) : "";
  if (labelled) name = command.substr(0, command.find('='));
  const bool is_llama_bench = name.find("llama-bench") != std::string::npos;
  if (!words || (!is_llama_bench && name.find("dllama") == std::string::npos)) {
    return failure(Code::bad_usage, "--peer takes the path of llama-bench or dllama, and its flags",
                   {{"peer", command}},
                   "if the program has another name, put llama-bench= or dllama= before its path");
  }
  Peer peer;
  peer.words_ = std::move(*words);
  for (const std::string& word : std::span(peer.words_).subspan(1)) {
    if (std::ranges::count(flags_that_bench_sets, word) != 0) {
      return failure(Code::bad_usage, fmt::format("bench gives its peers {} itself", word),
                     {{"peer", command}}, "leave it out of --peer");
    }
    peer.own_flags_ += " " + file_name(word);
  }
  TRY(is_llama_bench ? peer.recognize_llama_bench(model_path)
                     : peer.complete_dllama(model_path, tokenizer_path));
  return peer;
}

// The two have different flags for a depth.
Status Peer::recognize_llama_bench(const std::string& model_path) {
  const ProcessEnd help = TRY(run_within({program(), "--help"}, help_seconds));
  if (help.output.find(" -gp ") != std::string::npos) kind_ = Program::ik_llama_bench;
  // One that the user has given servers is left to those.
  if (kind_ == Program::llama_bench && help.output.find("--rpc") != std::string::npos &&
      !has_flag("--rpc") && !has_flag("-rpc"))
    rpc_server_ = RpcServers::beside(program());
  if (!has_flag("-m") && !has_flag("--model")) words_ = joined(words_, {"-m", model_path});
  return {};
}

Status Peer::complete_dllama(const std::string& model_path,
                             const std::optional<std::string>& tokenizer_path) {
  kind_ = Program::dllama;
  if (!has_flag("--model")) {
    if (!model_path.ends_with(".m")) {
      return failure(Code::bad_usage, "dllama needs the model as a .m file", {},
                     "write one with plumb convert, and give --peer 'DLLAMA --model X.m'");
    }
    words_ = joined(words_, {"--model", model_path});
    if (tokenizer_path && !has_flag("--tokenizer")) {
      words_ = joined(words_, {"--tokenizer", *tokenizer_path});
    }
  }
  if (const auto model = std::ranges::find(words_, "--model") + 1;
      !has_flag("--tokenizer") && model != words_.end() && model->ends_with(".m")) {
    words_ = joined(words_, {"--tokenizer", model->substr(0, model->size() - 1) + "t"});
  }
  if (!has_flag("--buffer-float-type")) words_ = joined(words_, {"--buffer-float-type", "q80"});
  return run_within({program(), "--help"}, help_seconds).status();
}

bool Peer::has_flag(std::string_view flag) const { return std::ranges::count(words_, flag) != 0; }

bool Peer::can_match(const BenchRun& run) const {
  // Only llama.cpp can time a prompt after a depth.
  if (run.config.depth != 0 && run.config.steps == 0 && kind_ != Program::llama_bench) return false;
  if (!run.is_split()) return true;
  if (rpc_server_) return run.loopback && run.config.nodes > 1 && run.config.devices.empty();
  return kind_ == Program::dllama && run.loopback && run.config.link.empty();
}

Result<PeerTurn> Peer::take_turn(const Configuration& config, uint64_t layers) const {
  return kind_ == Program::dllama ? time_dllama(config) : time_llama_bench(config, layers);
}

Result<PeerTurn> Peer::time_llama_bench(const Configuration& config, uint64_t layers) const {
  using std::to_string;
  Words words = joined(words_, {"-t", to_string(config.threads), "-r", "1", "-o", "json"});
  if (config.depth != 0 && kind_ == Program::ik_llama_bench) {
    const std::string job = fmt::format("{},{}", config.depth, config.steps);
    words = joined(words, {"-p", "0", "-n", "0", "-gp", job});
  } else {
    words = joined(words, {"-p", to_string(config.prompt_tokens), "-n", to_string(config.steps)});
    if (config.depth != 0) words = joined(words, {"-d", to_string(config.depth)});
  }
  std::optional<RpcServers> servers;
  if (config.nodes > 1 && rpc_server_) {
    servers = TRY(RpcServers::start(*rpc_server_, config));
    words = joined(words, servers->flags(layers));
  }
  const ProcessEnd end = TRY(run_to_end(words));
  Result<Json> parsed = parse_json(end.output, program());
  const Json tests = parsed.ok() ? parsed.take() : Json();
  PeerTurn turn{.peak_memory_bytes = end.peak_memory_bytes};
  for (const Json& test : tests.items()) {
    (amount_of(test["n_gen"]) != 0 ? turn.generation : turn.prompt) = amount_of(test["avg_ts"]);
    turn.name = fmt::format("{} {}", kind_ == Program::llama_bench ? "llama.cpp" : "ik_llama.cpp",
                            shortened(test["build_commit"].text().value_or(""), 40));
  }
  turn.name = std::string(trimmed(turn.name)) + (servers ? " RPC" : "") + own_flags_;
  if (turn.prompt + turn.generation != 0) return turn;
  return peer_failure(words, "it printed no speeds", end);
}

// Prompt and generation are separate runs, so that generation starts at the same depth as ours.
Result<PeerTurn> Peer::time_dllama(const Configuration& config) const {
  PeerTurn turn{.name = "distributed-llama"};
  if (config.prompt_tokens != 0 && config.depth == 0) {
    turn.prompt = TRY(run_dllama(config, config.prompt_tokens, 1)).prompt.median;
  }
  if (config.steps != 0) {
    const BenchRun run = TRY(run_dllama(config, config.depth, config.steps));
    turn.generation = run.generation.median;
    turn.peak_memory_bytes = run.peak_memory_bytes;
  }
  return turn;
}

Result<BenchRun> Peer::run_dllama(const Configuration& config, uint64_t prompt,
                                  uint64_t steps) const {
  // No polling: a worker would take a test connection for its root.
  constexpr double listening_seconds = 0.5;
  const std::string threads = std::to_string(config.threads);
  const uint64_t positions = prompt + steps + 2;
  Words words = joined({program(), "inference"}, Words(words_.begin() + 1, words_.end()));
  words = joined(words, {"--prompt", text_of_tokens(prompt), "--steps", std::to_string(positions),
                         "--max-seq-len", std::to_string(positions + 64), "--nthreads", threads});
  std::vector<std::unique_ptr<ChildProcess>> workers;
  if (config.nodes > 1) words.emplace_back("--workers");
  while (workers.size() + 1 < config.nodes) {
    const std::string port = std::to_string(TRY(free_loopback_port()));
    workers.push_back(TRY(start_peer(
        {program(), "worker", "--host", "127.0.0.1", "--port", port, "--nthreads", threads})));
    words.push_back("127.0.0.1:" + port);
  }
  if (!workers.empty()) TRY(pause_for(listening_seconds));
  const ProcessEnd end = TRY(run_to_end(words));
  std::vector<BenchRun> runs = read_dllama_log(end.output);
  if (runs.empty()) return peer_failure(words, "it printed no speeds", end);
  runs.back().peak_memory_bytes = end.peak_memory_bytes;
  return std::move(runs.back());
}

}  // namespace plumb
