#include "generate/perplexity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/portable_math.h"
#include "generate/sampling.h"

namespace plumb {

Result<Perplexity> measure_perplexity(Engine& engine, const PerplexityJob& job,
                                      const std::function<Status(const Perplexity&)>& report) {
  const uint64_t length = job.window;
  std::vector<uint64_t> scored(length - 1 - length / 2);
  std::iota(scored.begin(), scored.end(), length / 2);

  Perplexity result;
  double sum = 0;
  double squares = 0;
  while (result.windows < std::min(job.most_windows, job.tokens.size() / length)) {
    const auto text = job.tokens.subspan(result.windows * length, length);
    std::vector<TokenId> window(text.begin(), text.end() - 1);  // Nothing follows the last.
    window[0] = job.bos.value_or(window[0]);
    TRY(engine.evaluate(window, 0, scored, [&](uint64_t position, auto logits) -> Status {
      const double surprise = log_sum_exp(logits) - logits[text[position + 1]];
      sum += surprise;
      squares += surprise * surprise;
      return {};
    }));
    ++result.windows;
    result.scored_tokens += scored.size();
    const auto count = static_cast<double>(result.scored_tokens);
    const double mean = sum / count;
    const double variance = std::max(0.0, squares / count - mean * mean);
    result.value = portable::exp(mean);
    result.standard_error = result.value * std::sqrt(variance / std::max(1.0, count - 1));
    TRY(report(result));
  }
  return result;
}

}  // namespace plumb
