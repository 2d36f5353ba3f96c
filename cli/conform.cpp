#include <fmt/core.h>

#include "base/version.h"
#include "cli/case_runner.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "conformance/suite.h"
#include "platform/file.h"

namespace plumb {
namespace {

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

}  // namespace

Status conform_command(const Options& options, Console& console) {
  Suite suite = TRY(choose_suite(options, console));
  console.set("placement", to_json(suite.placement));
  console.set("version", version());
  return run_cases(std::move(suite.cases), options.filter, console);
}

}  // namespace plumb
