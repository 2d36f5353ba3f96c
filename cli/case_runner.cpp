#include "cli/case_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/strings.h"

namespace plumb {
namespace {

struct Results {
  Json::Array cases;
  std::map<Verdict, size_t> counts;
};

Status run_each(const std::vector<Case>& cases, Results& results, Console& console) {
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

void keep_cases_named(std::string_view part, std::vector<Case>& cases) {
  std::erase_if(cases, [&](const Case& each) { return each.name.find(part) == std::string::npos; });
}

Status run_cases(std::vector<Case> cases, const std::string& filter, Console& console) {
  keep_cases_named(filter, cases);

  Results results;
  const Status finished = run_each(cases, results, console);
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
                                      {{"filter", filter}},
                                      "use a wider --filter, or see why the cases were skipped"));
    console.could_not_judge();
  }
  return {};
}

}  // namespace plumb
