// Cases that compare an engine with itself, and so need no reference.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <future>

#include "conformance/cases/judges.h"

namespace plumb {
namespace {

using Replies = std::vector<Reply>;

// A prompt that shares the first half of `prompt`, and so leaves other tokens in the cache.
Prompt detour_from(Prompt prompt) {
  std::reverse(prompt.ids.begin() + static_cast<ptrdiff_t>((prompt.ids.size() + 1) / 2),
               prompt.ids.end());
  prompt.text = prompt.text.substr(0, prompt.text.find(' ', prompt.text.size() / 2)) +
                " zero one two three four five six";
  return prompt;
}

// Sends them together with requests for other texts, so that a leak between sequences shows.
Result<Replies> all_at_once(Adapter& engine, std::span<const Request> requests,
                            std::span<const Prompt> others) {
  std::vector<std::future<Result<Reply>>> own;
  std::vector<std::future<Result<Reply>>> neighbours;
  const auto start = [&](Request request) {
    request.fresh = true;
    return std::async(std::launch::async, [&engine, request] { return engine.complete(request); });
  };
  for (size_t i = 0; i < requests.size(); ++i) {
    if (i < others.size()) neighbours.push_back(start({others[i], 4, true}));
    own.push_back(start(requests[i]));
  }
  Replies replies;
  replies.reserve(own.size());
  for (auto& each : own) replies.push_back(TRY(each.get()));
  return replies;
}

Result<Replies> replies_in_manner(Harness& harness, Adapter& engine, const CaseSpec& spec,
                                  std::span<const Request> requests) {
  if (spec.kind == "concurrency") {
    const std::vector<Prompt> others = TRY(text_prompts(harness, spec, engine.capabilities));
    return all_at_once(engine, requests, others);
  }
  Replies replies;
  for (Request request : requests) {
    if (spec.kind == "cache") TRY(engine.complete({detour_from(request.prompt), 1, true, true}));
    request.fresh = spec.kind == "repeat" || (spec.kind == "batch" && replies.empty());
    replies.push_back(TRY(harness.ask(engine, request)));
  }
  return replies;
}

Result<Judgement> judge_text_invariance(Harness& harness, Adapter& engine, const CaseSpec& spec) {
  if (spec.kind == "batch") return cannot_judge("the engine gives no log-probabilities");
  const std::vector<Prompt> prompts = TRY(text_prompts(harness, spec, engine.capabilities));
  std::vector<Request> requests;
  requests.reserve(prompts.size());
  for (const Prompt& prompt : prompts) requests.push_back({prompt, spec.steps});
  CaseSpec alone = spec;
  alone.kind = "repeat";
  const Replies first = TRY(replies_in_manner(harness, engine, alone, requests));
  const Replies second = TRY(replies_in_manner(harness, engine, spec, requests));
  return judge_texts_alike(harness, prompts, first, second, engine.capabilities.same_bits);
}

Result<Observation> remembered_observation(Harness& harness, const std::string& key,
                                           const Probe& probe, bool fresh) {
  if (const auto known = harness.observations.find(key); known != harness.observations.end())
    return known->second;
  Observation seen = TRY(harness.observe(*TRY(harness.engine()), probe, fresh));
  harness.observations.emplace(key, seen);
  return seen;
}

// Two sound runs of a mixture of experts are far apart if a router has tipped in only one.
Result<bool> differ_by_tipped_routers(Harness& harness, const Probe& probe,
                                      const Observation& first, const Observation& second,
                                      const Noise& noise) {
  if (!harness.ours.model.ok() || !harness.ours.model->config.has_experts() || probe.ids.empty())
    return false;
  Reference& reference = *TRY(harness.reference());
  const Result<LogProbabilities> exact = reference.exact(probe.ids, positions_of(first));
  if (!exact.ok() && exact.finding().code == Code::insufficient_memory) return false;
  TRY(exact.status());
  bool has_tipped = false;
  for (const Observation* seen : {&first, &second}) {
    const Comparison plain(*seen, narrowed(*exact, *seen), noise);
    if (!TRY(with_tipped_routers(reference, probe.ids, *seen, noise, plain)).within_limits)
      return false;
    has_tipped |= !plain.within_limits;
  }
  return has_tipped;
}

// Collects all results of the first engine, before the second replaces it.
Status finish_first_side(Harness& harness) {
  for (const CaseSpec& spec : Catalogue::embedded().cases("cases", harness.is_quick())) {
    Status status;
    if (spec.kind == "against-text")
      status = texts_of(harness, spec, Harness::Side::first).status();
    if (spec.kind == "against-logits") {
      const Result<Probe> probe = harness.probe(spec, harness.first_abilities());
      const bool has_numbers =
          harness.first_abilities().has_top_logprobs || harness.first_abilities().scored_ids;
      if (probe.ok() && has_numbers)
        status =
            remembered_observation(harness, fmt::format("first {}", spec.tokens), *probe, false)
                .status();
    }
    if (!status.ok() && status.finding().severity == Severity::error) return status;
  }
  return {};
}

Result<Adapter*> second_engine(Harness& harness) {
  if (!harness.has_met_second()) {
    TRY(harness.engine());
    TRY(finish_first_side(harness));
  }
  Adapter* second = TRY(harness.engine(Harness::Side::second));
  const Capabilities& first = harness.first_abilities();
  if (first.takes_ids != second->capabilities.takes_ids ||
      first.only_chats != second->capabilities.only_chats ||
      !first.scored_ids != !second->capabilities.scored_ids) {
    return cannot_judge("the two set-ups take different kinds of input");
  }
  return second;
}

}  // namespace

Result<Judgement> judge_alike(Harness& harness, const Probe& probe, Observation first,
                              Observation second, bool same_bits) {
  const auto keep_shared = [](Observation& own, const Observation& other) {
    std::erase_if(own, [&](const Seen& seen) {
      return std::ranges::count(other, seen.position, &Seen::position) == 0;
    });
  };
  keep_shared(first, second);
  keep_shared(second, first);
  if (first.empty())
    return bad_reply("has log-probabilities for a prompt one time, and none the next");
  if (!std::ranges::all_of(first, &Seen::finite))
    return pass_if(false, "NaN or infinity in the first run");
  if (first == second)
    return pass_if(true, fmt::format("the same numbers at {} positions", first.size()));

  Noise noise = TRY(harness.noise(probe, first));
  noise.allowance *= std::sqrt(2.0);  // Both sides have been rounded.
  for (Seen& seen : second) seen.probability_step *= 2;
  Comparison comparison(second, first, noise);
  if (!comparison.within_limits && !same_bits)
    comparison.within_limits = TRY(differ_by_tipped_routers(harness, probe, first, second, noise));
  Judgement judgement = pass_if(comparison.within_limits && !same_bits, comparison.summary());
  judgement.facts = comparison.facts();
  if (same_bits)
    judgement.detail = "the engine promises the same bits, but they differ: " + judgement.detail;
  if (!comparison.within_limits)
    judgement.detail += "; if it rounds more coarsely, give --arithmetic or --cache-type";
  if (judgement.verdict == Verdict::pass) {
    judgement.detail = "varies within rounding: " + judgement.detail;
    judgement.findings.push_back(
        warning(Code::engine_varies, "the engine's numbers vary, though only within rounding"));
  }
  return judgement;
}

Result<Judgement> judge_invariance(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(harness.engine());
  const Capabilities& capabilities = engine.capabilities;
  if (capabilities.scored_ids && spec.kind != "repeat")
    return cannot_judge("the engine scores each text in a run of its own");
  if (spec.kind == "concurrency" && !capabilities.concurrent)
    return cannot_judge("the engine takes one request at a time");
  if (!capabilities.has_top_logprobs && !capabilities.scored_ids)
    return judge_text_invariance(harness, engine, spec);

  const Probe probe = TRY(harness.probe(spec, capabilities));
  Observation first =
      TRY(remembered_observation(harness, fmt::format("fresh {}", spec.tokens), probe, true));
  Observation second;
  if (capabilities.scored_ids) {
    second = TRY(harness.observe(engine, probe, true));
  } else {
    std::vector<Request> requests;
    requests.reserve(probe.prompts.size());
    for (const Prompt& prompt : probe.prompts) requests.push_back({prompt, 1, true});
    const Replies replies = TRY(replies_in_manner(harness, engine, spec, requests));
    for (size_t i = 0; i < replies.size(); ++i) {
      if (auto seen = harness.seen_in(replies[i], probe.positions[i]))
        second.push_back(std::move(*seen));
    }
  }
  Judgement judgement =
      TRY(judge_alike(harness, probe, std::move(first), std::move(second), capabilities.same_bits));
  if (judgement.verdict == Verdict::fail)
    TRY(blame_stale_state(harness, spec.kind == "cache", judgement));
  return judgement;
}

Result<Judgement> judge_against_logits(Harness& harness, const CaseSpec& spec) {
  Adapter& second = *TRY(second_engine(harness));
  const Probe probe = TRY(harness.probe(spec, harness.first_abilities()));
  const auto first = harness.observations.find(fmt::format("first {}", spec.tokens));
  if (first == harness.observations.end())
    return cannot_judge("the engine gives no log-probabilities");
  if (harness.context(second.capabilities) <= probe.positions.back() + 2 &&
      harness.context(second.capabilities)) {
    return cannot_judge("the second set-up's context is too short");
  }
  Observation seen = TRY(harness.observe(second, probe, false));
  Judgement judgement =
      TRY(judge_alike(harness, probe, first->second, std::move(seen),
                      harness.first_abilities().same_bits && second.capabilities.same_bits));
  judgement.compared_logits = true;
  return judgement;
}

Result<Judgement> judge_against_text(Harness& harness, const CaseSpec& spec) {
  const Capabilities capabilities = TRY(second_engine(harness))->capabilities;
  const std::vector<Prompt> prompts = TRY(text_prompts(harness, spec, harness.first_abilities()));
  const Replies first = TRY(texts_of(harness, spec, Harness::Side::first));
  const Replies second = TRY(texts_of(harness, spec, Harness::Side::second));
  return judge_texts_alike(harness, prompts, first, second,
                           harness.first_abilities().same_bits && capabilities.same_bits);
}

}  // namespace plumb
