// A stale recurrent state depends on what the engine ran before, so no replay of a failed case
// alone can show it. This sends pairs of prompts, and replays both.
#include <algorithm>

#include "conformance/cases/judges.h"
#include "conformance/cases/state/causes.h"

namespace plumb {
namespace {

// For the engine's state to be known, a state that is never cleared has to fade in a long prompt.
Result<std::vector<TokenId>> earlier_ids(const Harness& harness, const Capabilities& capabilities,
                                         const Probe& later, Staleness staleness) {
  const bool is_new = staleness == Staleness::not_cleared;
  const Probe other =
      TRY(harness.probe({.tokens = is_new ? 96U : 16U, .positions = 4}, capabilities, 2));
  if (other.ids.empty()) return other.ids;
  const auto end = other.ids.begin() + static_cast<ptrdiff_t>(other.positions.back() + 1);
  if (is_new) return std::vector(other.ids.begin(), end);
  std::vector<TokenId> ids = later.ids;
  ids.resize(later.positions.front() * 3 / 4);
  ids.insert(ids.end(), other.ids.begin() + 1, end);
  return ids;
}

Status try_staleness(Harness& harness, Staleness staleness, Judgement& judgement) {
  Adapter& engine = *TRY(harness.engine());
  const Capabilities& capabilities = engine.capabilities;
  Reference& reference = *TRY(harness.reference());
  const Probe probe = TRY(harness.probe({.tokens = 24, .positions = 8}, capabilities, 1));
  if (probe.ids.empty() || !capabilities.has_top_logprobs) return {};
  const std::vector<TokenId> ids = TRY(earlier_ids(harness, capabilities, probe, staleness));
  const std::optional<Prompt> earlier = harness.prompt_of(ids, capabilities);
  if (ids.empty() || !earlier) return {};

  const bool fresh = staleness == Staleness::not_cleared;
  Observation seen;
  for (size_t i = 0; i < probe.prompts.size(); ++i) {
    TRY(harness.ask(engine, {*earlier, 1, true, true}));
    const Reply reply = TRY(engine.complete({probe.prompts[i], 1, true, fresh}));
    if (auto own = harness.seen_in(reply, probe.positions[i])) seen.push_back(std::move(*own));
  }
  const uint64_t shared = std::ranges::mismatch(ids, probe.ids).in1 - ids.begin();
  const uint64_t reused = fresh && capabilities.controls_cache ? 0 : shared;
  if (seen.empty() || reused > seen.front().position) return {};

  const std::vector<uint64_t> positions = positions_of(seen);
  const Noise noise = TRY(harness.noise(probe, seen));
  const Comparison plain(seen, narrowed(TRY(reference.exact(probe.ids, positions)), seen), noise);
  const Variation stale{.leftover = LeftoverState{ids, reused}};
  const Comparison with(seen, narrowed(TRY(reference.varied(probe.ids, positions, stale)), seen),
                        noise);
  if (plain.error <= noise.allowance * plain.noise || with.error > plain.error / 2) return {};
  harness.stale_state = culprit_of(staleness, with.error);
  judgement.findings.push_back(harness.stale_state->finding(plain));
  return {};
}

}  // namespace

Result<bool> blame_stale_state(Harness& harness, bool goes_back, Judgement& judgement) {
  const auto recurs = [](const LayerConfig& layer) { return is_recurrent(layer.mixer); };
  if (!harness.ours.model.ok() || std::ranges::none_of(harness.ours.model->config.layers, recurs))
    return false;
  for (const Staleness staleness : {Staleness::not_cleared, Staleness::not_taken_back}) {
    if (harness.stale_state || harness.has_sought_stale_state) break;
    const Status tried = try_staleness(harness, staleness, judgement);
    const bool lacks_means = !tried.ok() && (tried.finding().severity != Severity::error ||
                                             tried.finding().code == Code::insufficient_memory);
    if (!lacks_means) TRY(tried);
  }
  harness.has_sought_stale_state = true;
  const std::optional<Culprit>& cause = harness.stale_state;
  if (!cause || (!goes_back && static_cast<Staleness>(cause->value) == Staleness::not_taken_back))
    return false;
  judgement.detail += "; cause: " + cause->words();
  judgement.facts.emplace_back("cause", cause->mistake.name);
  return true;
}

}  // namespace plumb
