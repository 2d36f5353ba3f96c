#include "perf/report/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/json_text.h"
#include "base/strings.h"
#include "perf/report/sections.h"
#include "perf/report/writers.h"
#include "platform/file.h"

namespace plumb {
namespace {

// All but speeds: our own failures, our conformance, other engines' failures, and the rest.
std::vector<Conclusion> judge_checks(std::span<const ResultFile> files,
                                     const std::vector<BenchRun>& runs) {
  std::array<std::vector<Conclusion>, 4> by_rank;
  if (const Status same = check_same_logits(runs); !same.ok()) {
    by_rank[0].push_back({Tone::bad, "the same bits", same.finding().message + ".",
                          fmt::format("Unless the models differ, {}.", same.finding().fix)});
  }
  for (const ResultFile& file : files) {
    std::optional<Conclusion> outcome = judge_outcome(file);
    if (!outcome) continue;
    const bool is_ours = engine_of(file).empty();
    size_t rank = is_ours && file.document["cases"].is_array() ? 1 : 3;
    if (outcome->tone == Tone::bad) rank = is_ours ? 0 : 2;
    by_rank.at(rank).push_back(std::move(*outcome));
  }
  std::vector<Conclusion> all;
  for (std::vector<Conclusion>& some : by_rank) std::ranges::move(some, std::back_inserter(all));
  return all;
}

Page page_of(std::span<const ResultFile> files) {
  const std::vector<BenchRun> runs = all_runs(files);
  Page page{judge_checks(files, runs)};
  add_runs(runs, page);
  add_engine_section(files, page.sections);
  add_perplexity_section(files, page.sections);
  // Several engines are left to their table, since each has hundreds of cases.
  const auto engines =
      std::ranges::count_if(files, [](const auto& file) { return !engine_of(file).empty(); });
  for (const ResultFile& file : files) {
    if (engines < 2 || engine_of(file).empty()) add_outcome_section(file, page.sections);
  }
  add_setup_sections(files, page.sections);
  return page;
}

// Comparisons alone are for a model card, which has its own headings.
std::string markdown_report(std::span<const ResultFile> files) {
  std::vector<Block> card;
  for (const ResultFile& file : files) {
    if (file.kind != ResultKind::comparison) return to_markdown(page_of(files));
    const Section section = comparison_section(file);
    card.insert(card.end(), section.blocks.begin(), section.blocks.end());
  }
  return to_markdown(card);
}

}  // namespace

void Table::drop_empty_columns() {
  for (size_t column = 0; column < columns.size();) {
    if (std::ranges::any_of(rows, [&](const auto& row) { return !row[column].text.empty(); })) {
      ++column;
      continue;
    }
    columns.erase(columns.begin() + column);
    for (std::vector<Cell>& row : rows) row.erase(row.begin() + column);
  }
}

std::vector<BenchRun> all_runs(std::span<const ResultFile> files) {
  std::vector<BenchRun> runs;
  for (size_t i = 0; i < files.size(); ++i) {
    for (const BenchRun& run : files[i].runs) runs.emplace_back(run).source = i;
  }
  return runs;
}

Result<ReportFormat> report_format_for(std::string_view path, std::optional<ReportFormat> stated) {
  using enum ReportFormat;
  constexpr std::pair<std::string_view, ReportFormat> endings[] = {
      {".html", html},         {".htm", html}, {".md", markdown},
      {".markdown", markdown}, {".csv", csv},  {".json", json}};
  if (stated) return *stated;
  const std::string name = lower_case(file_name(path));
  for (const auto& [ending, format] : endings) {
    if (name.ends_with(ending)) return format;
  }
  if (name.find('.') == std::string::npos) return html;
  return failure(Code::bad_usage, "the name given to --out does not say which format to write",
                 {{"file", path}}, "end it in .html, .md or .csv, or give --format");
}

std::vector<Conclusion> judge_results(std::span<const ResultFile> files) {
  const std::vector<BenchRun> runs = all_runs(files);
  std::vector<Conclusion> all = judge_checks(files, runs);
  std::ranges::move(judge_runs(runs), std::back_inserter(all));
  return all;
}

std::string write_report(std::span<const ResultFile> files, ReportFormat format) {
  switch (format) {
    case ReportFormat::markdown: return markdown_report(files);
    case ReportFormat::csv: return to_csv(files);
    case ReportFormat::token_csv: return to_token_csv(files);
    case ReportFormat::json: return to_json_text(files.front().document) + "\n";
    case ReportFormat::html: break;
  }
  return to_html(page_of(files));
}

std::string lines_for_terminal(const Conclusion& conclusion) {
  std::string text =
      fmt::format("{}\n  {}\n", printable(conclusion.subject), printable(conclusion.headline));
  for (const std::string_view line : lines_in(conclusion.detail)) {
    text += fmt::format("  {}\n", printable(line));
  }
  return text;
}

std::string summary_for_terminal(const ResultFile& file) {
  if (file.kind == ResultKind::comparison) return comparison_for_terminal(file);
  std::string text;
  if (file.runs.size() > 1) {
    std::vector<const BenchRun*> shown;
    shown.reserve(file.runs.size());
    for (const BenchRun& run : file.runs) shown.push_back(&run);
    text = to_terminal(speed_table(shown, file.runs)) + "\n";
  }
  for (const Conclusion& conclusion : judge_runs(file.runs)) text += lines_for_terminal(conclusion);
  return text;
}

}  // namespace plumb
