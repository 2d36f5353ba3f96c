// `convert` and `synth`, which differ only in where the model comes from.

#include "load/convert.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/inputs.h"
#include "cli/output_guard.h"
#include "conformance/scripted/scripted_model.h"
#include "load/synth.h"
#include "platform/cpu.h"

namespace plumb {
namespace {

bool writes_dllama(const Options& options) { return options.out.ends_with(".m"); }

Result<Conversion> conversion_for(const Options& options) {
  if (options.out.ends_with(".t") || options.out.ends_with(".safetensors")) {
    return failure(Code::unsupported_feature, "only GGUF and .m files can be written",
                   {{"file", options.out}}, "end the name in .gguf, or in .m for a .m and a .t");
  }
  return Conversion{options.type, options.output_type, options.out,
                    options.placement.threads.value_or(usable_cores()), options.mixed};
}

void report_written(const Conversion& conversion, uint64_t bytes, Console& console) {
  console.set("path", conversion.path);
  const std::string type = std::string(conversion.type->name) + (conversion.mixed ? "_M" : "");
  console.set("type", type);
  console.set("bytes", bytes);
  console.log(
      fmt::format("wrote {}: {}, {}\n", printable(conversion.path), type, format_byte_size(bytes)));
}

Status write_gguf_model(const Model& model, Metadata metadata, const Options& options,
                        Console& console) {
  const Conversion conversion = TRY(conversion_for(options));
  console.show_findings();
  const uint64_t bytes = TRY(convert_to_gguf(model, std::move(metadata), conversion,
                                             console.progress(), console.findings()));
  report_written(conversion, bytes, console);
  return {};
}

Status write_dllama_model(const Model& model, const Vocabulary* vocabulary, const Options& options,
                          Console& console) {
  const Conversion conversion = TRY(conversion_for(options));
  if (vocabulary != nullptr)
    TRY(check_older_tokenizer(options.out, *vocabulary, model.config.vocabulary));
  console.show_findings();
  const uint64_t bytes =
      TRY(convert_to_dllama(model, vocabulary, conversion, console.progress(), console.findings()));
  report_written(conversion, bytes, console);
  if (vocabulary == nullptr) return {};
  const std::string tokenizer_path = dllama_tokenizer_path(options.out);
  console.set("tokenizer_path", tokenizer_path);
  console.log(fmt::format("wrote {}\n", printable(tokenizer_path)));
  return {};
}

Status synth_scripted(const Options& options, const std::string& script, Console& console) {
  const Conversion conversion = TRY(conversion_for(options));
  const auto is_fine = [](const TensorType* type) {
    return type == nullptr ||
           std::ranges::any_of(std::array{TypeId::f32, TypeId::f16, TypeId::bf16, TypeId::q8_0},
                               [&](TypeId id) { return type == &tensor_type(id); });
  };
  if (writes_dllama(options) || !is_fine(conversion.type) || !is_fine(conversion.output_type))
    return failure(Code::bad_usage, "a scripted model is a GGUF file in f32, f16, bf16 or q8_0");
  const ScriptedFamily family = TRY(scripted_family(options.chat_template.value_or("qwen3")));
  std::vector<Script> scripts = {{script}};
  if (options.script_after_result)
    scripts.push_back({*options.script_after_result, family.result_cue});
  const ScriptedModel scripted = TRY(scripted_model(family, scripts));
  report_written(conversion, TRY(write_scripted_model(scripted, conversion)), console);
  return {};
}

}  // namespace

Status convert_command(const Options& options, Console& console) {
  const auto files = TRY(open_files(options, console, Wanted::whole_model, ModelfileUse::copy));
  const Model model = TRY(checked_model(*files, console.findings()));
  if (!writes_dllama(options)) {
    Metadata metadata = TRY(files->gguf_metadata(model, console.findings()));
    return write_gguf_model(model, std::move(metadata), options, console);
  }
  if (!files->has_vocabulary()) return write_dllama_model(model, nullptr, options, console);
  const auto tokenizer = TRY(open_tokenizer(*files, console.findings()));
  return write_dllama_model(model, &tokenizer->vocabulary(), options, console);
}

Status synth_command(const Options& options, Console& console) {
  if (options.script) return synth_scripted(options, *options.script, console);
  if (options.shape.empty()) return failure(Code::bad_usage, "--shape or --script is required");
  const NamedShape* named = find_named_shape(options.shape);
  if (named == nullptr) {
    return failure(Code::bad_usage, "--shape names no known shape", {{"shape", options.shape}},
                   "use one of " + comma_list(named_shapes(), [](auto& s) { return s.name; }));
  }
  Model model = synthetic_model(*named, options.weights_seed);
  seed_unencodable(model, TRY(conversion_for(options)), options.weights_seed);
  const Vocabulary vocabulary = synthetic_vocabulary_for(model);
  if (writes_dllama(options)) return write_dllama_model(model, &vocabulary, options, console);
  Metadata metadata = TRY(describe_for_gguf(model, &vocabulary, console.findings()));
  metadata.set("general.name", Value::of(fmt::format("{}{}, seed {}", synthetic_name_prefix,
                                                     named->name, options.weights_seed)));
  return write_gguf_model(model, std::move(metadata), options, console);
}

}  // namespace plumb
