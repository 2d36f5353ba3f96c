// Markdown, and tables for a terminal.
#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "perf/report/writers.h"

namespace plumb {
namespace {

bool is_letter_or_digit(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// On one line. Nothing in it can become markup, a link or a mention.
std::string markdown_text(std::string_view raw) {
  const std::string text = printable(trimmed(raw));
  const size_t after_number = text.find_first_not_of("0123456789");
  std::string safe;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const std::string_view before = std::string_view(text).substr(0, i);
    const char next = i + 1 < text.size() ? text[i + 1] : ' ';
    const bool within_word = i != 0 && is_letter_or_digit(text[i - 1]) && is_letter_or_digit(next);
    const bool starts_list = (i == 0 && std::string_view("-+=").find(c) != std::string::npos) ||
                             (i == after_number && (c == '.' || c == ')') && next == ' ');
    const bool starts_link = (c == ':' && next == '/') ||
                             (c == '.' && lower_case(before.substr(i < 3 ? 0 : i - 3)) == "www");
    if (c == '<' || c == '>' || c == '&') {
      safe += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : "&gt;");
      continue;
    }
    if (std::string_view("\\`*[]|~$@#!").find(c) != std::string::npos ||
        (c == '_' && !within_word) || starts_list || starts_link) {
      safe += '\\';
    }
    safe += c;
  }
  return safe;
}

std::string markdown_of(const Table& table) {
  std::string text =
      table.title.empty() ? "" : fmt::format("**{}**\n\n", markdown_text(table.title));
  std::string rule = "|";
  for (size_t i = 0; i < table.columns.size(); ++i) {
    text += fmt::format("| {} ", markdown_text(table.name_of(i)));
    rule += table.is_numeric(i) ? "--:|" : "---|";
  }
  text += "|\n" + rule + "\n";
  for (const std::vector<Cell>& row : table.rows) {
    for (const Cell& cell : row) text += fmt::format("| {} ", markdown_text(cell.text));
    text += "|\n";
  }
  return text;
}

std::string markdown_of(const std::vector<Block>& blocks) {
  std::string text;
  for (const Block& block : blocks) {
    if (const auto* paragraph = std::get_if<std::string>(&block)) {
      text += "\n" + markdown_text(*paragraph) + "\n";
    } else if (const auto* table = std::get_if<Table>(&block)) {
      text += "\n" + markdown_of(*table);
    } else if (const auto* list = std::get_if<List>(&block)) {
      text += fmt::format("\n**{}**\n\n", markdown_text(list->title));
      for (const std::string& item : list->items) text += "- " + markdown_text(item) + "\n";
    }
  }
  return text;
}

// `text` is valid UTF-8.
size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string to_markdown(const Page& page) {
  std::string text = "# Plumbline report\n\n";
  for (const Conclusion& conclusion : page.verdict) {
    text += fmt::format("- **{}**", markdown_text(conclusion.headline));
    for (const std::string_view line : lines_in(conclusion.detail))
      text += " " + markdown_text(line);
    text += fmt::format(" ({})\n", markdown_text(conclusion.subject));
  }
  if (!page.terms.items.empty()) text += markdown_of(std::vector<Block>{page.terms});
  for (const Section& section : page.sections) {
    text += fmt::format("\n## {}\n{}{}", markdown_text(section.title), markdown_of(section.blocks),
                        markdown_of(section.folded));
  }
  return text;
}

std::string to_markdown(const std::vector<Block>& blocks) {
  return std::string(trimmed(markdown_of(blocks))) + "\n";
}

std::string to_terminal(const List& list) {
  std::string text = printable(list.title) + "\n";
  for (const std::string& item : list.items) text += "  " + printable(item) + "\n";
  return text;
}

std::string to_terminal(const Table& table) {
  std::vector<std::vector<std::string>> lines(table.rows.size() + 1);
  for (size_t column = 0; column < table.columns.size(); ++column) {
    lines[0].emplace_back(table.name_of(column));
    for (size_t row = 0; row < table.rows.size(); ++row) {
      lines[row + 1].push_back(printable(table.rows[row][column].text));
    }
    size_t width = 0;
    for (const auto& line : lines) width = std::max(width, characters_in(line.back()));
    for (auto& line : lines) {
      std::string& cell = line.back();
      cell.insert(table.is_numeric(column) ? 0 : cell.size(), width - characters_in(cell), ' ');
    }
  }
  std::string text;
  for (const auto& line : lines) {
    for (const std::string& cell : line) text += cell + "  ";
    while (text.ends_with(' ')) text.pop_back();
    text += "\n";
  }
  return text;
}

}  // namespace plumb
