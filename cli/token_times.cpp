#include "cli/token_times.h"

#include <fmt/core.h>

#include "base/strings.h"

namespace plumb {

void TokenTimes::add(const Engine& engine, std::string_view piece, uint64_t tokens,
                     double draft_ms) {
  const Timing& timing = engine.last_timing();
  if (console_.is_json()) passes_.emplace_back(to_json(timing));
  if (lines_) {
    const NodeTiming& root = timing.nodes.front();
    console_.log(fmt::format(
        "{:6} eval {:7.2f} ms  sync {:7.2f} ms (wait {:6.2f}, wire {:6.2f})  sent {:7.1f} kB  "
        "received {:7.1f} kB  {}\n",
        prompt_ ? "token" : "prompt", root.eval_ms, root.sync_ms(), root.wait_ms, root.wire_ms,
        static_cast<double>(root.sent_bytes) / 1e3, static_cast<double>(root.received_bytes) / 1e3,
        printable(piece)));
  }
  const bool moved = names_ != engine.placement().node_names();
  if (!prompt_) prompt_ = timing;
  if (moved) {  // This pass was a prefill: the first, or after a lost worker.
    names_ = engine.placement().node_names();
    sum_ = {};
    summed_ = 0;
    draft_ms_ = 0;
    return;
  }
  sum_.add(timing);
  summed_ += tokens;
  draft_ms_ += draft_ms;
}

void TokenTimes::finish(const Placement& placement) {
  console_.set("tokens", std::move(passes_));
  if (!prompt_) return;
  const double prompt_speed = 1000 * static_cast<double>(prompt_tokens_) / prompt_->total_ms;
  console_.set("prompt_tokens_per_s", prompt_speed);
  std::string text = fmt::format("prompt of {}: {:.1f} tokens/s", prompt_tokens_, prompt_speed);
  if (summed_ != 0) {
    const double speed = 1000 * static_cast<double>(summed_) / (sum_.total_ms + draft_ms_);
    console_.set("generate_tokens_per_s", speed);
    text += fmt::format("; generation of {} more: {:.1f} tokens/s", summed_, speed);
  }
  if (names_.size() > 1) {
    text += fmt::format("; {} split on {} nodes{}", split_name(placement.split), names_.size(),
                        placement.one_host ? " of one machine" : "");
  }
  text += "\n";
  if (names_.size() > 1 && summed_ != 0) text += nodes_table(sum_, summed_, names_);
  if (lines_ || !console_.is_json()) console_.log(text);
}

std::string nodes_table(const Timing& sum, uint64_t tokens, std::span<const std::string> names) {
  const auto count = static_cast<double>(tokens);
  std::string text =
      fmt::format("{:24} {:>9} {:>9} {:>9} {:>9} {:>9} {:>12}\n", "per token", "eval ms", "sync ms",
                  "wait ms", "wire ms", "sent kB", "received kB");
  for (size_t i = 0; i < std::min(names.size(), sum.nodes.size()); ++i) {
    const NodeTiming& node = sum.nodes[i];
    text +=
        fmt::format("{:24} {:9.2f} {:9.2f} {:9.2f} {:9.2f} {:9.1f} {:12.1f}\n", printable(names[i]),
                    node.eval_ms / count, node.sync_ms() / count, node.wait_ms / count,
                    node.wire_ms / count, static_cast<double>(node.sent_bytes) / count / 1e3,
                    static_cast<double>(node.received_bytes) / count / 1e3);
  }
  return text;
}

}  // namespace plumb
