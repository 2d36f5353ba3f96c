#include "conformance/transformers_golden.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "conformance/embedded.h"
#include "platform/child_process.h"
#include "platform/file.h"
#include "platform/memory.h"
#include "platform/output_file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace plumb {
namespace {

Finding transformers_cannot(std::string_view reason) {
  return note(Code::unsupported_feature,
              fmt::format("transformers gives no reference: {}", shortened(reason, 300)));
}

Result<std::string> unpacked(std::string_view name, const TemporaryFolder& folder) {
  std::string path = join_path(folder.path(), name);
  const SourcePtr source = TRY(open_embedded(name));
  TRY(write_file(path, TRY(read_all(*source, source->size()))));
  return path;
}

}  // namespace

Result<Golden> golden_from_transformers(const std::string& model, uint64_t parameters) {
  if (parameters > available_memory().value_or(UINT64_MAX) / sizeof(float))
    return transformers_cannot("the model does not fit in memory in f32");
  const std::string python = environment_variable("PLUMB_PYTHON")
                                 .value_or(own_shell == Shell::windows ? "python" : "python3");
  const auto folder = TRY(TemporaryFolder::create());
  const std::string out = join_path(folder->path(), "transformers.golden");
  const auto child =
      start_program({python, TRY(unpacked("golden.py", *folder)), "--text",
                     TRY(unpacked("golden_text.txt", *folder)), "--out", out, "--", model});
  if (!child.ok()) return transformers_cannot(python + " cannot be started; set PLUMB_PYTHON");
  const ProcessEnd end = TRY((*child)->finish(600 + static_cast<double>(parameters) / 2e6));
  if (end.problem.empty() && path_exists(out)) return read_golden(TRY(open_file(out)));
  const std::vector<std::string_view> lines = lines_in(trimmed(end.errors));
  const std::string_view last =
      lines.empty() ? std::string_view(end.problem) : trimmed(lines.back());
  if (!last.starts_with("ModuleNotFoundError")) return transformers_cannot(last);
  return transformers_cannot(fmt::format(
      "{}; install the wheel with [transformers], or name a Python that has it in PLUMB_PYTHON",
      last));
}

}  // namespace plumb
