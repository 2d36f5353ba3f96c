#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/strings.h"
#include "perf/report/svg.h"
#include "perf/results/words.h"

namespace plumb {
namespace {

double total_of(const BarChart::Bar& bar) {
  return std::accumulate(bar.values.begin(), bar.values.end(), 0.0);
}

double longest_of(const BarChart& chart) {
  double longest = 0;
  for (const BarChart::Bar& bar : chart.bars) longest = std::max(longest, total_of(bar));
  return longest;
}

// `at` and `thickness` are across the bar. Its tooltip has the values.
std::string stacked(const BarChart& chart, const BarChart::Bar& bar, const Figure& drawn,
                    const Axis& axis, double at, double thickness) {
  std::string tip = bar.label + ":";
  std::string rects;
  double start = 0;
  for (size_t i = 0; i < bar.values.size(); start += bar.values[i++]) {
    if (bar.values[i] <= 0) continue;
    tip += fmt::format(" {} {}", drawn.keys[i].name, figure(bar.values[i]));
    const double from = axis.pixel(start);
    const double to = axis.pixel(start + bar.values[i]);
    rects += fmt::format(R"(<rect class="{}{}" )", classes_of(drawn.keys[i].colour),
                         bar.faint ? " crowded" : "");
    rects += chart.upright
                 ? fmt::format(R"(x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)", at, to,
                               thickness, from - to)
                 : fmt::format(R"(x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)", from,
                               at, to - from, thickness);
  }
  return fmt::format("<g><title>{}</title>{}</g>", html_text(tip), rects);
}

std::string draw_upright(const BarChart& chart, const Figure& drawn) {
  constexpr double height = 190;
  constexpr double bottom = height - 24;
  const Axis axis(0, longest_of(chart), false, bottom, Plot::top);
  const double step =
      (Plot::right - Plot::left) / static_cast<double>(std::max<size_t>(chart.bars.size(), 1));
  std::string svg = axis.drawn_upright(Plot::left, Plot::right, chart.unit);
  for (size_t i = 0; i < chart.bars.size(); ++i) {
    svg += stacked(chart, chart.bars[i], drawn, axis, Plot::left + step * static_cast<double>(i),
                   0.85 * step);
  }
  svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)",
                     (Plot::left + Plot::right) / 2, bottom + 17, html_text(chart.across));
  return svg_element(Plot::width, height, drawn.title, svg);
}

std::string draw_lying(const BarChart& chart, const Figure& drawn) {
  constexpr double step = 20;
  constexpr double letter_width = 6.6;
  constexpr size_t longest_label = 60;
  constexpr double length = 480;
  size_t label_letters = 0;
  size_t note_letters = 0;
  for (const BarChart::Bar& bar : chart.bars) {
    label_letters = std::clamp(bar.label.size(), label_letters, longest_label + 3);
    note_letters = std::max(note_letters, bar.note.size());
  }
  const double left = std::ceil(letter_width * static_cast<double>(label_letters)) + 14;
  const double bottom = step * static_cast<double>(chart.bars.size()) + 4;
  const Axis axis(0, longest_of(chart), false, left, left + length);
  std::string svg = axis.drawn_across(0, bottom, chart.unit);
  for (size_t i = 0; i < chart.bars.size(); ++i) {
    const BarChart::Bar& bar = chart.bars[i];
    const double top = step * static_cast<double>(i) + 4;
    svg += stacked(chart, bar, drawn, axis, top, step - 5);
    svg += fmt::format(R"(<text x="{0}" y="{1}" text-anchor="end">{2}</text>)"
                       R"(<text x="{3:.1f}" y="{1}">{4}</text>)",
                       left - 8, top + 12, html_text(shortened(bar.label, longest_label)),
                       axis.pixel(total_of(bar)) + 6, html_text(bar.note));
  }
  const double width =
      left + length + std::ceil(letter_width * static_cast<double>(note_letters)) + 20;
  return svg_element(width, bottom + 40, drawn.title, svg);
}

}  // namespace

std::string draw(const BarChart& chart, const Figure& figure) {
  return chart.upright ? draw_upright(chart, figure) : draw_lying(chart, figure);
}

}  // namespace plumb
