#include "compute/cpu/attention_spans.h"

#include <algorithm>
#include <utility>

namespace plumb::cpu {
namespace {

// The positions that a query sees of its `nth` span; none if it has fewer.
Range seen_in_span(const AttentionTask::Query& query, size_t nth) {
  const size_t first = (query.begin / attention_span + nth) * attention_span;
  return {std::clamp(first, query.begin, query.end), std::min(first + attention_span, query.end)};
}

Softmax& softmax_after(float* sums, size_t value_size) {
  return *reinterpret_cast<Softmax*>(sums + round_up(value_size, 16));
}

}  // namespace

Status AttentionSpans::reserve_for(size_t value_size) {
  if (pool_.threads() == 1) return {};
  return results_.reserve(pool_.threads() * results_of_a_thread,
                          result_floats(value_size) * sizeof(float));
}

size_t AttentionSpans::results_of_a_query(const Job& job) const {
  return std::min(job.spans + 1,
                  pool_.threads() * results_of_a_thread / (job.tasks * job.queries_each));
}

bool AttentionSpans::pays_for(const Job& job) const {
  return job.tasks % pool_.threads() != 0 && job.tasks < 4 * pool_.threads() &&
         results_of_a_query(job) > 2;
}

float* AttentionSpans::sums(const Job& job, size_t task, size_t query, size_t result) const {
  return results_.part<float>((task * job.queries_each + query) * results_of_a_query(job) + result);
}

void AttentionSpans::attend(const Job& job) {
  const size_t at_once = results_of_a_query(job) - 1;
  for (size_t first = 0; first < job.spans; first += at_once) {
    const size_t count = std::min(at_once, job.spans - first);
    pool_.run(job.tasks * count, [&](size_t index, size_t thread) {
      attend_to_span(job, index / count, first + index % count, 1 + index % count, thread);
    });
    pool_.run(job.tasks, [&](size_t task, size_t thread) {
      merge(job, task, {first, first + count}, thread);
    });
  }
}

void AttentionSpans::attend_to_span(const Job& job, size_t task, size_t span, size_t result,
                                    size_t thread) const {
  AttentionTask own = job.task(task, thread);
  const size_t queries = std::exchange(own.query_count, 0);
  for (size_t i = 0; i < queries; ++i) {
    const Range seen = seen_in_span(own.queries[i], span);
    if (seen.empty()) continue;
    float* out = sums(job, task, i, result);
    own.queries[own.query_count++] = {.in = own.queries[i].in,
                                      .out = out,
                                      .begin = static_cast<size_t>(seen.begin),
                                      .end = static_cast<size_t>(seen.end),
                                      .unfinished = &softmax_after(out, job.value_size)};
  }
  if (own.query_count != 0) kernels_.attend(own);
}

void AttentionSpans::merge(const Job& job, size_t task, Range spans, size_t thread) const {
  const AttentionTask own = job.task(task, thread);
  const size_t width = round_up(job.value_size, 16);
  for (size_t i = 0; i < own.query_count; ++i) {
    const AttentionTask::Query& query = own.queries[i];
    float* merged = sums(job, task, i, 0);
    Softmax& whole = softmax_after(merged, width);
    if (spans.begin == 0) {
      std::fill_n(merged, width, 0.F);
      whole = query.start;
    }
    for (size_t span = spans.begin; span < spans.end && !seen_in_span(query, span).empty();
         ++span) {
      float* added = sums(job, task, i, 1 + span - spans.begin);
      kernels_.merge_span(whole, merged, width, softmax_after(added, width), added,
                          own.score_scale);
    }
    if (spans.end != job.spans) continue;
    for (size_t j = 0; j < job.value_size; ++j) query.out[j] = merged[j] / whole.total;
  }
}

}  // namespace plumb::cpu
