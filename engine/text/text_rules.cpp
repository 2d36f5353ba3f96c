#include "text/text_rules.h"

#include <algorithm>

#include "base/strings.h"

namespace plumb {
namespace {

// Patterns are spelled exactly as in the published tokenizer.json files, since that is how a file
// is matched to its GGUF name. They run without a work limit, so each has to take linear time.

SplitStep cut(std::string pattern) { return {.pattern = std::move(pattern)}; }

std::string llama3_pattern(const std::string& number) {
  return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + number +
         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

std::string tekken_pattern() {
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  return lead + upper + "*" + lower + "+|" + lead + upper + "+" + lower + "*" +
         R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

}  // namespace

std::string gpt2_pattern() {
  return R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
}

std::span<const NamedRules> named_rules() {
  static const std::vector<NamedRules> table = {
      {.names = {"llama-bpe", "llama3", "llama-v3"},
       .rules = {.steps = {cut(llama3_pattern(R"(\p{N}{1,3})"))}, .whole_pieces = true},
       .add_bos = true},
      {.names = {"qwen2", "deepseek-r1-qwen"},
       .rules = {.steps = {cut(llama3_pattern(R"(\p{N})"))}, .nfc = true}},
      {.names = {"gpt-2"}, .rules = {.steps = {cut(gpt2_pattern())}}},
      {.names = {"smollm"},
       .rules = {.steps = {{.kind = SplitStep::Kind::digits}, cut(gpt2_pattern())}}},
      {.names = {"tekken"},
       .rules = {.steps = {cut(tekken_pattern())}, .whole_pieces = true},
       .add_bos = true},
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
  for (const NamedRules& row : named_rules()) {
    if (row.rules.steps == cuts) return &row;
  }
  return nullptr;
}

}  // namespace plumb
