#pragma once

#include "perf/report/page.h"

// Charts as SVG, coloured by the classes of style.css.
namespace plumb {

// Safe in an element and in a quoted attribute. Control characters are shown as escapes.
std::string html_text(std::string_view text);

std::string classes_of(Colour colour);

// Round numbers at even steps, from at most `least` to at least `most`, which is above it.
std::vector<double> even_ticks(double least, double most);

// Maps values to pixels, between round numbers.
class Axis {
 public:
  Axis(double least, double most, bool logarithmic, double first_pixel, double last_pixel,
       std::vector<double> ticks = {});

  double pixel(double value) const;

  // Grid lines that span from one pixel to another of the other axis, with their numbers.
  std::string drawn_across(double top, double bottom, std::string_view title) const;
  std::string drawn_upright(double left, double right, std::string_view title) const;

 private:
  double scaled(double value) const;

  bool logarithmic_;
  double first_pixel_;
  double last_pixel_;
  std::vector<double> ticks_;  // At least two.
};

// Of the charts with two axes.
struct Plot {
  static constexpr double width = 500;
  static constexpr double height = 270;
  static constexpr double left = 58;
  static constexpr double right = width - 24;
  static constexpr double top = 10;
  static constexpr double bottom = height - 40;
};

std::string svg_element(double width, double height, std::string_view title, std::string_view body);

std::string draw(const BarChart& chart, const Figure& figure);
std::string draw(const LineChart& chart, const Figure& figure);
std::string draw(const ScatterChart& chart, const Figure& figure);

}  // namespace plumb
