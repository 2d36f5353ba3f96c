#include "tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "base/strings.h"
#include "tokenizer/pattern_syntax.h"

namespace plumb {
namespace {

constexpr size_t pattern_bytes_limit = 1 << 14;
constexpr uint32_t heap_limit_kib = 128 << 10;
// Published patterns need under a tenth of this.
constexpr uint64_t work_per_byte = 512;
constexpr uint64_t work_per_text = 1 << 20;

template <auto Free>
struct Freeing {
  void operator()(auto* object) const { Free(object); }
};
template <class T, auto Free>
using Owned = std::unique_ptr<T, Freeing<Free>>;

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string error_text(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// PCRE2's match limit starts afresh at each match and misses scans, so it lets quadratic patterns
// through. This counts every item tried and every byte moved over, and is the same on each host.
struct Work {
  uint64_t left = 0;
  size_t position = 0;

  static int spend(pcre2_callout_block* block, void* self) {
    Work& work = *static_cast<Work*>(self);
    const size_t now = block->current_position;
    const uint64_t cost = 1 + std::max(now, work.position) - std::min(now, work.position);
    if (cost > work.left) return PCRE2_ERROR_MATCHLIMIT;
    work = {work.left - cost, now};
    return 0;
  }
};

}  // namespace

struct Pattern::Compiled {
  Owned<pcre2_code, pcre2_code_free> code;
  std::string source;
};

struct Pattern::Search::State {
  Owned<pcre2_match_data, pcre2_match_data_free> match{pcre2_match_data_create(1, nullptr)};
  Owned<pcre2_match_context, pcre2_match_context_free> context{pcre2_match_context_create(nullptr)};
  Work work;
};

Pattern::Search::Search(size_t text_bytes) : state_(std::make_unique<State>()) {
  state_->work.left = work_per_text + work_per_byte * text_bytes;
  if (!state_->context) return;
  // The default limit would refuse a long run of spaces.
  pcre2_set_match_limit(state_->context.get(), UINT32_MAX);
  pcre2_set_heap_limit(state_->context.get(), heap_limit_kib);
  pcre2_set_callout(state_->context.get(), Work::spend, &state_->work);
}

Pattern::Search::~Search() = default;

Result<Pattern> Pattern::compile(std::string_view source, bool known_linear) {
  if (source.size() > pattern_bytes_limit) {
    return failure(Code::limit_exceeded, "a pre-tokenizer pattern is too long",
                   {{"pattern_bytes", source.size()}, {"limit", pattern_bytes_limit}});
  }
  if (const auto offset = first_unportable_construct(source)) {
    return failure(Code::unsupported_feature,
                   "a pre-tokenizer pattern uses syntax that Plumbline does not support",
                   {{"pattern", shortened(source, 200)},
                    {"offset", *offset},
                    {"found", shortened(source.substr(*offset), 16)}});
  }

  // In Oniguruma ^ and $ always match at line ends, and only a line feed ends a line.
  constexpr std::string_view line_feed_only = "(*LF)";
  const std::string whole = std::string(line_feed_only).append(source);
  uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE;
  if (!known_linear) options |= PCRE2_AUTO_CALLOUT | PCRE2_NO_START_OPTIMIZE;
  int error = 0;
  size_t offset = 0;
  auto compiled = std::make_shared<Compiled>();
  compiled->source = shortened(source, 200);
  compiled->code.reset(
      pcre2_compile(units(whole), whole.size(), options, &error, &offset, nullptr));
  if (!compiled->code) {
    return failure(Code::bad_tokenizer, "a pre-tokenizer pattern is not a regular expression",
                   {{"pattern", compiled->source},
                    {"offset", offset - std::min(offset, line_feed_only.size())},
                    {"reason", error_text(error)}});
  }
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);  // Failing that, it is interpreted.

  Pattern pattern;
  pattern.compiled_ = std::move(compiled);
  return pattern;
}

Result<std::optional<Range>> Pattern::find(std::string_view text, size_t from,
                                           Search& search) const {
  Search::State& state = *search.state_;
  const auto match = [&](uint32_t options) {
    state.work.position = from;
    return pcre2_match(compiled_->code.get(), units(text), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, state.match.get(), state.context.get());
  };
  int outcome = state.match && state.context ? match(0) : PCRE2_ERROR_NOMEMORY;
  if (outcome == PCRE2_ERROR_JIT_STACKLIMIT) outcome = match(PCRE2_NO_JIT);
  if (outcome == PCRE2_ERROR_NOMATCH) return std::optional<Range>();
  if (outcome < 0) {
    return failure(
        Code::limit_exceeded, "a pre-tokenizer pattern needs too much work or memory for this text",
        {{"pattern", compiled_->source},
         {"piece_bytes", text.size()},
         {"reason", error_text(outcome)}},
        "shorten the text, or use the tokenizer files that were published with the model");
  }
  const size_t* ends = pcre2_get_ovector_pointer(state.match.get());
  return std::optional(Range{ends[0], ends[1]});
}

}  // namespace plumb
