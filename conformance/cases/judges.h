#pragma once

#include "conformance/cases/trial.h"

// One for each kind of case in fixtures/engine_cases.json.
namespace plumb {

using Judge = Result<Judgement> (*)(Trial& trial, const CaseSpec& spec);

Result<Judgement> judge_load(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_token_ids(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_bos(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_truncation(Trial& trial, const CaseSpec& spec);

Result<Judgement> judge_logits(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_golden(Trial& trial, const CaseSpec& spec);

Result<Judgement> judge_degenerate(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_greedy(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_stop(Trial& trial, const CaseSpec& spec);

Result<Judgement> judge_invariance(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_against_logits(Trial& trial, const CaseSpec& spec);
Result<Judgement> judge_against_text(Trial& trial, const CaseSpec& spec);

// Without a diagnosis.
Result<Comparison> compare_with_reference(Trial& trial, const CaseSpec& spec);

// Two observations of the same prompts, which should differ by rounding at most.
Result<Judgement> judge_alike(Trial& trial, const Probe& probe, Observation first,
                              Observation second, bool same_bits);

// The prompts of the text cases, and what an engine makes of them.
Result<std::vector<Prompt>> text_prompts(const Trial& trial, const CaseSpec& spec,
                                         const Abilities& abilities);
Result<std::vector<Reply>> texts_of(Trial& trial, const CaseSpec& spec, Trial::Side side);

// The same for text.
Result<Judgement> judge_texts_alike(Trial& trial, std::span<const Prompt> prompts,
                                    std::span<const Reply> first, std::span<const Reply> second,
                                    bool same_bits);

}  // namespace plumb
