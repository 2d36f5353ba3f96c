#pragma once

#include "conformance/case.h"
#include "conformance/golden.h"
#include "conformance/subject.h"

// Cases on the accuracy of the logits. Errors are relative RMS: the RMS of the differences over the
// RMS of the expected logits.
namespace plumb {

// `request`, with a context that selects the LongRoPE factors that the golden was made with.
PlacementRequest with_factors_of(const Golden& golden, const ModelConfig& config,
                                 PlacementRequest request);

Result<Judgement> judge_against_golden(const Subject& subject, Precision precision,
                                       const Golden& golden);

Result<Judgement> judge_fast_against_exact(const Subject& subject);

}  // namespace plumb
