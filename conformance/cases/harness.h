#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "conformance/case.h"
#include "conformance/cases/diagnosis.h"
#include "conformance/cases/state/kept_state.h"
#include "conformance/catalogue.h"
#include "conformance/engines/setup.h"
#include "conformance/golden.h"
#include "runtime/engine.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

struct HarnessOptions {
  Setup setup;
  std::optional<Setup> against;
  uint64_t seed = 0;
  std::optional<FloatFormat> floats;
  bool full = false;
  bool drafts = false;  // The engine has a draft, whether or not its replies say so.
  std::shared_ptr<const ModelFiles> tower;  // A projector, or a folder with its own vision tower.
  PlacementRequest placement;
  std::optional<Golden> golden;
  Progress progress = ignore_progress;
  std::function<void(const std::string&)> log = [](const std::string&) {};
  std::function<void(const Adapter&)> met = [](const Adapter&) {};
};

// The model and tokenizer as Plumbline loads them. Either may be unsupported.
struct ReferenceSide {
  static Result<ReferenceSide> of(const ModelFiles& files, Findings& warnings);

  Result<Model> model;
  std::shared_ptr<const Tokenizer> tokenizer;
  KeptState state = {};
};

// Prompts that are all prefixes of one token sequence.
struct Probe {
  std::vector<TokenId> ids;  // Empty if we do not know them.
  std::vector<uint64_t> positions;
  // One for each position; for an engine that only scores, the whole text.
  std::vector<Prompt> prompts;
  bool goes_on = false;  // From the prompt that the engine had last, so none has to be fresh.
};

class LongPrompt;

// A finding that makes its case a skip.
Finding cannot_judge(std::string reason);

// One model on one engine: what the cases share.
class Harness {
 public:
  enum class Side : uint8_t { first, second };

  Harness(ReferenceSide reference_side, Served its_served, HarnessOptions its_options);

  // Starts the engine on first use. Stops the other side if we launched it, as both may not fit.
  Result<Adapter*> engine(Side side = Side::first);
  void stop_engine() { sessions_[0].adapter.reset(); }  // Its next use starts it again.
  void after(const Finding& failure);  // An engine that has died or hung is not asked again.

  const Capabilities& first_abilities() const { return first_abilities_; }
  bool has_met_second() const { return sessions_[1].adapter || sessions_[1].failure; }

  Result<Reference*> reference();
  Result<const Tokenizer*> tokenizer() const;
  Arithmetic arithmetic() const;
  bool is_quick() const;
  // As the engine states it, or else --ctx, or else the model's.
  std::optional<uint64_t> context(const Capabilities& capabilities) const;

  // Includes the ids that the engine should tokenize it to, if we know them.
  Prompt prompt_of(const std::string& text, const Capabilities& capabilities) const;
  std::optional<Prompt> prompt_of(std::span<const TokenId> ids,
                                  const Capabilities& capabilities) const;
  Result<std::vector<TokenId>> chat_ids(const std::string& message) const;
  // Each `variant` is another text.
  Result<Probe> probe(const CaseSpec& spec, const Capabilities& capabilities,
                      uint64_t variant = 0) const;

  // If the engine cannot honour `fresh`, an unrelated prompt is sent first to displace its cache.
  Result<Reply> ask(Adapter& adapter, const Request& request) const;
  // Nothing if the reply has no log-probabilities.
  std::optional<Seen> seen_in(const Reply& reply, uint64_t position);
  // The first prompt is fresh, unless the probe goes on.
  Result<Observation> observe(Adapter& adapter, const Probe& probe, bool fresh);
  // The same, to be compared with the model's own ids.
  Result<Observation> observe_by_id(Adapter& adapter, const Probe& probe);
  Result<Noise> noise(const Probe& probe, const Observation& like);

  std::string text_in(const Reply& reply) const;

  const ReferenceSide ours;
  const Served served;
  const HarnessOptions options;

  std::vector<CaseSpec> long_cases;  // Those that are to run.

  // What cases leave for later ones.
  std::shared_ptr<LongPrompt> long_prompt;
  std::optional<uint64_t> first_wrong_position;
  std::set<uint64_t> right_positions;
  std::optional<Culprit> cause;
  bool was_diagnosed = false;
  std::optional<std::string> token_difference;  // Empty if it was looked for and not found.
  std::optional<Culprit> stale_state;
  bool has_sought_stale_state = false;
  std::map<std::string, Observation> observations;
  std::map<Side, std::vector<Reply>> texts;

 private:
  struct Session {
    std::unique_ptr<Adapter> adapter;
    std::optional<std::string> failure;
  };

  std::vector<TokenId> sequence(uint64_t seed, uint64_t count) const;
  std::optional<TokenId> id_of(const std::string& bytes);

  Session sessions_[2];
  Side last_used_ = Side::first;
  Capabilities first_abilities_;
  std::unique_ptr<Reference> reference_;
  std::unordered_map<std::string, std::optional<TokenId>> ids_by_bytes_;
};

}  // namespace plumb
