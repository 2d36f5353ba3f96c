#include "server/endpoints/metrics.h"

#include <fmt/core.h>

#include "base/utf8.h"

namespace plumb::server {
namespace {

std::string label_value(std::string_view bytes) {
  Utf8Stream characters;
  std::string text = characters.push(bytes);
  text += characters.finish();
  std::string escaped;
  for (const char each : text) {
    if (each == '\\' || each == '"' || each == '\n') escaped += '\\';
    escaped += each == '\n' ? 'n' : each;
  }
  return escaped;
}

std::string heading_of(std::string_view name, std::string_view help) {
  return fmt::format("# HELP plumb_{0} {1}\n# TYPE plumb_{0} {2}\n", name, help,
                     name.ends_with("_total") ? "counter" : "gauge");
}

}  // namespace

void ReplyTotals::add(const ReplyChunk& piece, uint64_t choices_each) {
  generated_tokens += piece.tokens.size();
  if (piece.finish_reason.empty()) return;
  const Costs& costs = piece.costs;
  if (piece.choice % choices_each == 0) cached_tokens += costs.reused_tokens;
  drafted_tokens += costs.draft.drafted;
  accepted_tokens += costs.draft.accepted;
  Timing both = costs.prompt;
  both.add(costs.generation);
  const Json times = to_json(both);
  queue_seconds += costs.queue_ms / 1000;
  eval_seconds += times["eval_ms"].number().value_or(0) / 1000;
  sync_seconds += times["sync_ms"].number().value_or(0) / 1000;
}

void ReplyTotals::add(const ReplyTotals& more) {
  prompt_tokens += more.prompt_tokens;
  cached_tokens += more.cached_tokens;
  generated_tokens += more.generated_tokens;
  drafted_tokens += more.drafted_tokens;
  accepted_tokens += more.accepted_tokens;
  queue_seconds += more.queue_seconds;
  eval_seconds += more.eval_seconds;
  sync_seconds += more.sync_seconds;
}

void Metrics::count_response(std::string_view route, int status) {
  const std::lock_guard lock(mutex_);
  ++responses_[{route, status}];
}

void Metrics::add(const ReplyTotals& request) {
  const std::lock_guard lock(mutex_);
  totals_.add(request);
}

std::string Metrics::text(std::string_view model, const ServerState& state) const {
  const std::string label = fmt::format("model=\"{}\"", label_value(model));
  const std::lock_guard lock(mutex_);
  std::string text = heading_of("requests_total", "Requests that have been answered.");
  for (const auto& [key, count] : responses_) {
    text += fmt::format("plumb_requests_total{{{},route=\"{}\",status=\"{}\"}} {}\n", label,
                        key.first, key.second, count);
  }
  const auto add = [&](std::string_view name, auto value, std::string_view help) {
    text += heading_of(name, help) + fmt::format("plumb_{}{{{}}} {}\n", name, label, value);
  };
  add("model_available", int{state.is_available}, "1 if the model is loaded, else 0.");
  add("requests_running", state.running, "Choices that have a slot.");
  add("requests_waiting", state.waiting, "Choices that wait for a slot.");
  add("prompt_tokens_total", totals_.prompt_tokens, "Prompt tokens, with the cached ones.");
  add("cached_tokens_total", totals_.cached_tokens, "Prompt tokens that were reused.");
  add("generated_tokens_total", totals_.generated_tokens, "Generated tokens.");
  add("draft_tokens_total", totals_.drafted_tokens, "Guesses that were verified.");
  add("draft_accepted_tokens_total", totals_.accepted_tokens, "Guesses that were right.");
  add("encoded_media_total", state.encoded_media, "Images and clips that were encoded.");
  add("queue_seconds_total", totals_.queue_seconds, "Time that choices waited for a slot.");
  add("eval_seconds_total", totals_.eval_seconds, "Computing, for each choice in a pass.");
  add("sync_seconds_total", totals_.sync_seconds, "Exchanges, for each choice in a pass.");
  return text;
}

}  // namespace plumb::server
