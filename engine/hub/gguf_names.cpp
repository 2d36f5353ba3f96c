#include "hub/gguf_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr std::string_view gguf_ending = ".gguf";
constexpr std::string_view word_breaks = "-./ ";
constexpr std::string_view draft_prefixes[] = {"mtp-", "eagle3-", "dflash-", "dspark-"};

struct SplitName {
  std::string prefix;
  uint64_t count = 0;

  std::string part(uint64_t number) const {
    return fmt::format("{}-{:05}-of-{:05}.gguf", prefix, number, count);
  }
};

std::optional<SplitName> parse_split_name(const std::string& path) {
  constexpr size_t tail = std::string_view("-00001-of-00003.gguf").size();
  if (path.size() < tail) return std::nullopt;
  const size_t start = path.size() - tail;
  const uint64_t number = parse_count(path.substr(start + 1, 5)).value_or(0);
  SplitName name{path.substr(0, start), parse_count(path.substr(start + 10, 5)).value_or(0)};
  if (number == 0 || number > name.count || name.part(number) != path) return std::nullopt;
  return name;
}

bool names_integer_type(std::string_view word) {
  if (word.starts_with("iq") || word.starts_with("tq")) word.remove_prefix(1);
  return word.starts_with("mxfp") || word.starts_with("nvfp") ||
         (word.size() > 1 && word[0] == 'q' && word[1] >= '1' && word[1] <= '8');
}

bool names_float_type(std::string_view word) {
  constexpr std::string_view types[] = {"f16", "bf16", "fp16", "f32", "fp32"};
  return std::ranges::count(types, word.substr(0, word.find('_'))) != 0;
}

// The last word that starts with such a type, or its part from an underscore on, with any UD-.
std::string last_type_in(const std::string& text, bool (*names_type)(std::string_view)) {
  const std::string lower = lower_case(text);
  for (size_t at = lower.size(); at-- > 0;) {
    if (at != 0 && lower[at - 1] != '_' && word_breaks.find(lower[at - 1]) == std::string::npos) {
      continue;
    }
    const std::string_view rest = std::string_view(lower).substr(at);
    const std::string_view word = rest.substr(0, rest.find_first_of(word_breaks));
    if (!names_type(word)) continue;
    const bool dynamic = at >= 3 && lower.compare(at - 3, 3, "ud-") == 0 &&
                         (at == 3 || lower[at - 4] < 'a' || lower[at - 4] > 'z');
    return dynamic ? text.substr(at - 3, word.size() + 3) : text.substr(at, word.size());
  }
  return {};
}

// A float type beside another names only the source, or a few tensors: X-BF16-Q4_K_M.
std::string type_in(const std::string& text) {
  const std::string integer = last_type_in(text, names_integer_type);
  return integer.empty() ? last_type_in(text, names_float_type) : integer;
}

std::string without_ud(const std::string& tag) {
  return tag.starts_with("ud-") ? tag.substr(3) : tag;
}

bool has_words(std::string_view text, std::string_view words) {
  const auto is_break = [&](size_t at) {
    return at >= text.size() || word_breaks.find(text[at]) != std::string_view::npos;
  };
  for (size_t at = 0; (at = text.find(words, at)) != std::string_view::npos; ++at) {
    if ((at == 0 || is_break(at - 1)) && is_break(at + words.size())) return true;
  }
  return false;
}

// X-imatrix-Q4_K_M.gguf is a model that was quantized with one.
bool is_importance_matrix(const std::string& name) {
  return name.starts_with("imatrix") || name.ends_with(".imatrix.gguf") ||
         (name.find("imatrix") != std::string::npos &&
          last_type_in(name, names_integer_type).empty());
}

bool may_be_model(const std::string& path) {
  const std::string name = lower_case(file_name(path));
  const auto starts_name = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return name.ends_with(gguf_ending) && name.find("mmproj") == std::string::npos &&
         !is_importance_matrix(name) && std::ranges::none_of(draft_prefixes, starts_name);
}

// As in llama.cpp, case counts here: X-MTP-Q4_K_M.gguf is a whole model with that head.
bool has_draft_word(const std::string& path) {
  return std::ranges::any_of(draft_prefixes, [&](std::string_view prefix) {
    return file_name(path).find(prefix) != std::string::npos;
  });
}

enum class TagFit : uint8_t { none, words, but_for_ud, exact };

TagFit fit_of(const std::string& path, const std::string& tag) {
  const std::string own = lower_case(quantization_tag(path));
  if (own == tag) return TagFit::exact;
  if (without_ud(own) == tag) return TagFit::but_for_ud;
  // More of the name tells models of one quantization apart: 8B-Q4_K_M, i1-Q4_K_M.
  const std::string type = without_ud(type_in(tag));
  const bool same_type = type.empty() || type == without_ud(own);
  return same_type && has_words(lower_case(path), tag) ? TagFit::words : TagFit::none;
}

}  // namespace

std::vector<std::string> split_gguf_parts(const std::string& path) {
  const auto split = parse_split_name(path);
  if (!split) return {path};
  std::vector<std::string> parts;
  for (uint64_t number = 1; number <= split->count; ++number) parts.push_back(split->part(number));
  return parts;
}

std::string first_gguf_part(const std::string& path) {
  const auto split = parse_split_name(path);
  return split ? split->part(1) : path;
}

std::vector<std::string> gguf_models(const std::vector<std::string>& paths) {
  std::set<std::string> models;
  for (const std::string& path : paths) {
    if (may_be_model(path)) models.insert(first_gguf_part(path));
  }
  if (!std::ranges::all_of(models, has_draft_word)) std::erase_if(models, has_draft_word);
  // Some repositories hold a model both whole and split.
  std::erase_if(models, [&](const std::string& path) {
    const auto split = parse_split_name(path);
    return split && models.contains(split->prefix + std::string(gguf_ending));
  });
  return {models.begin(), models.end()};
}

std::string quantization_tag(const std::string& path) {
  const std::string in_name = type_in(file_name(path));
  return in_name.empty() ? type_in(path) : in_name;
}

std::vector<std::string> models_with_tag(const std::vector<std::string>& models,
                                         std::string_view tag) {
  const std::string lower = lower_case(tag);
  TagFit best = TagFit::words;
  std::vector<std::string> fitting;
  for (const std::string& path : models) {
    const TagFit fit = fit_of(path, lower);
    if (fit > best) fitting.clear();
    best = std::max(best, fit);
    if (fit == best) fitting.push_back(path);
  }
  return fitting;
}

}  // namespace plumb
