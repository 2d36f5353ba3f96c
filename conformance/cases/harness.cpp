#include "conformance/cases/harness.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/utf8.h"
#include "conformance/cases/long_prompt.h"
#include "load/check.h"
#include "load/open_model.h"

namespace plumb {
namespace {

constexpr std::string_view replacement_character = "\xEF\xBF\xBD";
constexpr uint64_t parameters_of_a_big_model = 500'000'000;

Result<Observation> observe_scores(Adapter& adapter, const Probe& probe) {
  const std::vector<double> scores = TRY(adapter.score(probe.prompts.front().text));
  if (scores.size() + 1 != probe.ids.size()) {
    return bad_reply(fmt::format("scores {} tokens, where its tokenizer should make {}",
                                 scores.size() + 1, probe.ids.size()));
  }
  Observation observation;
  for (const uint64_t position : probe.positions) {
    const double score = scores[position];
    observation.push_back({position,
                           {{probe.ids[position + 1], std::log(std::max(score, 1e-30))}},
                           std::nullopt,
                           std::isfinite(score),
                           adapter.capabilities.probability_step});
  }
  return observation;
}

}  // namespace

Finding cannot_judge(std::string reason) {
  return note(Code::unsupported_feature, std::move(reason));
}

Result<ReferenceSide> ReferenceSide::of(const ModelFiles& files, Findings& warnings) {
  Findings found;
  ReferenceSide side{checked_model(files, found)};
  constexpr Code beyond_us[] = {Code::unknown_architecture, Code::unsupported_tensor_type,
                                Code::unsupported_feature, Code::unknown_setting};
  if (side.model.ok()) {
    TRY(side.model->check_weights(found));
    warnings.insert(warnings.end(), found.begin(), found.end());
  } else if (std::ranges::count(beyond_us, side.model.finding().code) == 0) {
    return side.model.status();
  }
  if (auto tokenizer = open_tokenizer(files, found); tokenizer.ok())
    side.tokenizer = tokenizer.take();
  side.state = kept_state_of(files, side.model.ok() ? &*side.model : nullptr);
  return side;
}

Harness::Harness(ReferenceSide reference_side, Served its_served, HarnessOptions its_options)
    : ours(std::move(reference_side)),
      served(std::move(its_served)),
      options(std::move(its_options)) {}

Result<Adapter*> Harness::engine(Side side) {
  last_used_ = side;
  const bool is_first = side == Side::first;
  Session& session = sessions_[is_first ? 0 : 1];
  if (session.failure) return cannot_judge(*session.failure);
  if (session.adapter) return session.adapter.get();
  const Setup& setup = is_first ? options.setup : options.against.value();
  if (setup.is_launched()) sessions_[is_first ? 1 : 0].adapter.reset();
  session.failure = "the engine has not loaded the model";
  auto opened = setup.open(served);
  if (!opened.ok() && !is_first) {
    Finding finding = opened.finding();
    finding.message = "with --against, " + finding.message;
    return finding;
  }
  session.adapter = TRY(std::move(opened));
  session.failure.reset();
  if (is_first) {
    first_abilities_ = session.adapter->capabilities;
    options.met(*session.adapter);
  }
  return session.adapter.get();
}

void Harness::after(const Finding& failure) {
  if (failure.code != Code::engine_died && failure.code != Code::engine_hung) return;
  Session& session = sessions_[last_used_ == Side::first ? 0 : 1];
  session = {nullptr,
             failure.code == Code::engine_died ? "the engine has died" : "the engine hangs"};
}

Arithmetic Harness::arithmetic() const {
  return arithmetic_for(served.facts.types,
                        options.floats ? options.floats : first_abilities_.floats);
}

bool Harness::is_quick() const {
  return !options.full && served.facts.parameters > parameters_of_a_big_model;
}

std::optional<uint64_t> Harness::context(const Capabilities& capabilities) const {
  if (capabilities.context > 0) return capabilities.context;
  if (options.placement.context) return options.placement.context;
  return served.facts.context != 0 ? std::optional(served.facts.context) : std::nullopt;
}

Result<const Tokenizer*> Harness::tokenizer() const {
  if (ours.tokenizer) return ours.tokenizer.get();
  return cannot_judge("the model has no tokenizer that we can run");
}

Result<Reference*> Harness::reference() {
  if (reference_) return reference_.get();
  if (!ours.model.ok())
    return cannot_judge("there is no reference: " + ours.model.finding().message);
  Model model = *ours.model;
  // Which of phi3's factors apply depends on the engine's context, not on ours.
  Rope& rope = model.config.rope;
  if (!rope.long_divisors.empty() && context(first_abilities_) > rope.original_context)
    rope.divisors = rope.long_divisors;
  rope.long_divisors.clear();
  PlacementRequest placement = options.placement;
  placement.context.reset();  // That is the engine's. The reference takes what each prompt needs.
  reference_ = std::make_unique<Reference>(std::move(model), std::move(placement), arithmetic(),
                                           options.progress);
  if (ours.model->parameters() <= parameters_of_a_big_model) return reference_.get();

  uint64_t tokens = 0;
  for (const CaseSpec& spec : Catalogue::embedded().cases("cases", is_quick()))
    tokens +=
        is_long_case(spec) || spec.kind.starts_with("state-") ? 0 : spec.tokens + 8 * spec.steps;
  if (const Result<double> each = reference_->seconds_per_token(); each.ok()) {
    options.log(fmt::format(
        "the reference needs about {:.0f} s, and next time takes its results from the cache{}\n",
        *each * static_cast<double>(tokens),
        is_quick() ? "; this is the quick run, and --full the longer one"
                   : "; the long cases come on top"));
  }
  return reference_.get();
}

Result<Reply> Harness::ask(Adapter& adapter, const Request& request) const {
  if (request.fresh && !adapter.capabilities.controls_cache) {
    TRY(adapter.complete({prompt_of("0", adapter.capabilities), 1, request.wants_top_logprobs}));
  }
  return adapter.complete(request);
}

// Without a tokenizer, each text gets an id of its own.
std::optional<TokenId> Harness::id_of(const std::string& bytes) {
  // Servers replace or drop partial UTF-8 characters, so such a text identifies no token.
  if (bytes.empty() || bytes.find(replacement_character) != std::string::npos) return std::nullopt;
  if (!ours.tokenizer)
    return ids_by_bytes_.try_emplace(bytes, static_cast<TokenId>(ids_by_bytes_.size()))
        .first->second;
  if (ids_by_bytes_.empty()) {
    for (TokenId id = 0; id < ours.tokenizer->vocabulary().tokens.size(); ++id) {
      const auto [entry, is_new] = ids_by_bytes_.try_emplace(ours.tokenizer->piece(id, true), id);
      if (!is_new) entry->second.reset();
    }
  }
  const auto found = ids_by_bytes_.find(bytes);
  return found == ids_by_bytes_.end() ? std::nullopt : found->second;
}

std::optional<Seen> Harness::seen_in(const Reply& reply, uint64_t position) {
  constexpr double as_good_as_never =
      -80;  // Below it f32 probabilities end, and servers make values up.
  Seen seen{position};
  double best = -INFINITY;
  for (const NamedToken& token : reply.best) {
    const std::optional<TokenId> id = token.id ? token.id : id_of(token.bytes);
    seen.finite &= token.log_probability < 1;
    if (token.log_probability > best)
      std::tie(best, seen.best) = std::pair(token.log_probability, id);
    if (id && token.log_probability > as_good_as_never)
      seen.tokens.push_back({*id, token.log_probability});
  }
  if (!seen.finite) return Seen{.position = position, .finite = false};
  // If two entries map to one id, at most one of them is right.
  std::ranges::sort(seen.tokens, {}, &Seen::Token::id);
  std::vector<Seen::Token> all = std::exchange(seen.tokens, {});
  for (size_t i = 0; i < all.size(); ++i) {
    const bool repeated =
        (i > 0 && all[i - 1].id == all[i].id) || (i + 1 < all.size() && all[i + 1].id == all[i].id);
    if (!repeated) seen.tokens.push_back(all[i]);
    if (repeated && seen.best == all[i].id) seen.best.reset();
  }
  return seen.tokens.empty() ? std::nullopt : std::optional(std::move(seen));
}

Result<Observation> Harness::observe(Adapter& adapter, const Probe& probe, bool fresh) {
  if (adapter.capabilities.scored_ids) return observe_scores(adapter, probe);
  if (!adapter.capabilities.has_top_logprobs)
    return cannot_judge("the engine gives no log-probabilities");
  Observation observation;
  size_t unexplained = 0;
  for (size_t i = 0; i < probe.prompts.size(); ++i) {
    const Reply reply =
        TRY(ask(adapter, {probe.prompts[i], 1, true, fresh || (i == 0 && !probe.goes_on)}));
    auto seen = seen_in(reply, probe.positions[i]);
    if (seen) observation.push_back(std::move(*seen));
    // Some engines give no log-probabilities with a stop token, or with a partial character.
    const std::string text = reply.text.value_or("");
    unexplained += seen || text.empty() || text.ends_with(replacement_character) ? 0 : 1;
  }
  if (3 * observation.size() < probe.prompts.size()) {
    const std::string lack =
        fmt::format("has log-probabilities of the model's tokens for only {} of {} prompts",
                    observation.size(), probe.prompts.size());
    return 2 * unexplained > probe.prompts.size()
               ? bad_reply(lack)
               : cannot_judge("the engine " + lack + "; try another --seed");
  }
  return observation;
}

Result<Observation> Harness::observe_by_id(Adapter& adapter, const Probe& probe) {
  Observation seen = TRY(observe(adapter, probe, false));
  if (ours.tokenizer || ids_by_bytes_.empty()) return seen;
  return cannot_judge("the engine names tokens by their text, and we cannot run the tokenizer");
}

Result<Noise> Harness::noise(const Probe& probe, const Observation& like) {
  if (!ours.model.ok() || probe.ids.empty()) return Noise::nominal(arithmetic(), like.size());
  Reference& ours_run = *TRY(reference());
  const std::vector<uint64_t> positions = positions_of(like);
  const Result<LogProbabilities> exact = ours_run.exact(probe.ids, positions);
  if (!exact.ok() && exact.finding().code == Code::insufficient_memory)
    return Noise::nominal(arithmetic(), like.size());
  TRY(exact.status());
  const LogProbabilities rounded = TRY(ours_run.rounded(probe.ids, positions));
  return Noise::measured(distances(narrowed(rounded, like), narrowed(*exact, like)), arithmetic(),
                         ours.model->config);
}

std::string Harness::text_in(const Reply& reply) const {
  if (reply.text || !reply.ids) return reply.text.value_or("");
  std::string text;
  for (const TokenId id : *reply.ids)
    text += ours.tokenizer ? ours.tokenizer->piece(id, true) : fmt::format("<{}>", id);
  return text;
}

}  // namespace plumb
