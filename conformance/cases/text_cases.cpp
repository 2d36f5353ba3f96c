#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "base/utf8.h"
#include "conformance/cases/greedy.h"
#include "conformance/cases/judges.h"

namespace plumb {
namespace {

constexpr uint64_t text_variants = 3;

// The string that all replies repeat, if any. A base model may loop after one prompt, but no
// working model repeats the same string whatever the prompt.
std::optional<std::string> common_unit(const Harness& harness, std::span<const Reply> replies) {
  std::optional<std::string> common;
  for (const Reply& reply : replies) {
    const std::string text = harness.text_in(reply);
    const auto unit = text.empty() && !reply.stopped ? "" : repeated_unit(text);
    if (!unit || (common && unit != common)) return std::nullopt;
    common = unit;
  }
  return common;
}

Result<Judgement> degenerate(Harness& harness, const Prompt& prompt, const Reply& reply) {
  Judgement judgement = pass_if(
      false, fmt::format("degenerate output: \"{}\"", shortened(harness.text_in(reply), 40)));
  if (!harness.ours.model.ok() || prompt.ids.empty() || harness.cause) return judgement;
  const uint64_t last[] = {prompt.ids.size() - 1};
  const auto rows = TRY(harness.reference())->varied(prompt.ids, last, overflowing_f16(false));
  if (rows.ok() && !std::isfinite(rows->front().front())) {
    judgement.detail += "; likely cause: f16 overflow, since this model's activations pass 65504";
    judgement.facts.emplace_back("cause", "f16-overflow");
  }
  return judgement;
}

// The reference's own answer, if it ends clearly.
struct Answer {
  std::vector<TokenId> ids;  // With the prompt, and without the stop token.
  std::string text;
  TokenId stop = 0;
};

Result<Answer> answer_to(Harness& harness, std::vector<TokenId> ids, uint64_t steps) {
  const Tokenizer& tokenizer = *TRY(harness.tokenizer());
  const std::vector<TokenId>& stops = tokenizer.vocabulary().stop_tokens;
  Answer answer{std::move(ids)};
  for (uint64_t step = 0; step < steps; ++step) {
    const uint64_t last[] = {answer.ids.size() - 1};
    std::vector<float> row = TRY(TRY(harness.reference())->exact(answer.ids, last)).front();
    answer.stop = static_cast<TokenId>(std::ranges::max_element(row) - row.begin());
    if (std::ranges::count(stops, answer.stop) != 0) return answer;
    answer.ids.push_back(answer.stop);
    answer.text += tokenizer.piece(answer.stop, false);
  }
  return cannot_judge(fmt::format("the model writes no stop token within {} tokens", steps));
}

// llama-server fails on text that is not UTF-8, as a seeded model's often is. Its best tokens, one
// at a time, show whether that was the reason.
Result<Reply> generated(const Harness& harness, Adapter& engine, const Request& request) {
  Result<Reply> reply = engine.complete(request);
  if (reply.ok() || reply.finding().code != Code::engine_refused ||
      !engine.capabilities.takes_ids || !engine.capabilities.has_top_logprobs ||
      request.prompt.ids.empty()) {
    return reply;
  }
  Request step{request.prompt, 1, true};
  std::vector<TokenId> ids;
  while (ids.size() < request.steps) {
    const Result<Reply> next = engine.complete(step);
    if (!next.ok() || next->best.empty()) break;
    const auto best = std::ranges::max_element(next->best, {}, &NamedToken::log_probability)->id;
    if (!best) break;
    ids.push_back(*best);
    step.prompt.ids.push_back(*best);
  }
  const Reply stepwise{.ids = ids};
  const std::string text = harness.text_in(stepwise);
  const bool may_be_broken = ids.size() < request.steps || Utf8Stream().push(text) != text;
  return may_be_broken && !ids.empty() ? stepwise : reply;
}

Finding variation_warning() {
  return warning(Code::engine_varies, "the engine's text varies where tokens are nearly tied");
}

}  // namespace

Result<std::vector<Prompt>> text_prompts(const Harness& harness, const CaseSpec& spec,
                                         const Capabilities& capabilities) {
  if (!capabilities.generates) return cannot_judge("the engine only scores texts");
  CaseSpec last_few = spec;
  last_few.positions = 4;
  std::vector<Prompt> prompts;
  for (uint64_t variant = 0; variant < text_variants; ++variant) {
    const Prompt prompt = TRY(harness.probe(last_few, capabilities, variant)).prompts.back();
    prompts.push_back(capabilities.only_chats ? harness.prompt_of(prompt.text, capabilities)
                                              : prompt);
  }
  return prompts;
}

Result<std::vector<Reply>> texts_of(Harness& harness, const CaseSpec& spec, Harness::Side side) {
  if (const auto known = harness.texts.find(side); known != harness.texts.end())
    return known->second;
  Adapter& engine = *TRY(harness.engine(side));
  const std::vector<Prompt> prompts = TRY(text_prompts(harness, spec, engine.capabilities));
  std::vector<Reply> replies;
  replies.reserve(prompts.size());
  for (const Prompt& prompt : prompts)
    replies.push_back(TRY(generated(harness, engine, {prompt, spec.steps})));
  harness.texts.emplace(side, replies);
  return replies;
}

Result<Judgement> judge_degenerate(Harness& harness, const CaseSpec& spec) {
  const std::vector<Reply> replies = TRY(texts_of(harness, spec, Harness::Side::first));
  const std::vector<Prompt> prompts =
      TRY(text_prompts(harness, spec, TRY(harness.engine())->capabilities));
  for (size_t i = 0; i < replies.size(); ++i) {
    const std::string text = harness.text_in(replies[i]);
    if (!repeated_unit(text) && (!text.empty() || replies[i].stopped)) continue;
    const Result<Followed> followed = follow_greedy(harness, prompts[i], replies[i]);
    if (!followed.ok() && followed.finding().code == Code::interrupted) return followed.status();
    const bool is_the_models_own =
        followed.ok() && followed->fault.empty() && followed->tokens != 0;
    if (followed.ok() && !followed->fault.empty())
      return degenerate(harness, prompts[i], replies[i]);
    if (!is_the_models_own && common_unit(harness, replies))
      return degenerate(harness, prompts[i], replies[i]);
  }
  return pass_if(true, fmt::format("{} texts, such as \"{}\"", replies.size(),
                                   shortened(harness.text_in(replies[0]), 40)));
}

Result<Judgement> judge_greedy(Harness& harness, const CaseSpec& spec) {
  const Capabilities capabilities = TRY(harness.engine())->capabilities;
  TRY(harness.reference());
  const std::vector<Reply> replies = TRY(texts_of(harness, spec, Harness::Side::first));
  const std::vector<Prompt> prompts = TRY(text_prompts(harness, spec, capabilities));
  size_t tokens = 0;
  for (size_t i = 0; i < (harness.is_quick() ? 1 : replies.size()); ++i) {
    const Followed followed = TRY(follow_greedy(harness, prompts[i], replies[i]));
    if (!followed.fault.empty())
      return pass_if(false, fmt::format("text {}: {}", i + 1, followed.fault));
    tokens += followed.tokens;
  }
  if (tokens == 0) return cannot_judge("the model's first tokens are not whole characters");
  return pass_if(true, fmt::format("{} tokens are each the best, or nearly tied with it", tokens));
}

Result<Judgement> judge_stop(Harness& harness, const CaseSpec& spec) {
  Adapter& engine = *TRY(harness.engine());
  if (!engine.capabilities.generates || !engine.knows_stop_tokens())
    return cannot_judge("the engine does not generate by itself");
  const Tokenizer& tokenizer = *TRY(harness.tokenizer());
  const std::string question(Catalogue::embedded().data["question"].text().value_or(""));
  std::vector<TokenId> ids = tokenizer.vocabulary().chat_template.empty()
                                 ? harness.prompt_of(question, {}).ids
                                 : TRY(harness.chat_ids(question));
  if (ids.empty() ||
      ids.size() + 2 * spec.steps > harness.context(engine.capabilities).value_or(UINT64_MAX))
    return cannot_judge("the question does not fit the model");
  const Answer answer = TRY(answer_to(harness, std::move(ids), spec.steps));

  // A chat has to write the answer itself; other engines are handed it.
  const bool chats = engine.capabilities.only_chats;
  const auto prompt =
      chats ? Prompt{.text = question} : harness.prompt_of(answer.ids, engine.capabilities);
  if (!prompt) return cannot_judge("the engine takes only text, and no text gives these tokens");
  const Reply reply = TRY(engine.complete({*prompt, chats ? 2 * spec.steps : 4}));
  std::string text = harness.text_in(reply);
  if (chats && !trimmed(text).starts_with(trimmed(answer.text)))
    return cannot_judge("the engine answers in other words");
  if (chats) text = trimmed(text).substr(trimmed(answer.text).size());
  const std::string name = tokenizer.piece(answer.stop, true);
  if ((reply.stopped || chats) && (text.empty() || text == name))
    return pass_if(true, "it stops at " + name);

  const bool wrote_it = text.starts_with(name) ||
                        (reply.ids && !reply.ids->empty() && reply.ids->front() == answer.stop);
  if (!wrote_it) {
    const Followed followed =
        TRY(follow_greedy(harness, {answer.ids}, {text, chats ? std::nullopt : reply.ids}));
    if (followed.fault.empty() && followed.tokens != 0)
      return cannot_judge("the stop token is nearly tied with another, which the engine took");
  }
  return pass_if(false, fmt::format("it goes on past the stop token {}, with \"{}\"", name,
                                    shortened(text, 40)));
}

Result<Judgement> judge_texts_alike(Harness& harness, std::span<const Prompt> prompts,
                                    std::span<const Reply> first, std::span<const Reply> second,
                                    bool same_bits) {
  std::vector<size_t> differing;
  size_t from_the_start = 0;
  for (size_t i = 0; i < prompts.size(); ++i) {
    const std::string a = harness.text_in(first[i]);
    const std::string b = harness.text_in(second[i]);
    if (a != b) differing.push_back(i);
    from_the_start += a.substr(0, 3) != b.substr(0, 3) ? 1 : 0;
  }
  if (differing.empty()) return pass_if(true, fmt::format("{} texts are the same", prompts.size()));
  const std::string both =
      fmt::format("\"{}\" against \"{}\"", shortened(harness.text_in(first[differing[0]]), 40),
                  shortened(harness.text_in(second[differing[0]]), 40));
  if (same_bits) return pass_if(false, "the engine promises the same bits, but writes " + both);
  const bool one_is_degenerate = common_unit(harness, first) || common_unit(harness, second);
  if (!harness.ours.model.ok() || prompts[0].ids.empty()) {
    // A near tie at the first token of every prompt is too unlikely to be rounding.
    if (one_is_degenerate || from_the_start == prompts.size())
      return pass_if(false, "every text differs: " + both);
    return cannot_judge("texts differ, and without a reference that may be rounding: " + both);
  }
  for (const size_t i : differing) {
    for (const Reply* reply : {&first[i], &second[i]}) {
      const Followed followed = TRY(follow_greedy(harness, prompts[i], *reply));
      if (!followed.fault.empty())
        return pass_if(false, fmt::format("{}; in the {}, {}", both,
                                          reply == &first[i] ? "first" : "second", followed.fault));
    }
  }
  if (one_is_degenerate) return pass_if(false, "one is degenerate: " + both);
  Judgement judgement = pass_if(true, "texts differ after near ties: " + both);
  judgement.findings.push_back(variation_warning());
  return judgement;
}

}  // namespace plumb
