#include "generate/constraints/compiled_grammar.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/exceptions.h"
#include "chat/replies/control_marks.h"
#include "generate/constraints/xgrammar_matcher.h"
#include "platform/process.h"

namespace plumb {
namespace {

// All replies wait while one finds its mask, so that is bounded. docs/schemas.md states these.
constexpr size_t most_parser_states = 4096;
constexpr size_t most_undecided_tokens = 4'000'000;
constexpr double most_mask_seconds = 5;
constexpr double usual_mask_seconds = 0.025;  // Any more is a debt, up to the above.

// Other states wait for more bytes: 1 to 3 for so many, and 4 to 7 after E0, ED, F0 and F4.
constexpr uint8_t between_characters = 0;
constexpr uint8_t malformed = 8;

uint8_t utf8_state_after_byte(uint8_t state, uint8_t byte) {
  struct Continuation {
    uint8_t first, last, next;
  };
  constexpr Continuation continuations[] = {{0x00, 0x7F, 0}, {0x80, 0xBF, 0}, {0x80, 0xBF, 1},
                                            {0x80, 0xBF, 2}, {0xA0, 0xBF, 1}, {0x80, 0x9F, 1},
                                            {0x90, 0xBF, 2}, {0x80, 0x8F, 2}};
  const auto [first, last, next] = continuations[state];
  if (byte >= first && byte <= last) return next;
  if (state != between_characters || byte < 0xC2 || byte > 0xF4) return malformed;
  switch (byte) {
    case 0xE0: return 4;
    case 0xED: return 5;
    case 0xF0: return 6;
    case 0xF4: return 7;
    default: return byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
  }
}

uint8_t utf8_state_after(uint8_t state, std::string_view piece) {
  if (state == between_characters && piece.size() > 1 && piece[0] == control_mark)
    piece.remove_prefix(1);
  for (size_t i = 0; i < piece.size() && state != malformed; ++i)
    state = utf8_state_after_byte(state, static_cast<uint8_t>(piece[i]));
  return state;
}

// The matcher deals with stop tokens itself, since a model may have none.
xgrammar::TokenizerInfo info_without_stops(std::vector<std::string>& pieces,
                                           std::vector<TokenId>& stops) {
  std::erase_if(stops, [&](TokenId id) { return id >= pieces.size(); });
  for (const TokenId id : stops) pieces[id].clear();
  return {pieces, xgrammar::VocabType::RAW, std::nullopt, std::vector<int32_t>()};
}

class XGrammarMatcher final : public GrammarMatcher {
 public:
  XGrammarMatcher(std::shared_ptr<const GrammarVocabulary> vocabulary,
                  const xgrammar::CompiledGrammar& grammar)
      : vocabulary_(std::move(vocabulary)), grammar_(grammar), matcher_(grammar) {}

  Status follow(std::span<const TokenId> reply) override {
    return outcome_of([&]() -> Status {
      const size_t kept = std::ranges::mismatch(reply, reply_).in1 - reply.begin();
      while (reply_.size() > kept) take_back();
      for (const TokenId id : reply.subspan(kept)) {
        if (!accept(id)) return failure(Code::internal_error, "a reply has left its grammar");
        if (xgrammar::CountStates(matcher_) > most_parser_states) return too_ambiguous();
      }
      return {};
    });
  }

  Result<bool> allows(TokenId id) override {
    bool is_allowed = false;
    TRY(outcome_of([&] {
      is_allowed = accept(id);
      if (is_allowed) take_back();
      return Status();
    }));
    return is_allowed;
  }

  Result<std::span<const uint32_t>> mask() override {
    TRY(outcome_of([&] { return fill_mask(); }));
    return std::span<const uint32_t>(mask_);
  }

  Result<bool> has_ended() override {
    if (!vocabulary_->stop_tokens.empty() || !may_stop()) return has_stopped();
    return std::ranges::count(TRY(mask()), 0U) == std::ssize(mask_);
  }

 private:
  static Finding too_ambiguous() {
    return failure(Code::limit_exceeded, "the format can be read in too many ways at once", {},
                   "give the schema fewer alternatives that start alike");
  }

  bool is_stop(TokenId id) const { return std::ranges::count(vocabulary_->stop_tokens, id) != 0; }
  bool has_stopped() const { return !reply_.empty() && is_stop(reply_.back()); }
  bool may_stop() const { return utf8_.back() == between_characters && matcher_.IsCompleted(); }

  bool accept(TokenId id) {
    const std::vector<std::string>& pieces = vocabulary_->info.GetDecodedVocab();
    if (has_stopped() || id >= pieces.size()) return false;
    const uint8_t state = utf8_state_after(utf8_.back(), pieces[id]);
    const bool is_accepted = is_stop(id) ? may_stop()
                                         : !pieces[id].empty() && state != malformed &&
                                               matcher_.AcceptToken(static_cast<int32_t>(id));
    if (!is_accepted) return false;
    reply_.push_back(id);
    utf8_.push_back(state);
    return true;
  }

  void take_back() {
    if (!has_stopped()) matcher_.Rollback(1);
    reply_.pop_back();
    utf8_.pop_back();
  }

  Status fill_mask() {
    const std::vector<uint32_t>& well_formed = vocabulary_->well_formed[utf8_.back()];
    mask_.assign(well_formed.size(), 0);
    if (has_stopped()) return {};
    const double began = monotonic_seconds();
    const auto undecided = xgrammar::PrepareMasks(matcher_, grammar_, most_mask_seconds - debt_);
    if (!undecided || *undecided > most_undecided_tokens) return too_ambiguous();
    int64_t words = std::ssize(mask_);
    DLTensor tensor{mask_.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words, nullptr, 0};
    matcher_.FillNextTokenBitmask(&tensor);
    debt_ = std::max(0.0, debt_ + (monotonic_seconds() - began) - usual_mask_seconds);
    for (size_t i = 0; i < mask_.size(); ++i) mask_[i] &= well_formed[i];
    for (const TokenId id : vocabulary_->stop_tokens)
      mask_[id / 32] |= may_stop() ? 1U << id % 32 : 0;
    return {};
  }

  std::shared_ptr<const GrammarVocabulary> vocabulary_;
  xgrammar::CompiledGrammar grammar_;
  xgrammar::GrammarMatcher matcher_;
  std::vector<TokenId> reply_;
  std::vector<uint8_t> utf8_ = {between_characters};  // Before each token, and after the last.
  std::vector<uint32_t> mask_;
  double debt_ = 0;
};

}  // namespace

GrammarVocabulary::GrammarVocabulary(std::vector<std::string> pieces, std::vector<TokenId> stops)
    : stop_tokens(std::move(stops)), info(info_without_stops(pieces, stop_tokens)) {
  for (std::vector<uint32_t>& mask : well_formed) mask.resize((pieces.size() + 31) / 32);
  for (TokenId id = 0; id < pieces.size(); ++id) {
    const std::string& piece = pieces[id];
    if (piece.starts_with(control_mark)) control_tokens.emplace(piece.substr(1), id);
    for (uint8_t state = 0; state < malformed && !piece.empty(); ++state) {
      if (utf8_state_after(state, piece) != malformed) well_formed[state][id / 32] |= 1U << id % 32;
    }
  }
}

// Masks are made when a reply first needs them, since most never are. XGrammar's own caches are
// off, because all clients would share them.
CompiledGrammar::CompiledGrammar(std::shared_ptr<const GrammarVocabulary> vocabulary,
                                 const std::string& tag)
    : vocabulary_(std::move(vocabulary)),
      compiled_(xgrammar::GrammarCompiler(vocabulary_->info, /*max_threads=*/1,
                                          /*cache_enabled=*/false, /*max_memory_bytes=*/-1,
                                          /*enable_dynamic_compilation=*/true)
                    .CompileStructuralTag(tag)) {}

std::unique_ptr<GrammarMatcher> CompiledGrammar::start() const {
  return std::make_unique<XGrammarMatcher>(vocabulary_, compiled_);
}

}  // namespace plumb
