// `convert` and `synth`, which differ only in where the model comes from.

#include "load/convert.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "load/synth.h"
#include "platform/cpu.h"

namespace plumb {
namespace {

Status write_model(const Model& model, Metadata metadata, const Options& options,
                   Console& console) {
  if (options.out.ends_with(".m") || options.out.ends_with(".safetensors")) {
    return failure(Code::unsupported_feature, "only GGUF files can be written",
                   {{"file", options.out}}, "end the name in .gguf");
  }
  console.show_findings();
  const Conversion conversion{options.type, options.output_type, options.out,
                              options.placement.threads.value_or(usable_cores())};
  const uint64_t bytes = TRY(convert_to_gguf(model, std::move(metadata), conversion,
                                             console.progress(), console.findings()));
  console.set("path", options.out);
  console.set("type", options.type->name);
  console.set("bytes", bytes);
  console.log(fmt::format("wrote {}: {}, {}\n", printable(options.out), options.type->name,
                          format_byte_size(bytes)));
  return {};
}

}  // namespace

Status convert_command(const Options& options, Console& console) {
  const auto files = TRY(open_files(options, console));
  const Model model = TRY(files->model(console.findings()));
  TRY(check_output_is_not_input(options, model));
  Metadata metadata = TRY(files->gguf_metadata(model, console.findings()));
  return write_model(model, std::move(metadata), options, console);
}

Status synth_command(const Options& options, Console& console) {
  const NamedShape* named = find_named_shape(options.shape);
  if (named == nullptr) {
    return failure(Code::bad_usage, "--shape names no known shape", {{"shape", options.shape}},
                   "use one of " + comma_list(named_shapes(), [](auto& s) { return s.name; }));
  }
  const Model model = synthetic_model(*named, options.weights_seed);
  const Vocabulary vocabulary = synthetic_vocabulary(model.shape.vocabulary);
  Metadata metadata = TRY(describe_for_gguf(model, &vocabulary, console.findings()));
  metadata.set("general.name",
               Value::of(fmt::format("synthetic {}, seed {}", named->name, options.weights_seed)));
  return write_model(model, std::move(metadata), options, console);
}

}  // namespace plumb
