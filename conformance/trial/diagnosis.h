#pragma once

#include "conformance/replay/mistakes.h"
#include "conformance/replay/reference.h"
#include "conformance/trial/comparison.h"

namespace plumb {

struct Symptom {
  std::span<const TokenId> ids;
  const Observation& seen;
  const Noise& noise;
  const Comparison& plain;  // Against the model as it is.
  std::optional<TokenId> bos;
};

struct Culprit {
  Mistake mistake;
  double value = 0;
  double error = 0;  // That remains.

  std::string words() const { return mistake.describe(value); }
  Finding finding(const Comparison& plain) const;
};

// Replays the reference under each usual mistake, and gives the one that explains the engine's
// numbers, if any does. A `quick` search refines only its best guess.
Result<std::optional<Culprit>> diagnose(Reference& reference, const Symptom& symptom, bool quick);

// Whether a cause from another case explains this one too.
Result<bool> explains(Reference& reference, const Symptom& symptom, const Culprit& cause);

}  // namespace plumb
