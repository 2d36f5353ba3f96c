#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/strings.h"
#include "perf/report/svg.h"

namespace plumb {
namespace {

struct Box {
  double left;
  double top;
  double right;
  double bottom;

  bool meets(const Box& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
  bool holds(const Box& other) const {
    return left <= other.left && other.right <= right && top <= other.top && other.bottom <= bottom;
  }
};

constexpr double scatter_width = 800;
constexpr double scatter_height = 460;
constexpr Box scatter_area{64, 20, scatter_width - 24, scatter_height - 44};
constexpr double mark_radius = 5;
constexpr double label_height = 13;
constexpr double nearest_label = mark_radius + 3;

// The free place nearest to the point, trying its right first. A label is left out rather than
// written over another; its point still has a tooltip.
std::optional<Box> place_label(double x, double y, double width, const std::vector<Box>& taken) {
  constexpr Box room{scatter_area.left + 2, 0, scatter_width, scatter_area.bottom};
  for (const double distance : {nearest_label, 16.0, 28.0, 42.0, 58.0, 76.0}) {
    for (const int twelfths : {0, 1, -1, 6, 5, -5, 2, -2, 4, -4, 3, -3}) {
      const double across = std::cos(twelfths * std::numbers::pi / 6);
      const double up = std::sin(twelfths * std::numbers::pi / 6);
      // The side or corner that faces the point is at `distance` from it.
      const double left = x + distance * across - width * (1 - std::round(1.2 * across)) / 2;
      const double top = y - distance * up - label_height * (1 + std::round(1.2 * up)) / 2;
      const Box box{left, top, left + width, top + label_height};
      if (room.holds(box) &&
          std::ranges::none_of(taken, [&](const Box& other) { return box.meets(other); }))
        return box;
    }
  }
  return std::nullopt;
}

std::string drawn_label(const ScatterChart::Point& point, double x, double y,
                        std::vector<Box>& taken) {
  constexpr double letter_width = 7.6;  // Of capitals, in a wide font.
  const std::string text = shortened(point.label, 40) + (point.is_zero() ? " (0)" : "");
  const double width = letter_width * static_cast<double>(printable(text).size());
  const std::optional<Box> box = place_label(x, y, width, taken);
  if (!box) return "";
  taken.push_back(*box);
  const double near_x = std::clamp(x, box->left, box->right);
  const double near_y = std::clamp(y, box->top, box->bottom);
  std::string svg;
  if (std::hypot(near_x - x, near_y - y) > nearest_label + 1) {
    svg = fmt::format(R"(<path class="leader" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", x, y, near_x,
                      near_y);
  }
  // The width is only a bound, so the text is anchored at the side of its point.
  const char* side = near_x < x ? "end" : "middle";
  const double anchor = near_x != x ? near_x : (box->left + box->right) / 2;
  return svg +
         fmt::format(R"(<text class="label" x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)",
                     anchor, box->bottom - 2.5, near_x > x ? "start" : side, html_text(text));
}

std::string drawn_mark(const ScatterChart::Point& point, double x, double y, Box bar) {
  std::string svg = fmt::format(
      R"(<g class="{}"><title>{}</title>)",
      classes_of(point.is_crossed ? ScatterChart::crossed_colour : ScatterChart::usual_colour),
      html_text(point.tooltip));
  if (point.error != 0 && !point.is_zero()) {
    svg += fmt::format(R"(<path class="error" d="M{0:.1f} {1:.1f}H{2:.1f}M{0:.1f} {3:.1f}H{2:.1f})"
                       R"(M{4:.1f} {1:.1f}V{3:.1f}"/>)",
                       bar.left, bar.top, bar.right, bar.bottom, x);
  }
  if (point.is_crossed) {
    svg += fmt::format(R"(<path class="line" d="M{:.1f} {:.1f}l10 10m0 -10l-10 10"/>)",
                       x - mark_radius, y - mark_radius);
  } else {
    svg += fmt::format(R"(<circle{} cx="{:.1f}" cy="{:.1f}" r="2.5"/>)",
                       point.is_zero() ? R"( class="hollow")" : "", x, y);
  }
  return svg + "</g>";
}

Axis across_axis(const ScatterChart& chart) {
  const auto [least, most] = std::ranges::minmax(chart.points, {}, &ScatterChart::Point::x);
  const double margin = std::max(most.x - least.x, most.x / 10) / 25;
  return {least.x,
          most.x,
          false,
          scatter_area.left,
          scatter_area.right,
          even_ticks(std::max(least.x - margin, 0.0), most.x + margin)};
}

Axis upright_axis(const ScatterChart& chart) {
  double least = INFINITY;
  double most = 0;
  for (const ScatterChart::Point& point : chart.points) {
    if (point.is_zero()) continue;
    least = std::min(least, std::max(point.y - point.error, point.y / 2));
    most = std::max(most, point.y + point.error);
  }
  if (most == 0) least = most = 1e-3;
  // Zeros get a line of their own, well below the rest.
  if (std::ranges::any_of(chart.points, &ScatterChart::Point::is_zero)) least /= 10;
  return {least, most, true, scatter_area.bottom, scatter_area.top};
}

}  // namespace

std::string draw(const ScatterChart& chart, const Figure& figure) {
  constexpr size_t most_labels = 100;
  const Axis x = across_axis(chart);
  const Axis y = upright_axis(chart);
  std::string marks;
  std::vector<Box> taken;
  for (const ScatterChart::Point& point : chart.points) {
    const double at_x = x.pixel(point.x);
    const double at_y = y.pixel(point.y);
    const Box bar{at_x - mark_radius, y.pixel(point.y + point.error), at_x + mark_radius,
                  y.pixel(point.y - point.error)};
    marks += drawn_mark(point, at_x, at_y, bar);
    taken.push_back({bar.left, std::min(bar.top, at_y - mark_radius), bar.right,
                     std::max(bar.bottom, at_y + mark_radius)});
  }
  std::string svg = x.drawn_across(scatter_area.top, scatter_area.bottom, chart.x_title) +
                    y.drawn_upright(scatter_area.left, scatter_area.right, chart.y_title);
  for (size_t i = 0; i < std::min(chart.points.size(), most_labels); ++i) {
    const ScatterChart::Point& point = chart.points[i];
    svg += drawn_label(point, x.pixel(point.x), y.pixel(point.y), taken);
  }
  return svg_element(scatter_width, scatter_height, figure.title, svg + marks);
}

}  // namespace plumb
