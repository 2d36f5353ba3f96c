#pragma once

#include "conformance/cases/state/histories.h"

namespace plumb {

// Of one history, each with other texts.
using StateTrials = std::vector<StateTrial>;

// How a history's numbers differ from the cold ones.
struct StateVerdict {
  StateTrials trials;
  Comparison comparison;
  bool is_beyond_rounding = false;
};

// Plays histories to the engine, and then gets the numbers of their last prompts without them.
class StateRunner {
 public:
  // `texts` is how many decide a verdict.
  StateRunner(Harness& its_harness, const HistorySizes& its_sizes, uint64_t seed, uint64_t texts)
      : harness(its_harness), sizes(its_sizes), seed_(seed), texts_(texts) {}

  // Up to `texts` trials for each history.
  Result<std::vector<StateTrials>> run(std::span<const History> histories, uint64_t texts);

  // An error below which no verdict is needed. It costs the reference one short prompt.
  Result<double> harmless_error(const Seen& like);

  // Nothing if the engine gives numbers for too few texts.
  Result<std::optional<StateVerdict>> verdict_on(const History& history);

  bool uses_reference() const { return cold_ == Cold::reference; }
  std::string_view cold_words() const;

  Harness& harness;
  const HistorySizes sizes;

 private:
  enum class Cold : uint8_t { asked, emptied, restarted, reference };

  Result<StateTrials> play(const History& history, uint64_t texts);
  Status forget();
  Result<std::optional<Seen>> cold_numbers(const StateTrial& trial);
  Result<Noise> noise_at_end_of(std::vector<TokenId> ids, Seen like);
  Result<Noise> noise_of(const StateTrials& trials);

  uint64_t seed_;
  uint64_t texts_;
  uint64_t dialogues_ = 0;
  Cold cold_ = Cold::asked;
  std::optional<double> harmless_error_;
};

double error_between(const Seen& seen, const Seen& expected);

// Any two prompts may share a BOS and a digit or two, which is no reuse to speak of.
bool has_reused(std::optional<uint64_t> cached_tokens);

}  // namespace plumb
