#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "base/strings.h"
#include "conformance/engines/launched.h"
#include "conformance/engines/programs.h"
#include "platform/file.h"
#include "platform/pause.h"
#include "platform/process.h"

namespace plumb {
namespace {

// A command may start with env and its variables.
bool names_program(const std::string& word) {
  return word != "env" && word.find('=') == std::string::npos;
}

// Each text is a run of its own.
class Dllama final : public Adapter {
 public:
  Dllama(Setup setup, Served served, DllamaTokenizerFile tokenizer)
      : setup_(std::move(setup)), served_(std::move(served)) {
    capabilities.scored_ids = [file = std::move(tokenizer)](std::string_view text) {
      return dllama_ids(file, text);
    };
    capabilities.probability_step = 1e-6;
  }

  Result<std::vector<double>> score(const std::string& text) override {
    std::vector<std::unique_ptr<Service>> workers;
    std::vector<std::string> addresses = setup_.workers;
    while (setup_.workers.empty() && addresses.size() + 1 < setup_.nodes) {
      const std::string port = std::to_string(TRY(free_loopback_port()));
      workers.push_back(TRY(launch_engine(
          {program(), "worker", "--host", "127.0.0.1", "--port", port, "--nthreads", "1"})));
      addresses.push_back("127.0.0.1:" + port);
    }
    // A worker says nothing that we could wait for, and the root tries only once.
    if (!addresses.empty() || setup_.mentions("--workers")) TRY(pause_for(1));

    const auto root = TRY(launch_engine(words_for(text, addresses)));
    const double seconds = setup_.seconds_for(served_);
    std::optional<std::string> ending;
    for (const double start = monotonic_seconds(); !(ending = root->ending(0.1));) {
      TRY(check_interrupt());
      if (monotonic_seconds() - start > seconds) return engine_hung(seconds, root->log());
    }
    if (*ending != "exit status 0") return engine_ended(*ending, root->log(), true);
    return dllama_probabilities(root->log());
  }

 private:
  const std::string& program() const {
    return *std::ranges::find_if(setup_.command, names_program);
  }

  std::vector<std::string> words_for(const std::string& text,
                                     const std::vector<std::string>& workers) const {
    std::vector<std::string> words = setup_.words_for(served_);
    const auto first_flag =
        std::ranges::find_if(words, [](const auto& word) { return word.starts_with("--"); });
    if (std::ranges::count(words, "perplexity") == 0) words.insert(first_flag, "perplexity");
    const bool quantized = std::ranges::any_of(served_.facts.types, &TensorType::quantized);
    const std::pair<std::string, std::string> flags[] = {
        {"--model", served_.path},
        {"--tokenizer", served_.tokenizer},
        {"--buffer-float-type", quantized ? "q80" : "f32"},
        {"--max-seq-len", std::to_string(round_up(text.size() + 2, 256))},
        {"--prompt", text}};
    for (const auto& [flag, value] : flags) {
      if (std::ranges::count(setup_.command, flag) == 0) words.insert(words.end(), {flag, value});
    }
    if (!workers.empty()) words.emplace_back("--workers");
    words.insert(words.end(), workers.begin(), workers.end());
    return words;
  }

  Setup setup_;
  Served served_;
};

using TokenIndex = std::unordered_map<std::string_view, TokenId>;

void merge_best_pairs(const DllamaTokenizerFile& file, const TokenIndex& ordinary,
                      std::vector<TokenId>& ids) {
  while (true) {
    std::optional<std::pair<size_t, TokenId>> best;
    for (size_t i = 1; i < ids.size(); ++i) {
      const auto joined = ordinary.find(file.tokens[ids[i - 1]] + file.tokens[ids[i]]);
      if (joined != ordinary.end() &&
          (!best || file.scores[joined->second] > file.scores[best->second])) {
        best = {i, joined->second};
      }
    }
    if (!best) return;
    ids[best->first - 1] = best->second;
    ids.erase(ids.begin() + static_cast<ptrdiff_t>(best->first));
  }
}

}  // namespace

std::vector<TokenId> dllama_ids(const DllamaTokenizerFile& file, std::string_view text) {
  const bool has_bos = file.bos >= 0 && static_cast<size_t>(file.bos) < file.tokens.size();
  const auto first_special =
      file.tokens.begin() + (has_bos ? file.bos : static_cast<ptrdiff_t>(file.tokens.size()));
  TokenIndex ordinary;
  for (auto token = file.tokens.begin(); token != first_special; ++token) {
    ordinary.emplace(*token, static_cast<TokenId>(token - file.tokens.begin()));
  }
  std::vector<TokenId> ids;
  if (has_bos && file.add_bos) ids.push_back(file.bos);
  for (size_t waiting = 0; waiting < text.size();) {
    const auto special = std::find_if(
        first_special, file.tokens.end(),
        [&](const std::string& token) { return text.substr(waiting).starts_with(token); });
    const auto shortest = ordinary.find(text.substr(0, ++waiting));
    if (special == file.tokens.end() && shortest == ordinary.end()) continue;
    const bool is_special = special != file.tokens.end();
    ids.push_back(is_special ? static_cast<TokenId>(special - file.tokens.begin())
                             : shortest->second);
    text.remove_prefix(is_special ? waiting - 1 + special->size() : waiting);
    waiting = 0;
  }
  merge_best_pairs(file, ordinary, ids);
  return ids;
}

Result<std::vector<double>> dllama_probabilities(std::string_view output) {
  constexpr std::string_view label = ", prob=";
  std::vector<double> probabilities;
  for (const std::string_view line : lines_in(output)) {
    const size_t at = line.find(label);
    if (at == std::string_view::npos) continue;
    if (std::from_chars(line.begin() + at + label.size(), line.end(), probabilities.emplace_back())
            .ec != std::errc()) {
      return bad_reply("has a probability that is no number", line);
    }
  }
  if (probabilities.empty())
    return bad_reply("has no probabilities",
                     output.substr(output.size() - std::min<size_t>(output.size(), 200)));
  return probabilities;
}

Result<std::unique_ptr<Adapter>> open_dllama(const Setup& setup, const Served& served) {
  if (served.tokenizer.empty() || std::ranges::none_of(setup.command, names_program)) {
    return failure(Code::bad_usage, "distributed-llama needs its program, a .m file and a .t file",
                   {},
                   "run plumb convert MODEL --type q40 --out x.m, then plumb conform x.m "
                   "--tokenizer x.t --engine dllama=PATH");
  }
  const SourcePtr source = TRY(open_file(served.tokenizer));
  DllamaTokenizerFile tokenizer = TRY(read_dllama_tokenizer(*source, served.facts.vocabulary));
  auto adapter = std::make_unique<Dllama>(setup, served, std::move(tokenizer));
  TRY(adapter->score("1, 2"));
  return adapter;
}

}  // namespace plumb
