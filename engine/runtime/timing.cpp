#include "runtime/timing.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plumb {
namespace {

double sum_of(std::span<const float> seconds) {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

std::vector<float> critical_path(std::span<const PassRecord> records, Split split) {
  std::vector<float> path;
  for (const PassRecord& record : records) {
    if (split == Split::layers) {
      path.insert(path.end(), record.stretches.begin(), record.stretches.end());
      continue;
    }
    path.resize(std::max(path.size(), record.stretches.size()));
    for (size_t i = 0; i < record.stretches.size(); ++i) {
      path[i] = std::max(path[i], record.stretches[i]);
    }
  }
  return path;
}

Json::Object fields_of(const NodeTiming& node) {
  return {{"eval_ms", node.eval_ms},       {"sync_ms", node.sync_ms()},
          {"wait_ms", node.wait_ms},       {"wire_ms", node.wire_ms},
          {"sent_bytes", node.sent_bytes}, {"received_bytes", node.received_bytes},
          {"starved_ms", node.starved_ms}};
}

double median_eval_ms(const std::deque<Timing>& tokens, size_t node) {
  std::vector<double> times;
  times.reserve(tokens.size());
  for (const Timing& token : tokens) times.push_back(token.nodes[node].eval_ms);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

void PassRecord::add(PassRecord later) {
  stretches.insert(stretches.end(), later.stretches.begin(), later.stretches.end());
  left_out += later.left_out;
  traffic.sent_bytes += later.traffic.sent_bytes;
  traffic.received_bytes += later.traffic.received_bytes;
  starved += later.starved;
  if (!later.residuals.empty()) residuals = std::move(later.residuals);
}

double PassRecord::busy_seconds() const { return sum_of(stretches) + left_out; }

PassRecord merged(std::span<const PassRecord> records, Split split) {
  PassRecord all{critical_path(records, split), records.front().left_out};
  all.residuals = records.front().residuals;
  for (const PassRecord& record : records) {
    all.traffic.sent_bytes += record.traffic.sent_bytes;
    all.traffic.received_bytes += record.traffic.received_bytes;
    all.starved = std::max(all.starved, record.starved);
  }
  return all;
}

void Timing::add(const Timing& more) {
  total_ms += more.total_ms;
  other_ms += more.other_ms;
  nodes.resize(std::max(nodes.size(), more.nodes.size()));
  for (size_t i = 0; i < more.nodes.size(); ++i) {
    nodes[i].eval_ms += more.nodes[i].eval_ms;
    nodes[i].wait_ms += more.nodes[i].wait_ms;
    nodes[i].wire_ms += more.nodes[i].wire_ms;
    nodes[i].sent_bytes += more.nodes[i].sent_bytes;
    nodes[i].received_bytes += more.nodes[i].received_bytes;
    nodes[i].starved_ms += more.nodes[i].starved_ms;
  }
}

Timing account_for(std::span<const PassRecord> records, Split split, double seconds) {
  const double busy = std::max(0.0, seconds - records.front().left_out);
  const double work = std::min(busy, sum_of(critical_path(records, split)));
  Timing timing{.total_ms = 1000 * seconds, .other_ms = 1000 * (seconds - busy)};
  if (records.size() == 1) {
    timing.nodes = {{.eval_ms = 1000 * busy}};
    return timing;
  }
  for (const PassRecord& record : records) {
    const double eval = std::min(work, sum_of(record.stretches));
    timing.nodes.push_back({1000 * eval, 1000 * (work - eval), 1000 * (busy - work),
                            record.traffic.sent_bytes, record.traffic.received_bytes,
                            1000 * record.starved});
  }
  return timing;
}

// The root's figures stand first, and again among those of all nodes.
Json::Object to_json(const Timing& timing) {
  Json::Object fields = fields_of(timing.nodes.empty() ? NodeTiming() : timing.nodes.front());
  fields.emplace_back("other_ms", timing.other_ms);
  fields.emplace_back("total_ms", timing.total_ms);
  Json::Array nodes;
  for (const NodeTiming& node : timing.nodes) nodes.emplace_back(fields_of(node));
  fields.emplace_back("nodes", std::move(nodes));
  return fields;
}

// Scales the baseline with the position, since attention slows as the context grows. In no model
// does it cost as much as the weights before `doubling_positions`, which bounds that growth.
void StragglerDetector::move_to(uint64_t position) {
  constexpr double doubling_positions = 512;
  const double growth = (doubling_positions + static_cast<double>(position)) /
                        (doubling_positions + static_cast<double>(position_));
  for (double& usual : usual_ms_) usual *= std::max(1.0, growth);
  if (position != position_ + 1) recent_.clear();
  position_ = position;
}

// What slows all nodes alike is no node's fault, so each is measured against the least slowed.
std::optional<Finding> StragglerDetector::add(const Timing& token, uint64_t position,
                                              std::span<const std::string> names) {
  constexpr size_t window = 9;
  constexpr double telling_factor = 2;
  constexpr double telling_ms = 3;
  move_to(position);
  recent_.push_back(token);
  if (recent_.size() > window) recent_.pop_front();
  if (recent_.size() < window) return std::nullopt;

  const size_t count = token.nodes.size();
  usual_ms_.resize(count, INFINITY);
  named_.resize(count);
  std::vector<double> now_ms(count);
  double common = INFINITY;
  for (size_t node = 0; node < count; ++node) {
    now_ms[node] = median_eval_ms(recent_, node);
    usual_ms_[node] = std::min(usual_ms_[node], now_ms[node]);
  }
  const double busiest = std::ranges::max(usual_ms_);
  // A node with next to nothing to do says nothing about the others.
  const auto is_busy = [&](double usual) { return usual > busiest / 20; };
  for (size_t node = 0; node < count; ++node) {
    if (is_busy(usual_ms_[node])) common = std::min(common, now_ms[node] / usual_ms_[node]);
  }
  if (std::ranges::count_if(usual_ms_, is_busy) == 1) common = 1;
  for (size_t node = 0; node < count; ++node) {
    const double expected = usual_ms_[node] * common;
    if (named_[node] ||
        !(now_ms[node] > std::max(telling_factor * expected, expected + telling_ms)))
      continue;
    named_[node] = true;
    return warning(
        Code::slow_node,
        fmt::format("{} has slowed down: {:.1f} ms a token, where it took {:.1f}", names[node],
                    now_ms[node], usual_ms_[node]),
        {{"worker", names[node]}, {"eval_ms", now_ms[node]}, {"earlier_eval_ms", usual_ms_[node]}});
  }
  return std::nullopt;
}

}  // namespace plumb
