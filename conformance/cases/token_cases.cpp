#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "conformance/cases/judges.h"
#include "conformance/engines/launched.h"

namespace plumb {
namespace {

std::string ids_near(std::span<const TokenId> ids, size_t start) {
  return "[" +
         comma_list(ids.subspan(start, std::min<size_t>(4, ids.size() - start)),
                    [](TokenId id) { return std::to_string(id); }) +
         "]";
}

Result<uint64_t> counted_tokens(Adapter& engine, const std::string& text) {
  const Reply reply = TRY(engine.complete({{.text = text}, 1, true, true}));
  if (!reply.prompt_tokens) return bad_reply("lacks the count of the prompt's tokens");
  return *reply.prompt_tokens;
}

Status check_tokens_show(const Harness& harness, const Capabilities& capabilities) {
  TRY(harness.tokenizer());
  if (capabilities.tokenizes || capabilities.counts_prompt) return {};
  return cannot_judge("the engine shows neither the ids of a text nor their number");
}

// A server's own failure counts only if it says that the prompt was to blame.
bool refuses_for_length(const Finding& finding) {
  return finding.code == Code::engine_refused &&
         (finding.evidence["http_status"].count() < 500 || says_too_long(finding));
}

// How the engine's tokens differ from the model's, or nothing.
Result<std::string> token_difference(Adapter& engine, const Prompt& prompt) {
  const std::string shown = shortened(prompt.text, 40);
  if (!engine.capabilities.tokenizes) {
    const uint64_t count = TRY(counted_tokens(engine, prompt.text));
    return count == prompt.ids.size() ? ""
                                      : fmt::format("\"{}\" becomes {} tokens, and should be {}",
                                                    shown, count, prompt.ids.size());
  }
  const std::vector<TokenId> ids = TRY(engine.tokenize(prompt.text));
  if (ids == prompt.ids) return "";
  const size_t at = std::ranges::mismatch(ids, prompt.ids).in1 - ids.begin();
  return fmt::format("\"{}\" has {} at index {}, and should have {}", shown, ids_near(ids, at), at,
                     ids_near(prompt.ids, at));
}

}  // namespace

Result<Judgement> judge_load(Harness& harness, const CaseSpec& /*spec*/) {
  const Adapter& engine = *TRY(harness.engine());
  // Loading computes nothing, so this case alone must not make a run pass.
  Judgement judgement = pass_if(
      true, harness.options.setup.is_launched() ? "it loads"
            : engine.doubts.empty() ? "the engine's model is like this one in all that it tells"
                                    : "the engine answers");
  judgement.is_preliminary = true;
  return judgement;
}

Result<Judgement> judge_token_ids(Harness& harness, const CaseSpec& /*spec*/) {
  Adapter& engine = *TRY(harness.engine());
  TRY(check_tokens_show(harness, engine.capabilities));
  size_t judged = 0;
  for (const std::string& text : Catalogue::embedded().texts("token_texts")) {
    const Prompt prompt = harness.prompt_of(text, engine.capabilities);
    if (prompt.ids.empty() ||
        prompt.ids.size() >= harness.context(engine.capabilities).value_or(UINT64_MAX))
      continue;
    const std::string difference = TRY(token_difference(engine, prompt));
    if (!difference.empty()) return pass_if(false, difference);
    ++judged;
  }
  if (judged == 0) return cannot_judge("we cannot tell which tokens the texts should become");
  return pass_if(true, fmt::format("{} texts have the right {}", judged,
                                   engine.capabilities.tokenizes ? "ids" : "number of tokens"));
}

Result<bool> blame_tokenizer(Harness& harness, const Probe& probe, Judgement& judgement) {
  Adapter& engine = *TRY(harness.engine());
  const Capabilities& capabilities = engine.capabilities;
  if (capabilities.takes_ids || capabilities.scored_ids ||
      !check_tokens_show(harness, capabilities).ok())
    return false;
  if (!harness.token_difference) {
    TRY(engine.complete({{.text = "0"}, 1}));  // Some engines do not count what is in their cache.
    harness.token_difference = TRY(token_difference(engine, probe.prompts.back()));
  }
  if (harness.token_difference->empty()) return false;
  judgement.detail += "; cause: the engine's tokenizer, with which " + *harness.token_difference;
  judgement.facts.emplace_back("cause", "other-tokens");
  return true;
}

// Through generation too, where engines add a BOS of their own.
Result<Judgement> judge_bos(Harness& harness, const CaseSpec& /*spec*/) {
  Adapter& engine = *TRY(harness.engine());
  TRY(check_tokens_show(harness, engine.capabilities));
  const Prompt prompt = harness.prompt_of("a", engine.capabilities);
  if (prompt.ids.empty()) return cannot_judge("we cannot tell which tokens a prompt should become");
  const bool has_bos = harness.ours.tokenizer->vocabulary().bos == prompt.ids.front();
  const uint64_t count = engine.capabilities.counts_prompt
                             ? TRY(counted_tokens(engine, prompt.text))
                             : TRY(engine.tokenize(prompt.text)).size();
  if (count == prompt.ids.size())
    return pass_if(true, has_bos ? "one BOS, as the model asks" : "no BOS, as the model asks");
  const char* guess = "";
  if (count == prompt.ids.size() + 1)
    guess =
        has_bos ? ": a doubled BOS, it seems" : ": a BOS that the model has no use for, it seems";
  if (count + 1 == prompt.ids.size() && has_bos) guess = ": a missing BOS, it seems";
  return pass_if(
      false, fmt::format("a prompt of {} tokens becomes {}{}", prompt.ids.size(), count, guess));
}

Result<Judgement> judge_truncation(Harness& harness, const CaseSpec& spec) {
  // An engine that truncates still has to prefill its whole context, which is slow.
  constexpr uint64_t longest_unstated = 4096;
  constexpr uint64_t longest = 1 << 20;
  Adapter& engine = *TRY(harness.engine());
  if (!engine.capabilities.generates) return cannot_judge("the engine only scores texts");
  uint64_t context = harness.context(engine.capabilities).value_or(UINT64_MAX);
  // --ctx may be less than the engine has.
  if (!(engine.capabilities.context > 0)) context = std::max(context, harness.served.facts.context);
  if (context > (engine.capabilities.context > 0 ? longest : longest_unstated))
    return cannot_judge("the engine does not say how long its context is");

  CaseSpec too_long = spec;
  const bool by_words = engine.capabilities.only_chats || !harness.ours.tokenizer;
  too_long.tokens = (context + 32) * (by_words ? 2 : 1);
  too_long.positions = engine.capabilities.takes_ids ? 1 : 4;
  const Probe probe = TRY(harness.probe(too_long, engine.capabilities));
  const uint64_t sent = probe.positions.back() + 1;
  const Result<Reply> reply = engine.complete({probe.prompts.back(), 1, true});
  if (!reply.ok() && refuses_for_length(reply.finding())) {
    return pass_if(
        true, fmt::format("{} tokens for a context of {} are refused: {}", sent, context,
                          shortened(reply.finding().evidence["reason"].text().value_or(""), 100)));
  }
  TRY(reply.status());
  if (reply->truncated) return pass_if(true, "the engine says that it has cut the prompt");
  if (reply->prompt_tokens >= sent)
    return pass_if(true, fmt::format("the engine says that it has read all {} tokens", sent));
  return pass_if(
      false,
      fmt::format(
          "silent truncation: {} tokens for a context of {} get an answer{}, and no word of it",
          sent, context,
          reply->prompt_tokens ? fmt::format(" from {} of them", *reply->prompt_tokens) : ""));
}

}  // namespace plumb
