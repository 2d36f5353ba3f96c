#pragma once

#include "conformance/cases/harness.h"

// One for each kind of case in fixtures/engine_cases.json.
namespace plumb {

using Judge = Result<Judgement> (*)(Harness& harness, const CaseSpec& spec);

Result<Judgement> judge_load(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_token_ids(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_bos(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_truncation(Harness& harness, const CaseSpec& spec);

Result<Judgement> judge_logits(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_long_logits(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_golden(Harness& harness, const CaseSpec& spec);

Result<Judgement> judge_degenerate(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_greedy(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_stop(Harness& harness, const CaseSpec& spec);

Result<Judgement> judge_invariance(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_against_logits(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_against_text(Harness& harness, const CaseSpec& spec);

Result<Judgement> judge_state(Harness& harness, const CaseSpec& spec);

Result<Judgement> judge_draft_text(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_draft_cache(Harness& harness, const CaseSpec& spec);

Result<Judgement> judge_image_logits(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_image_cache(Harness& harness, const CaseSpec& spec);

// Those of fixtures/chat_cases.json.
Result<Judgement> judge_chat_prompt(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_control_text(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_chat_reply(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_malformed_call(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_chat_stream(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_chat_schema(Harness& harness, const CaseSpec& spec);
Result<Judgement> judge_chat_finish(Harness& harness, const CaseSpec& spec);

// Without a diagnosis.
Result<Comparison> compare_with_reference(Harness& harness, const CaseSpec& spec);

// For a case that has failed: tries whether an engine that takes only text made other tokens of the
// probe, and if so names that as the cause.
Result<bool> blame_tokenizer(Harness& harness, const Probe& probe, Judgement& judgement);

// For a case that has failed: tries whether the engine goes on from the recurrent state of an
// earlier prompt, and if so names that as the cause. `goes_back` if the case's prompts branch off
// others.
Result<bool> blame_stale_state(Harness& harness, bool goes_back, Judgement& judgement);

// Two observations of the same prompts, which should differ by rounding at most.
Result<Judgement> judge_alike(Harness& harness, const Probe& probe, Observation first,
                              Observation second, bool same_bits);

// The prompts of the text cases, and what an engine makes of them.
Result<std::vector<Prompt>> text_prompts(const Harness& harness, const CaseSpec& spec,
                                         const Capabilities& capabilities);
Result<std::vector<Reply>> texts_of(Harness& harness, const CaseSpec& spec, Harness::Side side);

// The same for text.
Result<Judgement> judge_texts_alike(Harness& harness, std::span<const Prompt> prompts,
                                    std::span<const Reply> first, std::span<const Reply> second,
                                    bool same_bits);

}  // namespace plumb
