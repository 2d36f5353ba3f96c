#include "perf/report/report.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "base/strings.h"
#include "cli/commands/commands.h"
#include "platform/output_file.h"

namespace plumb {

// The exit status says whether the report was written, not whether the results in it passed.
Status report_command(const Options& options, Console& console) {
  const ReportFormat format = TRY(report_format_for(options.out, options.format));
  if (format == ReportFormat::json) {
    return failure(Code::bad_usage, "a report is written as .html, .md or .csv",
                   {{"file", options.out}});
  }
  std::vector<ResultFile> files;
  size_t runs = 0;
  for (const std::string& path : options.result_files) {
    std::vector<ResultFile> found = TRY(read_results(path));
    for (ResultFile& file : found) runs += files.emplace_back(std::move(file)).runs.size();
    if (runs > limits::benchmark_runs) {
      return failure(Code::limit_exceeded, "these files have more runs than the limit",
                     {{"limit", limits::benchmark_runs}}, "report on a part of them");
    }
  }
  TRY(write_file(options.out, write_report(files, format)));

  Json::Array verdict;
  std::string text;
  for (const Conclusion& conclusion : judge_results(files)) {
    verdict.push_back(to_json(conclusion));
    text += lines_for_terminal(conclusion);
  }
  console.set("verdict", std::move(verdict));
  console.set("path", options.out);
  if (options.out == standard_output) return {};
  return console.print(fmt::format("{}Report: {}\n", text, printable(options.out)));
}

}  // namespace plumb
