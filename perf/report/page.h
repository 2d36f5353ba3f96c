#pragma once

#include <variant>

#include "perf/results/verdict.h"

// A report before it has a format. Every string in it is plain text, from anywhere; only the
// writers escape.
namespace plumb {

struct Cell {
  Cell(std::string words, Tone its_tone = Tone::plain) : text(std::move(words)), tone(its_tone) {}
  Cell(const char* words) : text(words) {}

  std::string text;
  Tone tone = Tone::plain;
};

struct Table {
  std::string title;
  std::vector<std::string> columns;  // Those whose names start with '>' hold numbers.
  std::vector<std::vector<Cell>> rows;

  bool is_numeric(size_t column) const { return columns[column].starts_with('>'); }
  std::string_view name_of(size_t column) const {
    return std::string_view(columns[column]).substr(is_numeric(column) ? 1 : 0);
  }
  void drop_empty_columns();
};

struct List {
  std::string title;
  std::vector<std::string> items;
};

// Each has one meaning on the whole page, and is a class of style.css.
enum class Hue : uint8_t { neutral, eval, sync, rows, layers, failed };

struct Colour {
  static constexpr size_t shades = 3;

  Hue hue = Hue::neutral;
  size_t shade = 0;  // Higher is paler.
};

struct ChartKey {
  std::string name;
  Colour colour;
};

// Stacked, with a value for each key.
struct BarChart {
  struct Bar {
    std::string label;
    std::vector<double> values;
    std::string note = {};  // At its end.
    bool faint = false;
  };
  std::vector<Bar> bars;
  std::string unit;
  bool upright = false;  // Many bars without labels, such as one for each token.
  std::string across = {};
};

struct LineChart {
  struct Point {
    double x = 0;
    double y = 0;
    std::string label = {};  // Only a point that has one is marked.
    bool hollow = false;
  };
  struct Line {
    Colour colour;
    std::vector<Point> points;
    bool dashed = false;
  };
  struct Scale {
    std::string title;
    bool logarithmic = false;
    std::vector<double> ticks = {};  // Chosen if empty.
  };
  Scale x;
  Scale y;
  std::vector<Line> lines;
};

// Labelled points, at least one, with a logarithmic y.
struct ScatterChart {
  static constexpr Colour usual_colour{Hue::neutral};
  static constexpr Colour crossed_colour{Hue::failed};

  struct Point {
    double x = 0;
    double y = 0;
    double error = 0;  // Of y, each way.
    std::string label;
    std::string tooltip;
    bool is_crossed = false;

    bool is_zero() const { return y < 1e-9; }  // No logarithmic axis has a place for it.
  };
  std::string x_title;
  std::string y_title;
  std::vector<Point> points;
};

struct Figure {
  std::string title;
  std::string caption;
  std::vector<ChartKey> keys;
  std::variant<BarChart, LineChart, ScatterChart> chart;
};

using Block = std::variant<std::string, Table, List, Figure>;

struct Section {
  std::string title;
  std::vector<Block> blocks;
  std::string folded_title = {};  // What follows is shown on request.
  std::vector<Block> folded = {};
};

struct Page {
  std::vector<Conclusion> verdict;
  std::vector<Section> sections;
  List terms = {};  // They follow the verdict, if there are any.
};

}  // namespace plumb
