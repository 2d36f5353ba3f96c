#include "base/finding_catalogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/spelling.h"
#include "base/strings.h"

namespace plumb {
namespace {

std::string spelled_as_code(std::string_view query) {
  std::string name = lower_case(trimmed(query));
  std::ranges::replace_if(name, [](char c) { return c == '_' || c == ' '; }, '-');
  return name;
}

// Lower case, with one space for each run of white space: terminals and forums break lines.
std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char c : lower_case(trimmed(text))) {
    const bool space = c == ' ' || (c >= '\t' && c <= '\r');
    if (!space || !line.ends_with(' ')) line += space ? ' ' : c;
  }
  return line;
}

struct ErrorFit {
  bool whole = false;
  size_t characters = 0;
  bool operator>(const ErrorFit& other) const {
    return std::pair(whole, characters) > std::pair(other.whole, other.characters);
  }
};

// People paste a whole log, one line of it, or only its key words.
ErrorFit fit_of(std::string_view error, std::string_view query) {
  constexpr std::string_view gap = "...";
  constexpr size_t telling = 10;
  const std::string pattern = on_one_line(error);
  size_t fixed = 0;
  size_t found = 0;
  size_t from = 0;
  for (size_t begin = 0; begin < pattern.size();) {
    const size_t end = std::min(pattern.find(gap, begin), pattern.size());
    const std::string_view piece = trimmed(std::string_view(pattern).substr(begin, end - begin));
    fixed += piece.size();
    if (const size_t at = query.find(piece, from); at != query.npos) {
      found += piece.size();
      from = at + piece.size();
    }
    begin = end + gap.size();
  }
  if (found == fixed) return {true, found};
  if (query.size() >= telling && pattern.find(query) != pattern.npos) return {false, query.size()};
  // A truncated line, which may start with other text.
  constexpr size_t opening = 32;
  if (pattern.size() > opening && query.find(pattern.substr(0, opening)) != query.npos) {
    return {false, opening};
  }
  return {false, found >= telling && 3 * found >= 2 * fixed ? found : 0};
}

std::string wrapped_paragraph(std::string_view text, size_t width) {
  std::string lines;
  while (text.size() > width) {
    const size_t space = text.rfind(' ', width);
    if (space == text.npos) break;
    lines += fmt::format("{}\n", text.substr(0, space));
    text.remove_prefix(space + 1);
  }
  return fmt::format("{}{}\n", lines, text);
}

}  // namespace

std::span<const Explanation> explanations() {
  static const std::vector<Explanation> entries = {
#include "base/finding_texts.inc"
  };
  return entries;
}

std::vector<const Explanation*> find_explanations(std::string_view query) {
  const std::string name = spelled_as_code(query);
  const std::string line = on_one_line(query);
  std::multimap<ErrorFit, const Explanation*, std::greater<>> ranked;
  for (const Explanation& entry : explanations()) {
    const std::string code = code_name(entry.code);
    if (name == code || name.find(fmt::format("[{}]", code)) != name.npos) return {&entry};
    ErrorFit best;
    for (const ErrorElsewhere& known : entry.elsewhere) {
      if (const ErrorFit fit = fit_of(known.error, line); fit > best) best = fit;
    }
    if (best.characters != 0) ranked.emplace(best, &entry);
  }
  std::vector<const Explanation*> found;
  for (const auto& [fit, entry] : ranked) {
    if (fit.whole == ranked.begin()->first.whole) found.push_back(entry);
  }
  return found;
}

std::vector<std::string> similar_codes(std::string_view query) {
  constexpr size_t longest_slip = 64;
  const std::string given = spelled_as_code(query);
  std::vector<std::string> similar;
  if (given.size() < 3 || given.size() > longest_slip) return similar;
  for (const Explanation& entry : explanations()) {
    std::string code = code_name(entry.code);
    if (code.find(given) != code.npos || edit_distance(given, code) <= code.size() / 4) {
      similar.push_back(std::move(code));
    }
  }
  return similar;
}

Json to_json(const Explanation& entry) {
  Json::Array elsewhere;
  for (const auto& [engine, error] : entry.elsewhere) {
    elsewhere.emplace_back(Json::Object{{"engine", engine}, {"error", error}});
  }
  return Json::Object{{"code", code_name(entry.code)},
                      {"summary", entry.summary},
                      {"text", entry.text},
                      {"fix", usual_fix(entry.code)},
                      {"elsewhere", std::move(elsewhere)}};
}

std::string to_text(const Explanation& entry) {
  constexpr size_t width = 80;
  std::string text =
      fmt::format("{}: {}\n\n{}\n{}", code_name(entry.code), entry.summary,
                  wrapped_paragraph(entry.text, width),
                  wrapped_paragraph(fmt::format("Usual fix: {}", usual_fix(entry.code)), width));
  if (!entry.elsewhere.empty()) text += "\nIn other engines:\n";
  for (const auto& [engine, error] : entry.elsewhere)
    text += fmt::format("  {}: {}\n", engine, error);
  return text;
}

std::string catalogue_as_markdown() {
  constexpr size_t width = 120;
  std::string page =
      "# Findings\n\n"
      "<!-- Written by `plumb explain --markdown`, from engine/base/finding_codes.inc and "
      "finding_texts.inc. -->\n\n"
      "Every fault that Plumbline reports has one of these codes. `plumb explain CODE` prints its "
      "entry, and\n`plumb explain \"ERROR\"` finds the entry for another engine's error. In those "
      "errors, `...` stands for what varies.\n\n"
      "| code | meaning |\n|---|---|\n";
  for (const Explanation& entry : explanations()) {
    page += fmt::format("| [`{0}`](#{0}) | {1} |\n", code_name(entry.code), entry.summary);
  }
  for (const Explanation& entry : explanations()) {
    page += fmt::format("\n## {}\n\n{}\nUsual fix: {}.\n", code_name(entry.code),
                        wrapped_paragraph(entry.text, width), usual_fix(entry.code));
    if (!entry.elsewhere.empty()) page += "\n| engine | shows it as |\n|---|---|\n";
    for (const auto& [engine, error] : entry.elsewhere) {
      page += fmt::format("| {} | `{}` |\n", engine, error);
    }
  }
  return page;
}

}  // namespace plumb
