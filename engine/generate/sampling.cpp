#include "generate/sampling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/portable_math.h"
#include "base/random.h"
#include "base/sizes.h"
#include "compute/cpu/definitions.h"
#include "generate/masked_logits.h"

namespace plumb {
namespace {

// The candidate_rank for top_p and min_p, which cannot know how many tokens they will keep.
constexpr uint64_t nucleus_rank = 64;

// A token's weight, where the best one's is 1.
struct Weigher {
  Weigher(const RowSummary& summary, double at)
      : best(std::ranges::max(summary.blocks, {}, &BlockSummary::largest).largest),
        temperature(at) {}

  double operator()(float logit) const {
    constexpr double negligible = -37;  // Under 2^-53, so no draw could tell.
    const double exponent = (logit - best) / temperature;
    return exponent > negligible ? portable::exp(exponent) : 0;
  }

  double best;
  double temperature;
};

std::vector<double> block_weights(const RowSummary& summary, const Weigher& weigh) {
  std::vector<double> weights;
  weights.reserve(summary.blocks.size());
  for (const BlockSummary& block : summary.blocks)
    weights.push_back(block.total * weigh(block.largest));
  return weights;
}

double total_of(std::span<const double> weights) {
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

// Inverse CDF. Rounding cannot carry the choice past the last item with a nonzero weight.
size_t locate(std::span<const double> weights, double fraction) {
  double target = fraction * total_of(weights);
  size_t last = weights.size() - 1;
  while (last > 0 && weights[last] == 0) --last;
  size_t index = 0;
  for (; index < last && target >= weights[index]; ++index) target -= weights[index];
  return index;
}

constexpr auto ranks_before = [](const Candidate& a, const Candidate& b) {
  return a.changed > b.changed || (a.changed == b.changed && a.id < b.id);
};

// Few tokens are needed as a rule, so it sorts only as far as it is read.
class Ranking {
 public:
  explicit Ranking(std::vector<Candidate> tokens) : tokens_(std::move(tokens)) {}

  const Candidate& operator[](size_t rank) {
    if (rank >= sorted_) {
      const auto begin = tokens_.begin() + sorted_;
      sorted_ = std::min(tokens_.size(), 4 * rank + 64);
      const auto end = tokens_.begin() + sorted_;
      std::nth_element(begin, end, tokens_.end(), ranks_before);
      std::sort(begin, end, ranks_before);
    }
    return tokens_[rank];
  }

 private:
  std::vector<Candidate> tokens_;
  size_t sorted_ = 0;
};

// A list of candidates has at least as many tokens as its rank.
uint32_t rank_for(uint64_t tokens, const Logits& logits) {
  if (tokens > most_candidates) return 0;
  return static_cast<uint32_t>(std::min(tokens, divide_up(logits.size(), logit_block_size)));
}

Finding no_allowed_token() {
  return failure(Code::bad_request, "no token of the model can continue the reply in its format",
                 {}, "ask for a format that the model's vocabulary can spell");
}

class Draw {
 public:
  Draw(Logits& logits, const Sampling& sampling, uint64_t position,
       std::span<const LogitChange> changes)
      : logits_(logits),
        sampling_(sampling),
        position_(position),
        changes_(changes),
        has_top_k_(sampling.top_k != 0 && sampling.top_k < logits.size()) {}

  LogitsQuery query() const {
    LogitsQuery query{changes_};
    if (sampling_.temperature == 0) return query;
    if (!has_top_k_) query.scale = scale();
    if (is_cut()) {
      query.candidate_rank = rank_for(has_top_k_ ? sampling_.top_k : nucleus_rank, logits_);
      return query;
    }
    const auto fraction = [&](uint64_t index) {  // An odd multiple of 2^-24.
      const uint64_t bits = random_bits(random_bits(sampling_.seed, position_), index);
      return static_cast<float>(bits >> 40 | 1) * 0x1p-24F;
    };
    query.fractions = {{fraction(0), fraction(1)}};
    return query;
  }

  // Only the id and the raw logit are set. `masked` is given if the logits are that.
  Result<Candidate> token(const RowSummary& summary, const MaskedLogits* masked = nullptr) const {
    const std::vector<BlockSummary>& blocks = summary.blocks;
    const auto choice_of = [&](size_t block) {
      return Candidate{.id = static_cast<TokenId>(block * logit_block_size + blocks[block].chosen),
                       .raw = blocks[block].chosen_logit};
    };
    if (sampling_.temperature == 0)
      return choice_of(std::ranges::max_element(blocks, {}, &BlockSummary::largest) -
                       blocks.begin());
    const Weigher weigh(summary, sampling_.temperature);
    const double fraction = random_fraction(sampling_.seed, position_);
    if (!is_cut()) return choice_of(locate(block_weights(summary, weigh), fraction));

    std::vector<Candidate> tokens = summary.candidates;
    std::ranges::sort(tokens, {}, &Candidate::id);
    if (!keep_best(tokens, tokens.size() == logits_.size(), summary, weigh)) {
      tokens = masked != nullptr ? masked->allowed(changes_)
                                 : all_candidates(TRY(logits_.read()), changes_);
      if (!keep_best(tokens, true, summary, weigh)) return no_allowed_token();
    }
    // In order of id, where a draft model's draw is most likely to agree.
    std::vector<double> weights;
    weights.reserve(tokens.size());
    for (const Candidate& each : tokens) weights.push_back(weigh(each.changed));
    return tokens[locate(weights, fraction)];
  }

  bool is_cut() const {
    return sampling_.temperature != 0 && (has_top_k_ || sampling_.top_p < 1 || sampling_.min_p > 0);
  }

 private:
  // Logits that differ do so by 2^-63 or more, so from 2^70 on only the largest has a weight.
  float scale() const {
    const double inverse = 1 / std::max(sampling_.temperature, 0x1p-70);
    return inverse < 0x1p-126 ? 0 : static_cast<float>(inverse);
  }

  // Removes what the cuts leave out of `tokens`, which are the best of the row, however many. False
  // if they are too few to tell.
  bool keep_best(std::vector<Candidate>& tokens, bool are_all, const RowSummary& summary,
                 const Weigher& weigh) const {
    if (tokens.empty()) return false;
    Ranking ranking(tokens);
    const bool has_k = has_top_k_ && tokens.size() >= sampling_.top_k;
    const size_t most = has_k ? static_cast<size_t>(sampling_.top_k) : tokens.size();
    bool is_certain = are_all || has_k;
    size_t kept = most;
    if (sampling_.top_p < 1) {
      if (has_top_k_ && !is_certain) return false;
      double total = has_top_k_ ? 0 : total_of(block_weights(summary, weigh));
      for (size_t i = 0; has_top_k_ && i < most; ++i) total += weigh(ranking[i].changed);
      const double enough = sampling_.top_p * total;
      double mass = 0;
      for (kept = 0; kept < most && (kept == 0 || mass < enough); ++kept)
        mass += weigh(ranking[kept].changed);
      is_certain |= mass >= enough;
    }
    if (sampling_.min_p > 0) {
      size_t likely = 1;
      while (likely < kept && weigh(ranking[likely].changed) >= sampling_.min_p) ++likely;
      is_certain |= likely < kept;
      kept = likely;
    }
    if (!is_certain) return false;
    const Candidate last = ranking[kept - 1];
    std::erase_if(tokens, [&](const Candidate& each) { return ranks_before(last, each); });
    return true;
  }

  Logits& logits_;
  const Sampling& sampling_;
  uint64_t position_;
  std::span<const LogitChange> changes_;
  bool has_top_k_;
};

Result<Candidate> draw_allowed(Logits& logits, const Sampling& sampling, uint64_t position,
                               std::span<const LogitChange> changes, TokenFilter& filter) {
  const std::span<const float> row = TRY(logits.read());
  TRY(check_finite(logits.position(), row));
  MaskedLogits masked(logits.position(), row, TRY(filter.mask()));
  if (masked.is_empty()) return no_allowed_token();
  const Draw draw(masked, sampling, position, changes);
  const LogitsQuery query = draw.query();
  const Candidate drawn = TRY(draw.token(TRY(masked.summarize({&query, 1})).front(), &masked));
  if (!TRY(filter.allows(drawn.id))) return no_allowed_token();
  return drawn;
}

LogitsQuery logprobs_query(const Logits& logits, uint64_t alternatives) {
  return {.scale = 1.F, .candidate_rank = rank_for(alternatives, logits)};
}

Result<Logprobs> logprobs_from(const RowSummary& summary, Logits& logits, float logit,
                               uint64_t alternatives) {
  const Weigher weigh(summary, 1);
  const double total = weigh.best + portable::log(total_of(block_weights(summary, weigh)));
  Logprobs logprobs{logit - total};
  const uint64_t count = std::min(alternatives, logits.size());
  std::vector<Candidate> tokens = summary.candidates;
  if (tokens.size() < count) tokens = all_candidates(TRY(logits.read()), {});
  Ranking ranking(std::move(tokens));
  for (size_t i = 0; i < count; ++i)
    logprobs.best.push_back({ranking[i].id, ranking[i].raw - total});
  return logprobs;
}

}  // namespace

double log_sum_exp(std::span<const float> logits) {
  const double best = std::ranges::max(logits);
  double weights = 0;
  for (const double logit : logits) weights += portable::exp(logit - best);
  return best + portable::log(weights);
}

Result<std::vector<LogitChange>> logit_changes(const LogitPenalties& penalties,
                                               std::span<const TokenId> tokens, size_t generated,
                                               Logits& logits) {
  std::map<TokenId, double> amounts;
  if (penalties.presence_penalty != 0 || penalties.frequency_penalty != 0) {
    for (const TokenId id : tokens.last(generated)) ++amounts[id];
    for (auto& [id, amount] : amounts)
      amount = -(amount * penalties.frequency_penalty + penalties.presence_penalty);
  }
  for (const auto& [id, bias] : penalties.bias) amounts[id] += bias;
  if (const double penalty = penalties.repeat_penalty; penalty != 1) {
    const std::span<const float> row = TRY(logits.read());
    std::vector<bool> seen(row.size());
    const auto count =
        static_cast<size_t>(std::min<uint64_t>(penalties.repeat_last_n, tokens.size()));
    for (const TokenId id : tokens.last(count)) {
      if (id >= row.size() || seen[id]) continue;
      seen[id] = true;
      const double logit = cpu::definition::floored(row[id]);
      amounts[id] += (logit > 0 ? logit / penalty : logit * penalty) - logit;
    }
  }
  std::vector<LogitChange> changes;
  for (const auto& [id, amount] : amounts) {
    const auto rounded = static_cast<float>(amount);
    if (id < logits.size() && std::isnormal(rounded)) changes.push_back({id, rounded});
  }
  return changes;
}

Result<Logprobs> logprobs_of(Logits& logits, TokenId token, uint64_t alternatives) {
  LogitsQuery query = logprobs_query(logits, alternatives);
  query.named = token;
  const std::vector<RowSummary> summaries = TRY(logits.summarize({&query, 1}));
  return logprobs_from(summaries[0], logits, summaries[0].named_logit, alternatives);
}

Result<NewToken> sample(Logits& logits, const Sampling& sampling, uint64_t position,
                        std::span<const LogitChange> changes, std::optional<uint64_t> alternatives,
                        TokenFilter* filter) {
  const Draw draw(logits, sampling, position, changes);
  const bool draws_unmasked = filter == nullptr || !draw.is_cut();
  std::vector<LogitsQuery> queries;
  if (draws_unmasked) queries.push_back(draw.query());
  if (alternatives) queries.push_back(logprobs_query(logits, *alternatives));
  std::vector<RowSummary> summaries;
  if (!queries.empty()) summaries = TRY(logits.summarize(queries));
  Candidate drawn;
  if (draws_unmasked) drawn = TRY(draw.token(summaries.front()));
  if (filter != nullptr && !(draws_unmasked && TRY(filter->allows(drawn.id)))) {
    // With fresh random numbers, two draws give each allowed token the share that one masked would.
    Sampling again = sampling;
    if (draws_unmasked) again.seed = random_bits(sampling.seed, UINT32_MAX);
    drawn = TRY(draw_allowed(logits, again, position, changes, *filter));
  }
  NewToken token{drawn.id};
  if (alternatives)
    token.logprobs = TRY(logprobs_from(summaries.back(), logits, drawn.raw, *alternatives));
  return token;
}

}  // namespace plumb
