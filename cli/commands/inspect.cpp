#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/inputs.h"

namespace plumb {
namespace {

Json tensor_json(const StoredTensor& tensor) {
  return Json::Object{{"name", tensor.name},
                      {"type", tensor.type_name},
                      {"shape", Json::list(tensor.sizes)},
                      {"file", tensor.source->name()},
                      {"offset", tensor.bytes.begin},
                      {"bytes", tensor.bytes.size()}};
}

std::string tensor_line(const StoredTensor& tensor) {
  return fmt::format("  {:48} {:7} {:18} {:>10}\n", printable(shortened(tensor.name, 200)),
                     printable(shortened(tensor.type_name, 20)),
                     to_json_text(Json::list(tensor.sizes)), format_byte_size(tensor.bytes.size()));
}

}  // namespace

Status inspect_command(const Options& options, Console& console) {
  console.count_traffic();
  const auto files = TRY(open_files(options, console, Wanted::headers));
  const Json settings = TRY(files->settings());
  const std::vector<StoredTensor> tensors = TRY(files->tensors());

  uint64_t parameters = 0;
  uint64_t bytes = 0;
  Json::Array listed;
  std::string lines;
  for (const StoredTensor& tensor : tensors) {
    parameters += element_count(tensor.sizes).value_or(0);
    bytes += tensor.bytes.size();
    listed.push_back(tensor_json(tensor));
    lines += tensor_line(tensor);
  }
  console.set("format", files->format());
  console.set("parameters", parameters);
  console.set("tensor_bytes", bytes);
  console.set("metadata", settings);
  console.set("tensors", std::move(listed));

  // Looking at a model that will not run is the point, so only a damaged file is an error here.
  Findings found;
  const auto keep = [&](const Status& status) {
    if (!status.ok()) found.insert(found.begin(), status.finding());
  };
  if (options.tokenizer) keep(files->vocabulary(found).status());
  const Status loads = checked_model(*files, found).status();
  if (loads.ok() || loads.finding().code != Code::wrong_file_role) keep(loads);
  const bool damaged = !first_error(files->faults()).ok();
  for (Finding& finding : found) {
    if (!damaged && finding.severity == Severity::error) finding.severity = Severity::warning;
    console.findings().push_back(std::move(finding));
  }

  std::string text =
      fmt::format("{}: {}, {} tensors, {} parameters, {}\n\nmetadata\n", printable(files->name()),
                  files->format(), tensors.size(), parameters, format_byte_size(bytes));
  for (const auto& [key, value] : settings.members()) {
    text += fmt::format("  {} = {}\n", printable(shortened(key, 200)),
                        printable(shortened(to_json_text(value), 120)));
  }
  return console.print(text + "\ntensors (fastest axis first)\n" + lines);
}

}  // namespace plumb
