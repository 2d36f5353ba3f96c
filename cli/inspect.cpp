#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "cli/commands.h"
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
  const auto files = TRY(open_files(options, console));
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

  // Looking at a file that will not run is the point, so why it will not is only a warning here.
  const auto warn_unless = [&](const Status& status) {
    if (status.ok()) return;
    console.findings().push_back(status.finding());
    console.findings().back().severity = Severity::warning;
  };
  warn_unless(files->model(console.findings()).status());
  if (options.tokenizer) warn_unless(files->vocabulary(console.findings()).status());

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
