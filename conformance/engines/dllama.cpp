#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <queue>
#include <unordered_map>

#include "base/strings.h"
#include "conformance/engines/launched.h"
#include "conformance/engines/programs.h"
#include "platform/file.h"
#include "platform/loopback.h"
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
    // It takes a text only as one argument, and prints a line for each token into a log of 1 MiB.
    capabilities.longest_text = longest_argument;
    capabilities.most_scored_tokens = 30'000;
    // It never goes past the model's context.
    capabilities.context = served_.facts.context;
    const auto flag = std::ranges::find(setup_.command, "--max-seq-len");
    const auto limit = setup_.command.end() - flag > 1 ? parse_count(flag[1]) : std::nullopt;
    if (limit > 0 && (served_.facts.context == 0 || limit < served_.facts.context))
      capabilities.context = limit;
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
    const double seconds = setup_.seconds_for(served_) * setup_.patience_for(text.size() / 2);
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

// The pair with the best score first, and of equal ones the leftmost.
void merge_best_pairs(const DllamaTokenizerFile& file, const TokenIndex& ordinary,
                      std::vector<TokenId>& ids) {
  struct Pair {
    float score;
    size_t left;
    std::pair<TokenId, TokenId> parts;
    TokenId joined;

    bool operator<(const Pair& other) const {
      return score != other.score ? score < other.score : left > other.left;
    }
  };
  constexpr TokenId merged_away = std::numeric_limits<TokenId>::max();
  const size_t count = ids.size();
  std::vector<size_t> next(count);
  std::vector<size_t> previous(count);  // That of the first wraps around.
  std::priority_queue<Pair> pairs;
  const auto offer = [&](size_t left) {
    if (left >= count || next[left] == count) return;
    const std::pair parts(ids[left], ids[next[left]]);
    const auto joined = ordinary.find(file.tokens[parts.first] + file.tokens[parts.second]);
    if (joined == ordinary.end()) return;
    const float score = file.scores[joined->second];
    pairs.push({std::isnan(score) ? -INFINITY : score, left, parts, joined->second});
  };
  for (size_t i = 0; i < count; ++i) {
    next[i] = i + 1;
    previous[i] = i - 1;
    offer(i);
  }
  while (!pairs.empty()) {
    const Pair best = pairs.top();
    pairs.pop();
    const size_t right = next[best.left];
    if (right == count || std::pair(ids[best.left], ids[right]) != best.parts) continue;
    ids[best.left] = best.joined;
    ids[right] = merged_away;
    next[best.left] = next[right];
    if (next[right] != count) previous[next[right]] = best.left;
    offer(previous[best.left]);
    offer(best.left);
  }
  std::erase(ids, merged_away);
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
