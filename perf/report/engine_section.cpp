// Engines against cases, from the results of `conform --engine`.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "perf/report/sections.h"

namespace plumb {
namespace {

struct Tally {
  size_t passed = 0;
  size_t failed = 0;
  size_t expected = 0;
  size_t skipped = 0;

  void add(const Json& result) {
    const auto verdict = result["verdict"].text();
    size_t& failures = result["expected_to_fail"].boolean() == true ? expected : failed;
    ++(verdict == "pass" ? passed : verdict == "skip" ? skipped : failures);
  }

  Cell cell() const {
    const size_t all = passed + failed + expected + skipped;
    const auto words = [&](const char* word, size_t count) {
      return count == all ? std::string(word) : fmt::format("{} {}/{}", word, count, all);
    };
    if (failed != 0) return {words("fail", failed), Tone::bad};
    if (expected != 0) return {words("known failure", expected), Tone::doubtful};
    if (passed != 0) return {words("pass", passed), Tone::good};
    return all == 0 ? "" : "skip";
  }
};

// A seeded model's name comes first, before the two parts of the case's own.
std::string without_model(const std::string& name) {
  return std::ranges::count(name, '/') > 1 ? name.substr(name.find('/') + 1) : name;
}

}  // namespace

std::string engine_of(const ResultFile& file) {
  const Json& engine = file.document["engine"];
  if (file.kind != ResultKind::cases || !engine.is_object()) return "";
  std::string name = text_for(engine["kind"]);
  if (const std::string version = text_for(engine["version"]); !version.empty())
    name += " " + shortened(version, 40);
  if (engine["nodes"].count() > 1) name += fmt::format(" on {} nodes", text_for(engine["nodes"]));
  const std::string model = text_for(file.document["model"]);
  return name + ", " + (model.empty() ? "seeded models" : model);
}

void add_engine_section(std::span<const ResultFile> files, std::vector<Section>& sections) {
  constexpr size_t most_rows = 200;
  constexpr size_t most_columns = 40;
  Table matrix{"", {"case"}};
  Table failures{"What fails", {"engine", "case", "detail"}};
  std::vector<std::string> names;
  std::map<std::pair<std::string, size_t>, Tally> tallies;
  for (const ResultFile& file : files) {
    const std::string engine = engine_of(file);
    if (engine.empty()) continue;
    for (const Json& result : file.document["cases"].items()) {
      const std::string name = without_model(text_for(result["name"]));
      if (names.size() < most_rows && std::ranges::count(names, name) == 0) names.push_back(name);
      tallies[{name, matrix.columns.size()}].add(result);
      if (result["verdict"].text() == "pass" || result["verdict"].text() == "skip") continue;
      failures.rows.push_back({engine, text_for(result["name"]), text_for(result["detail"])});
    }
    const char* remark = file.document["judged"].boolean() == false ? " (not judged)" : "";
    if (matrix.columns.size() < most_columns) matrix.columns.push_back(" " + engine + remark);
  }
  if (matrix.columns.size() == 1) return;
  for (const std::string& name : names) {
    std::vector<Cell>& row = matrix.rows.emplace_back(std::vector<Cell>{name});
    while (row.size() < matrix.columns.size()) row.push_back(tallies[{name, row.size()}].cell());
  }
  Section& section = sections.emplace_back(Section{
      "Engines against cases",
      {"Counts are of models; the rest of them passed or were skipped.", std::move(matrix)}});
  if (!failures.rows.empty()) section.blocks.emplace_back(std::move(failures));
}

}  // namespace plumb
