#include <fmt/core.h>

#include <map>

#include "base/strings.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "conformance/suite.h"
#include "platform/file.h"

namespace plumb {
namespace {

void keep_cases_named(std::string_view part, std::vector<Case>& cases) {
  std::erase_if(cases, [&](const Case& each) { return each.name.find(part) == std::string::npos; });
}

Result<Suite> choose_suite(const Options& options, Console& console) {
  if (options.model.empty()) {
    if (options.golden) return failure(Code::bad_usage, "--golden needs a MODEL");
    Suite suite = TRY(embedded_suite(options.placement));
    if (options.precision_given) {
      const std::string part = fmt::format("/{}/", precision_name(options.placement.precision));
      keep_cases_named(part, suite.cases);
    }
    return suite;
  }
  std::optional<Golden> golden;
  if (options.golden) {
    const SourcePtr source = TRY(open_file(*options.golden));
    golden = TRY(read_golden(source));
  }
  const auto files = TRY(open_files(options, console));
  console.set("model", file_name(files->name()));
  return model_suite(*files, std::move(golden), options.placement, console.findings());
}

struct Results {
  Json::Array cases;
  std::map<Verdict, size_t> counts;
};

Status run_cases(const std::vector<Case>& cases, Results& results, Console& console) {
  using enum Console::Colour;
  constexpr Console::Colour colours[] = {green, red, yellow};
  size_t name_width = 0;
  for (const Case& each : cases) name_width = std::max(name_width, each.name.size());
  for (const Case& each : cases) {
    const Judgement judgement = TRY(run_case(each, console.findings()));
    const std::string_view verdict = verdict_name(judgement.verdict);
    ++results.counts[judgement.verdict];
    results.cases.emplace_back(
        Json::Object{{"name", each.name}, {"verdict", verdict}, {"detail", judgement.detail}});
    TRY(console.print(fmt::format(
        "{}  {:{}}  {}\n", Console::coloured(verdict, colours[static_cast<int>(judgement.verdict)]),
        each.name, name_width, printable(judgement.detail))));
  }
  return {};
}

}  // namespace

Status conform_command(const Options& options, Console& console) {
  Suite suite = TRY(choose_suite(options, console));
  console.set("placement", to_json(suite.placement));
  std::vector<Case>& cases = suite.cases;
  keep_cases_named(options.filter, cases);

  Results results;
  const Status finished = run_cases(cases, results, console);
  console.set("version", version());
  console.set("cases", std::move(results.cases));
  TRY(finished);

  const size_t passed = results.counts[Verdict::pass];
  const size_t failed = results.counts[Verdict::fail];
  TRY(console.print(fmt::format("{} passed, {} failed, {} skipped\n", passed, failed,
                                results.counts[Verdict::skip])));
  if (failed != 0) {
    console.findings().push_back(failure(Code::conformance_failed,
                                         fmt::format("{} of {} cases failed", failed, cases.size()),
                                         {{"failed", failed}}));
  } else if (passed == 0) {
    console.findings().push_back(note(Code::conformance_failed, "no case could be judged",
                                      {{"filter", options.filter}},
                                      "use a wider --filter, or see why the cases were skipped"));
    console.could_not_judge();
  }
  return {};
}

}  // namespace plumb
