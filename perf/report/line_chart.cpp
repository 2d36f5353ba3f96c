#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "perf/report/svg.h"

namespace plumb {
namespace {

Axis axis_for(const LineChart& chart, const LineChart::Scale& scale,
              double LineChart::Point::* coordinate, double first_pixel, double last_pixel) {
  double least = INFINITY;
  double most = 0;
  for (const LineChart::Line& line : chart.lines) {
    for (const LineChart::Point& point : line.points) {
      least = std::min(least, point.*coordinate);
      most = std::max(most, point.*coordinate);
    }
  }
  return {least, most, scale.logarithmic, first_pixel, last_pixel, scale.ticks};
}

}  // namespace

std::string draw(const LineChart& chart, const Figure& figure) {
  const Axis x = axis_for(chart, chart.x, &LineChart::Point::x, Plot::left, Plot::right);
  const Axis y = axis_for(chart, chart.y, &LineChart::Point::y, Plot::bottom, Plot::top);
  std::string svg = x.drawn_across(Plot::top, Plot::bottom, chart.x.title) +
                    y.drawn_upright(Plot::left, Plot::right, chart.y.title);
  for (const LineChart::Line& line : chart.lines) {
    std::string path;
    std::string marks;
    for (const LineChart::Point& point : line.points) {
      path += fmt::format("{:.1f},{:.1f} ", x.pixel(point.x), y.pixel(point.y));
      if (point.label.empty()) continue;
      marks += fmt::format(R"(<circle{} cx="{:.1f}" cy="{:.1f}" r="4"><title>{}</title></circle>)",
                           point.hollow ? R"( class="hollow")" : "", x.pixel(point.x),
                           y.pixel(point.y), html_text(point.label));
    }
    svg += fmt::format(R"(<g class="{}"><polyline class="line{}" points="{}"/>{}</g>)",
                       classes_of(line.colour), line.dashed ? " dashed" : "", path, marks);
  }
  return svg_element(Plot::width, Plot::height, figure.title, svg);
}

}  // namespace plumb
