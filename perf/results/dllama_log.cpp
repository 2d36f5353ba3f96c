#include "perf/results/dllama_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/limits.h"
#include "base/strings.h"

namespace plumb {
namespace {

// The numbers of a line that holds `pattern`, in which # is a number and blanks are optional.
// Consoles mangle the emoji that lines start with, and log collectors add to them, so the pattern
// may begin anywhere near the start.
std::optional<std::vector<double>> numbers_in(std::string_view line, std::string_view pattern) {
  constexpr size_t latest_start = 100;
  const std::string_view first_word = pattern.substr(0, pattern.find_first_of(" #"));
  const auto skip_blanks = [](std::string_view& text) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  };
  for (size_t at = 0; at < std::min(line.size(), latest_start); ++at) {
    const bool within_word = at != 0 && line[at - 1] >= 'A' && line[at - 1] <= 'z';
    if (within_word || !line.substr(at).starts_with(first_word)) continue;
    std::string_view rest = line.substr(at);
    std::vector<double> numbers;
    const bool matches = std::ranges::all_of(pattern, [&](char wanted) {
      if (wanted == ' ' || wanted == '#') skip_blanks(rest);
      if (wanted == ' ') return true;
      if (wanted != '#') {
        const bool same = rest.starts_with(wanted);
        rest.remove_prefix(same ? 1 : 0);
        return same;
      }
      double& number = numbers.emplace_back(-1);
      const char* end =
          std::from_chars(rest.data(), rest.data() + rest.size(), number, std::chars_format::fixed)
              .ptr;
      rest.remove_prefix(end - rest.data());
      return number >= 0 && number < 1e9;
    });
    if (matches) return numbers;
  }
  return std::nullopt;
}

// Every form of a token's line has its text after the second size.
std::string_view without_text(std::string_view line) {
  const size_t first = line.find("kB");
  const size_t second = first == std::string_view::npos ? first : line.find("kB", first + 2);
  return second == std::string_view::npos ? line : line.substr(0, second + 2);
}

// Its kB are 1024 bytes.
TimedToken token_of(double eval_ms, double sync_ms, double other_ms, double sent, double received) {
  const double total = eval_ms + sync_ms + other_ms;
  const NodeTiming root{eval_ms, 0, sync_ms, static_cast<uint64_t>(1024 * sent),
                        static_cast<uint64_t>(1024 * received)};
  return {{total, other_ms, {root}}, total};
}

// In 2024, what the first token had sent included the workers' weights.
void leave_out_weights(std::vector<TimedToken>& tokens) {
  if (tokens.size() < 2) return;
  uint64_t& first = tokens[0].timing.nodes[0].sent_bytes;
  const uint64_t second = tokens[1].timing.nodes[0].sent_bytes;
  if (first > 20 * second) first = second;
}

class LogReader {
 public:
  // Tokens first, since their text may look like anything else.
  void read(std::string_view line) {
    if (!read_token(without_text(line)) && !read_prompt(line)) read_setting(line);
  }

  std::vector<BenchRun> finish() {
    end_run();
    return std::move(runs_);
  }

 private:
  struct Open {
    std::vector<TimedToken> tokens;
    bool parts_known = true;
    double prompt_tokens = 0;
    double prompt_ms = 0;
    double prompt_speed = 0;  // These two are from its totals, which are not rounded to whole ms.
    double generation_speed = 0;
    std::string section;
    double width = 0;
    double layers = 0;
    double slices = 0;
    std::set<double> sockets;
  };

  bool read_token(std::string_view line) {
    std::optional<TimedToken> token;
    bool parts_known = true;
    if (const auto n = numbers_in(line, "Pred # ms Sync # ms | Sent # kB Recv # kB")) {
      token = token_of((*n)[0], (*n)[1], 0, (*n)[2], (*n)[3]);
    } else if (const auto g = numbers_in(line, "G # ms I # ms T # ms S # kB R # kB")) {
      const double other = std::max(0.0, (*g)[0] - (*g)[1] - (*g)[2]);
      token = token_of((*g)[1], (*g)[2], other, (*g)[3], (*g)[4]);
    } else if (const auto p = numbers_in(line, "P # ms S # kB R # kB")) {
      token = token_of((*p)[0], 0, 0, (*p)[1], (*p)[2]);
      parts_known = false;
    }
    if (!token) return false;
    // Pasted lines may run from one experiment straight into the next.
    // Within one, every token brings the same bytes.
    const auto [least, most] = std::minmax(
        {token->timing.nodes[0].received_bytes,
         (open_.tokens.empty() ? *token : open_.tokens.back()).timing.nodes[0].received_bytes});
    if (!open_.section.empty() || most > least + least / 4) end_run();
    open_.parts_known &= parts_known;
    open_.tokens.push_back(std::move(*token));
    return true;
  }

  bool read_prompt(std::string_view line) {
    const auto now = numbers_in(line, "Eval # ms Sync # ms | Sent # kB Recv # kB | (# tokens)");
    const auto batch = now ? now : numbers_in(line, "E # ms S # kB R # kB (# tokens)");
    if (!batch) return false;
    end_run_if_begun();
    open_.prompt_ms += batch->front() + (now ? (*now)[1] : 0);
    open_.prompt_tokens += batch->back();
    return true;
  }

  void read_setting(std::string_view line) {
    const std::pair<std::string_view, double Open::*> settings[] = {
        {"Dim: #", &Open::width}, {"nLayers: #", &Open::layers}, {"nSlices: #", &Open::slices}};
    for (const auto& [pattern, field] : settings) {
      if (const auto value = numbers_in(line, pattern)) {
        end_run_if_begun();
        open_.*field = value->front();
      }
    }
    if (const auto socket = numbers_in(line, "Socket[#]")) {
      end_run_if_begun();
      if (open_.sockets.size() < limits::nodes) open_.sockets.insert(socket->front());
    }
    if (trimmed(line) == "Evaluation" || trimmed(line) == "Prediction") {
      open_.section = trimmed(line);
    }
    if (const auto speed = numbers_in(line, "tokens/s: #"); speed && !open_.section.empty()) {
      (open_.section == "Evaluation" ? open_.prompt_speed : open_.generation_speed) = (*speed)[0];
    }
  }

  void end_run_if_begun() {
    if (!open_.tokens.empty() || !open_.section.empty()) end_run();
  }

  // Failing a list of its workers, from what the root sends to each: the embedding in f32, and
  // twice a layer its sums, in 8-bit blocks or in f32.
  uint64_t node_count(const NodeTiming& root) const {
    if (root.sent_bytes + root.received_bytes == 0) return 1;
    if (!open_.sockets.empty()) return open_.sockets.size() + 1;
    if (open_.slices > 1) return static_cast<uint64_t>(open_.slices);
    for (const double value_bytes : {34.0 / 32, 4.0}) {
      const double to_each = open_.width * (4 + 2 * open_.layers * value_bytes);
      const double workers = static_cast<double>(root.sent_bytes) / std::max(1.0, to_each);
      const double whole = std::round(workers);
      if (open_.layers != 0 && whole >= 1 && whole < limits::nodes &&
          std::abs(workers - whole) < 0.02 * whole) {
        return static_cast<uint64_t>(whole) + 1;
      }
    }
    return 0;
  }

  void end_run() {
    BenchRun run{.engine = "distributed-llama", .repeats = 1, .knows_waiting = false};
    run.tokens = std::move(open_.tokens);
    leave_out_weights(run.tokens);
    const Timing mean = run.mean_token();
    run.config = {.nodes = node_count(mean.nodes[0]),
                  .split = "rows",
                  .prompt_tokens = static_cast<uint64_t>(std::min(open_.prompt_tokens, 1e15)),
                  .steps = run.tokens.size()};
    if (open_.width != 0 && open_.layers != 0) {
      run.model.name = fmt::format("{} layers of width {}", open_.layers, open_.width);
    }
    if (run.is_split() && open_.layers != 0) {
      run.exchanges = 2 * static_cast<uint64_t>(open_.layers) + 2;
    }
    const auto speed = [](double stated, double tokens, double ms) {
      return Spread::of({stated > 1e-9 || ms < 1e-9 ? stated : 1000 * tokens / ms});
    };
    run.prompt = speed(open_.prompt_speed, open_.prompt_tokens, open_.prompt_ms);
    run.generation = speed(open_.generation_speed, 1, mean.total_ms);
    if (!open_.parts_known && run.is_split()) run.tokens.clear();
    const bool has_speed = run.prompt.median != 0 || run.generation.median != 0;
    if (run.config.steps != 0 && has_speed) runs_.push_back(std::move(run));
    open_ = {};
  }

  Open open_;
  std::vector<BenchRun> runs_;
};

}  // namespace

std::vector<BenchRun> read_dllama_log(std::string_view text) {
  LogReader reader;
  for (size_t at = 0; at < text.size();) {
    const std::string_view line = text.substr(at, text.find_first_of("\r\n", at) - at);
    reader.read(line);
    at += line.size() + 1;
  }
  return reader.finish();
}

}  // namespace plumb
