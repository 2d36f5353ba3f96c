#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace plumb {

// One step of a pre-tokenizer. It works on each of the pieces that the step before it left.
struct SplitStep {
  enum class Kind : uint8_t {
    pattern,       // Cuts at the matches of `pattern`.
    digits,        // Cuts at each numeric character.
    punctuation,   // Cuts at each punctuation character.
    prefix_space,  // Puts a space before a piece that starts with none.
    spell_bytes,   // Later steps see the byte alphabet rather than the text.
  };
  // What becomes of a match.
  enum class Keep : uint8_t { isolated, removed, contiguous, with_previous, with_next };

  Kind kind = Kind::pattern;
  std::string pattern;  // In Oniguruma's syntax.
  Keep keep = Keep::isolated;
  bool invert = false;  // What lies between the matches counts as the match.

  bool operator==(const SplitStep& other) const = default;
};

// Which of the parts of a text, between its added tokens, get a space put before them.
enum class SpacePrefix : uint8_t { never, first_part, every_part };

// What happens to text before it is merged.
struct TextRules {
  std::vector<SplitStep> steps;
  bool ignore_merges = false;  // `ignore_merges`: a piece that is itself a token skips merging.
  bool nfc = false;
  SpacePrefix prefix = SpacePrefix::never;             // A step of normalization.
  SpacePrefix prefix_if_missing = SpacePrefix::never;  // After it, where no space is there yet.

  bool operator==(const TextRules& other) const = default;
};

// The rules that a value of `tokenizer.ggml.pre` stands for.
struct NamedRules {
  std::vector<std::string_view> names;  // The first is the one that we write.
  TextRules rules;
  bool add_bos = false;  // Where the file does not say.
};

constexpr std::string_view default_rules_name = "default";
constexpr std::string_view kimi_rules_name = "kimi-k2";

std::span<const NamedRules> named_rules();
Result<const NamedRules*> find_rules(std::string_view name);

// The entry of named_rules() most like `rules`, among those that split text the same way, apart
// from a prefix space. Null if there is none.
const NamedRules* nearest_rules(const TextRules& rules);

// For a pattern of the table, one that finds the same matches in linear time. Else nothing.
std::optional<std::string> linear_pattern(const std::string& pattern);

// Whether this is a pattern of the table that leaves nothing between its matches.
bool matches_all_text(const std::string& pattern);

// The pattern that is built into the ByteLevel pre-tokenizer.
std::string gpt2_pattern();

}  // namespace plumb
