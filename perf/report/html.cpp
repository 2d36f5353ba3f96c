#include <fmt/core.h>

#include "base/strings.h"
#include "perf/report/svg.h"
#include "perf/report/writers.h"

namespace plumb {
namespace {

constexpr std::string_view style_sheet =
#include "style.inc"
    ;

std::string_view class_of(Tone tone) {
  constexpr std::string_view names[] = {"bad", "doubtful", "good", "plain"};
  return names[static_cast<size_t>(tone)];
}

std::string html_of(const std::string& paragraph) {
  return fmt::format("<p>{}</p>\n", html_text(paragraph));
}

std::string html_of(const Cell& cell, bool numeric) {
  constexpr size_t long_text = 50;
  std::string classes = numeric ? "number " : (cell.text.size() > long_text ? "long " : "");
  if (cell.tone != Tone::plain) classes += class_of(cell.tone);
  if (classes.empty()) return fmt::format("<td>{}</td>", html_text(cell.text));
  return fmt::format(R"(<td class="{}">{}</td>)", trimmed(classes), html_text(cell.text));
}

std::string html_of(const Table& table) {
  std::string html = R"(<div class="scroll"><table>)";
  if (!table.title.empty()) html += fmt::format("<caption>{}</caption>", html_text(table.title));
  html += "<thead><tr>";
  for (size_t i = 0; i < table.columns.size(); ++i) {
    html += fmt::format("<th{}>{}</th>", table.is_numeric(i) ? R"( class="number")" : "",
                        html_text(table.name_of(i)));
  }
  html += "</tr></thead><tbody>\n";
  for (const std::vector<Cell>& row : table.rows) {
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) html += html_of(row[i], table.is_numeric(i));
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string html_of(const List& list) {
  std::string html = fmt::format("<p><b>{}</b></p><ul>\n", html_text(list.title));
  for (const std::string& item : list.items) html += fmt::format("<li>{}</li>\n", html_text(item));
  return html + "</ul>\n";
}

std::string html_of(const Figure& figure) {
  std::string legend;
  for (const ChartKey& key : figure.keys) {
    legend += fmt::format(R"(<span><i class="{}"></i>{}</span>)", classes_of(key.colour),
                          html_text(key.name));
  }
  return fmt::format(
      "<figure><figcaption><b>{}</b>{}</figcaption>{}<div class=\"legend\">{}</div></figure>\n",
      html_text(figure.title), html_text(figure.caption),
      std::visit([&](const auto& chart) { return draw(chart, figure); }, figure.chart), legend);
}

std::string html_of(const std::vector<Block>& blocks) {
  std::string html;
  for (const Block& block : blocks) {
    html += std::visit([](const auto& content) { return html_of(content); }, block);
  }
  return html;
}

std::string html_of(const Conclusion& conclusion) {
  return fmt::format(
      "<div class=\"verdict {}\"><p class=\"headline\">{}</p><p>{}</p>"
      "<p class=\"subject\">{}</p></div>\n",
      class_of(conclusion.tone), html_text(conclusion.headline), html_text(conclusion.detail),
      html_text(conclusion.subject));
}

}  // namespace

std::string html_text(std::string_view text) {
  std::string html;
  for (const char c : printable_lines(text)) {
    switch (c) {
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '&': html += "&amp;"; break;
      case '"': html += "&quot;"; break;
      default: html += c;
    }
  }
  return html;
}

std::string classes_of(Colour colour) {
  constexpr std::string_view hues[] = {"neutral", "eval", "sync", "rows", "layers", "failed"};
  return fmt::format("{} shade{}", hues[static_cast<size_t>(colour.hue)],
                     colour.shade % Colour::shades);
}

std::string to_html(const Page& page) {
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Plumbline report</title>
<style>
{}</style></head><body>
<h1>Plumbline report</h1>
)",
                                 style_sheet);
  for (const Conclusion& conclusion : page.verdict) html += html_of(conclusion);
  if (!page.terms.items.empty()) html += html_of(page.terms);
  html += "<nav>";
  for (size_t i = 0; i < page.sections.size(); ++i) {
    html += fmt::format(R"(<a href="#s{}">{}</a>)", i, html_text(page.sections[i].title));
  }
  html += "</nav>\n";
  for (size_t i = 0; i < page.sections.size(); ++i) {
    const Section& section = page.sections[i];
    html += fmt::format("<section><h2 id=\"s{}\">{}</h2>\n{}", i, html_text(section.title),
                        html_of(section.blocks));
    if (!section.folded.empty()) {
      html += fmt::format("<details><summary>{}</summary>\n{}</details>",
                          html_text(section.folded_title), html_of(section.folded));
    }
    html += "</section>\n";
  }
  return html + "</body></html>\n";
}

}  // namespace plumb
