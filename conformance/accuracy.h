#pragma once

#include "conformance/case.h"
#include "conformance/golden.h"
#include "conformance/subject.h"

// Cases about how near the logits are. Errors are relative RMS: that of the differences, over that
// of the expected logits.
namespace plumb {

// `request`, with a context in which a long rope has the factors that made the golden.
PlacementRequest with_factors_of(const Golden& golden, const ModelConfig& config,
                                 PlacementRequest request);

Result<Judgement> judge_against_golden(const Subject& subject, Precision precision,
                                       const Golden& golden);

Result<Judgement> judge_fast_against_exact(const Subject& subject);

}  // namespace plumb
