#include "tokenizer/text_rules.h"

#include <algorithm>

#include "base/strings.h"

namespace plumb {
namespace {

// Patterns are spelled exactly as in the published tokenizer.json files, since that is how a file
// is matched to its GGUF name. They run without a work limit, so each has to take linear time.

SplitStep cut(std::string pattern) { return {.pattern = std::move(pattern)}; }

constexpr const char* contractions = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr const char* whitespace_endings = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* trailing_whitespace = R"(\s+$)";
constexpr const char* up_to_three_digits = R"(\p{N}{1,3})";
constexpr const char* deepseek_ideographs = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";

// The letters of the scripts that have an upper case, as DeepSeek lists them.
constexpr const char* deepseek_cased_letters =
    "A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF"
    "\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1"
    "\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD"
    "\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D"
    "\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D\u1F80-\u1FB4"
    "\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC"
    "\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128"
    "\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B"
    "\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F\uA771-\uA787"
    "\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A"
    "\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943";

std::string llama3_pattern(const std::string& number) {
  return contractions + (R"(|[^\r\n\p{L}\p{N}]?\p{L}+|)" + number) +
         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)" + whitespace_endings;
}

std::string qwen35_pattern() {
  return std::string(contractions) +
         R"(|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" +
         whitespace_endings;
}

// Words also end where lower case turns to upper.
std::string cased_words(const std::string& upper, const std::string& lower,
                        const std::string& suffix) {
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  return lead + upper + "*" + lower + "+" + suffix + "|" + lead + upper + "+" + lower + "*" +
         suffix;
}

std::string cased_pattern(const std::string& suffix, const std::string& number) {
  return cased_words(R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", suffix) +
         "|" + number + R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)" + whitespace_endings;
}

std::string gpt4o_pattern() {
  return cased_pattern(std::string(contractions) + "?", up_to_three_digits);
}

// Digits go in threes from the right.
std::string tekken_num3_pattern() {
  return cased_pattern("", R"(\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2})");
}

// As published, it looks to the end of a number from each group. Only the first group needs to.
std::string linear_tekken_num3_pattern() {
  return cased_pattern("", R"((?<=\p{N})\p{N}{3}|\p{N}{1,3}(?=(?:\p{N}{3})*+(?!\p{N})))");
}

std::string kimi_pattern(const std::string& han, const std::string& upper,
                         const std::string& lower) {
  return "[" + han + "]+|" + cased_words(upper, lower, std::string(contractions) + "?") + "|" +
         up_to_three_digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)" + whitespace_endings;
}

std::string kimi_pattern() {
  return kimi_pattern(R"(\p{Han})", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]])",
                      R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]])");
}

// PCRE2 cannot intersect classes, and its \p{Han} has punctuation that Han shares with other
// scripts. These are the ranges of Unicode 14; newer characters have stand-ins among them.
std::string portable_kimi_pattern() {
  const std::string han =
      "\u2E80-\u2E99\u2E9B-\u2EF3\u2F00-\u2FD5\u3005\u3007\u3021-\u3029\u3038-\u303B\u3400-\u4DBF"
      "\u4E00-\u9FFF\uF900-\uFA6D\uFA70-\uFAD9\U00016FE2\U00016FE3\U00016FF0\U00016FF1"
      "\U00020000-\U0002A6DF\U0002A700-\U0002B738\U0002B740-\U0002B81D\U0002B820-\U0002CEA1"
      "\U0002CEB0-\U0002EBE0\U0002F800-\U0002FA1D\U00030000-\U0003134A";
  const std::string no_letter = R"([^\p{N}\p{P}\p{S}\p{Z}\p{C})" + han;
  return kimi_pattern(han, no_letter + R"(\p{Ll}])", no_letter + R"(\p{Lu}\p{Lt}])");
}

SplitStep each_digit() { return {.kind = SplitStep::Kind::digits}; }

std::vector<SplitStep> deepseek_llm_steps() {
  return {cut(R"([\r\n])"),
          cut(std::string(R"(\s?[)") + deepseek_cased_letters + "]+"),
          cut("\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+"),
          cut(trailing_whitespace),
          cut(deepseek_ideographs),
          each_digit()};
}

std::vector<SplitStep> deepseek_coder_steps() {
  return {cut(R"([\r\n])"), cut(R"(\s?\p{L}+)"), cut(R"(\s?\p{P}+)"), cut(deepseek_ideographs),
          each_digit()};
}

std::vector<SplitStep> deepseek_v3_steps() {
  const std::string words = R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
                            R"(|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*)";
  return {cut(up_to_three_digits), cut("[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+"),
          cut(words + whitespace_endings)};
}

std::vector<SplitStep> falcon_steps() {
  using Step = SplitStep;
  return {{.kind = Step::Kind::punctuation, .keep = Step::Keep::contiguous},
          cut(gpt2_pattern()),
          {.kind = Step::Kind::spell_bytes},
          {.kind = Step::Kind::digits, .keep = Step::Keep::contiguous},
          cut("[0-9][0-9][0-9]")};
}

}  // namespace

std::string gpt2_pattern() {
  return R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
}

std::span<const NamedRules> named_rules() {
  static const std::vector<NamedRules> table = {
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "lfm2",
                 "jina-v5-nano"},
       .rules = {.steps = {cut(llama3_pattern(up_to_three_digits))}, .ignore_merges = true},
       .add_bos = true},
      {.names = {"glm4", "glm5"},
       .rules = {.steps = {cut(llama3_pattern(up_to_three_digits))}, .ignore_merges = true}},
      {.names = {"dbrx", "smaug-bpe", "chatglm-bpe"},
       .rules = {.steps = {cut(llama3_pattern(up_to_three_digits))}}},
      {.names = {"qwen2", "deepseek-r1-qwen"},
       .rules = {.steps = {cut(llama3_pattern(R"(\p{N})"))}, .nfc = true}},
      {.names = {"stablelm2", "megrez", "hunyuan", "solar-open", "grok-2", "kormo", "f2llmv2"},
       .rules = {.steps = {cut(llama3_pattern(R"(\p{N})"))}}},
      {.names = {"qwen35"}, .rules = {.steps = {cut(qwen35_pattern())}, .nfc = true}},
      {.names = {"gpt-2", "phi-2", "jais", "gigachat", "mellum", "exaone4", "trillion",
                 "granite-docling", "a.x-4.0", "roberta-bpe", "modern-bert", "jina-es", "jina-de",
                 "jina-v1-en", "jina-v2-es", "jina-v2-de", "jina-v2-code"},
       .rules = {.steps = {cut(gpt2_pattern())}}},
      {.names = {"mpt", "olmo"}, .rules = {.steps = {cut(gpt2_pattern())}, .nfc = true}},
      {.names = {"smollm", "starcoder", "refact", "codeshell", "exaone", "minerva-7b", "mellum2"},
       .rules = {.steps = {each_digit(), cut(gpt2_pattern())}}},
      {.names = {"command-r"},
       .rules = {.steps = {each_digit(), cut(gpt2_pattern())}, .nfc = true}},
      {.names = {"tekken", "pixtral"},
       .rules = {.steps = {cut(cased_pattern("", R"(\p{N})"))}, .ignore_merges = true},
       .add_bos = true},
      {.names = {"tekken-num3"},
       .rules = {.steps = {cut(tekken_num3_pattern())}, .ignore_merges = true},
       .add_bos = true},
      {.names = {"gpt-4o", "llama4"},
       .rules = {.steps = {cut(gpt4o_pattern())}, .ignore_merges = true}},
      {.names = {"kanana2", "minimax-m2"}, .rules = {.steps = {cut(gpt4o_pattern())}}},
      {.names = {kimi_rules_name},
       .rules = {.steps = {cut(kimi_pattern())}, .ignore_merges = true}},
      {.names = {"deepseek-llm"}, .rules = {.steps = deepseek_llm_steps()}},
      {.names = {"deepseek-coder"}, .rules = {.steps = deepseek_coder_steps()}},
      {.names = {"deepseek-v3", "hunyuan-dense", "joyai-llm"},
       .rules = {.steps = deepseek_v3_steps()}},
      {.names = {"falcon"}, .rules = {.steps = falcon_steps()}},
      {.names = {default_rules_name},
       .rules = {.steps = {cut(R"([\p{P}$+<=>^~|]+)"), cut(gpt2_pattern()), cut(R"(\p{N}+)"),
                           cut("[0-9][0-9][0-9]")}}},
  };
  return table;
}

Result<const NamedRules*> find_rules(std::string_view name) {
  for (const NamedRules& row : named_rules()) {
    if (std::ranges::find(row.names, name) != row.names.end()) return &row;
  }
  const auto first_name = [](const NamedRules& row) { return row.names.front(); };
  return failure(Code::unsupported_feature, "the pre-tokenizer is not one that Plumbline knows",
                 {{"pre_tokenizer", shortened(name, 80)},
                  {"supported", comma_list(named_rules(), first_name)}},
                 "use the model's Hugging Face folder, whose tokenizer.json spells out the rules");
}

const NamedRules* nearest_rules(const TextRules& rules) {
  std::vector<SplitStep> cuts = rules.steps;
  std::erase(cuts, SplitStep{.kind = SplitStep::Kind::prefix_space});
  const auto likeness = [&](const NamedRules& row) {
    if (row.rules.steps != cuts) return 0;
    return 1 + (row.rules.ignore_merges == rules.ignore_merges ? 2 : 0) +
           (row.rules.nfc == rules.nfc ? 1 : 0);
  };
  const NamedRules& best = *std::ranges::max_element(named_rules(), {}, likeness);
  return likeness(best) > 0 ? &best : nullptr;
}

std::optional<std::string> linear_pattern(const std::string& pattern) {
  // As published, it tries again from each space of a run that does not end the line.
  if (pattern == trailing_whitespace) return R"((?<!\s))" + pattern;
  if (pattern == tekken_num3_pattern()) return linear_tekken_num3_pattern();
  if (pattern == kimi_pattern()) return portable_kimi_pattern();
  const bool listed = std::ranges::any_of(named_rules(), [&](const NamedRules& row) {
    return std::ranges::count(row.rules.steps, pattern, &SplitStep::pattern) > 0;
  });
  return listed ? std::optional(pattern) : std::nullopt;
}

bool matches_all_text(const std::string& pattern) {
  return std::ranges::any_of(named_rules(), [&](const NamedRules& row) {
    return row.rules.steps.size() == 1 && row.rules.steps[0].pattern == pattern;
  });
}

}  // namespace plumb
