#include "load/modelfile.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "chat/chat_template.h"
#include "diagnose/plausibility/chat_formats.h"
#include "hub/ollama.h"
#include "load/forwarding_files.h"
#include "tokenizer/vocab/suggested_sampling.h"

namespace plumb {
namespace {

// They say where and how fast ollama computes, and not what.
constexpr std::string_view placement_parameters[] = {
    "low_vram", "main_gpu", "num_batch", "num_gpu", "num_thread", "numa", "use_mlock", "use_mmap"};

constexpr std::pair<std::string_view, std::string_view> flags_of_parameters[] = {
    {"temperature", "--temperature"},
    {"top_k", "--top-k"},
    {"top_p", "--top-p"},
    {"min_p", "--min-p"},
    {"repeat_penalty", "--repeat-penalty"},
    {"seed", "--seed"},
    {"num_ctx", "--ctx"},
    {"num_predict", "--steps"}};

struct Modelfile {
  std::optional<std::string> adapter;
  std::optional<std::string> system;
  Json::Array messages;
  std::vector<std::string> stops;
  Json::Object parameters;  // Those that bear on the output, but for `stop`.
  std::vector<std::string> unknown_layers;
  bool has_template = false;
  std::string go_template;  // Empty if it cannot be read, since only ollama runs it.
};

Finding bad_layer(const OllamaLayer& layer, std::string_view expected) {
  return failure(Code::bad_metadata,
                 fmt::format("the model's {} layer is not {}", layer.kind, expected),
                 {{"file", layer.path}}, "create the model again with ollama");
}

Status read_parameters(const OllamaLayer& layer, Modelfile& modelfile) {
  const Json parameters = TRY(parse_json(TRY(read_ollama_blob(layer)), layer.path));
  const Json& stops = parameters["stop"];
  if (!parameters.is_object() || !(stops.is_null() || stops.is_array())) {
    return bad_layer(layer, "an object with a list as `stop`");
  }
  for (const Json& stop : stops.items()) {
    if (!stop.text()) return bad_layer(layer, "an object with strings as `stop`");
    if (!stop.text()->empty()) modelfile.stops.emplace_back(*stop.text());
  }
  for (const auto& [name, value] : parameters.members()) {
    if (name != "stop" && std::ranges::count(placement_parameters, name) == 0) {
      modelfile.parameters.emplace_back(name, value);
    }
  }
  return {};
}

Status read_messages(const OllamaLayer& layer, Modelfile& modelfile) {
  const Json messages = TRY(parse_json(TRY(read_ollama_blob(layer)), layer.path));
  if (!messages.is_array()) return bad_layer(layer, "a list");
  for (const Json& message : messages.items()) {
    const auto role = message["role"].text();
    const auto content = message["content"].text();
    if (!role || !content) return bad_layer(layer, "a list of messages with role and content");
    modelfile.messages.push_back(chat_message(*role, *content));
  }
  return {};
}

Result<Modelfile> read_modelfile(const std::string& name) {
  constexpr std::string_view harmless_layers[] = {"model", "projector", "draft", "license"};
  Modelfile modelfile;
  for (const OllamaLayer& layer : TRY(ollama_layers(name))) {
    if (layer.kind == "adapter") {
      modelfile.adapter = layer.path;
    } else if (layer.kind == "system") {
      if (layer.bytes != 0) modelfile.system = TRY(read_ollama_blob(layer));
    } else if (layer.kind == "params") {
      TRY(read_parameters(layer, modelfile));
    } else if (layer.kind == "messages") {
      TRY(read_messages(layer, modelfile));
    } else if (layer.kind == "template" || layer.kind == "prompt") {
      modelfile.has_template = true;
      if (auto text = read_ollama_blob(layer); text.ok()) modelfile.go_template = text.take();
    } else if (std::ranges::count(harmless_layers, layer.kind) == 0 &&
               !layer.kind.ends_with("+json")) {  // Another manifest.
      modelfile.unknown_layers.push_back(layer.kind);
    }
  }
  return modelfile;
}

Finding unapplied_parameters(const std::string& name, const Json& parameters) {
  std::string flags;
  for (const auto& [parameter, flag] : flags_of_parameters) {
    const Json& value = parameters[parameter];
    if (value.number().value_or(-1) >= 0) flags += fmt::format(" {} {}", flag, to_json_text(value));
  }
  return warning(
      Code::unsupported_feature,
      "the parameters of the Modelfile are not applied, but for serve's sampling defaults",
      {{"model", name}, {"parameters", parameters}},
      flags.empty() ? "expect other text than ollama's"
                    : "to come near ollama's text, give" + flags);
}

void report_unused_parts(const Modelfile& modelfile, const std::string& name, ModelfileUse use,
                         Findings& warnings) {
  if (!modelfile.unknown_layers.empty()) {
    warnings.push_back(
        warning(Code::unknown_setting, "the manifest has layers of an unknown kind",
                {{"model", name}, {"layers", Json::list(modelfile.unknown_layers)}}));
  }
  if (use == ModelfileUse::obey) {
    if (!modelfile.parameters.empty())
      warnings.push_back(unapplied_parameters(name, modelfile.parameters));
    if (!modelfile.has_template) return;
    warnings.push_back(note(Code::unsupported_feature,
                            "chat uses the GGUF file's template, and not the Modelfile's TEMPLATE",
                            {{"model", name}},
                            "if you wrote that TEMPLATE, give --chat-template the same in Jinja"));
    return;
  }
  std::vector<std::string> parts;
  if (modelfile.system) parts.emplace_back("SYSTEM");
  if (!modelfile.messages.empty()) parts.emplace_back("MESSAGE");
  if (!modelfile.stops.empty() || !modelfile.parameters.empty()) parts.emplace_back("PARAMETER");
  if (modelfile.has_template) parts.emplace_back("TEMPLATE");
  if (parts.empty() || use != ModelfileUse::copy) return;
  warnings.push_back(warning(Code::unsupported_feature,
                             "the copy has the weights and the tokenizer, but not the Modelfile",
                             {{"model", name}, {"left_out", Json::list(parts)}},
                             "`ollama show --modelfile` prints it, to use with the copy"));
}

// Special tokens are never shown, so a stop string that is one could not be found in the text.
void add_stops(const std::vector<std::string>& stops, Vocabulary& vocabulary) {
  for (const std::string& stop : stops) {
    const size_t id = std::ranges::find(vocabulary.tokens, stop) - vocabulary.tokens.begin();
    if (id >= vocabulary.kinds.size() || !is_special(vocabulary.kinds[id])) {
      vocabulary.stop_strings.push_back(stop);
    } else if (std::ranges::count(vocabulary.stop_tokens, id) == 0) {
      vocabulary.stop_tokens.push_back(static_cast<TokenId>(id));
    }
  }
  std::ranges::sort(vocabulary.stop_tokens);
}

class WithModelfile final : public ForwardingFiles {
 public:
  WithModelfile(std::unique_ptr<ModelFiles> files, Modelfile modelfile, std::string model)
      : ForwardingFiles(std::move(files)),
        modelfile_(std::move(modelfile)),
        model_(std::move(model)) {}

  Result<Model> model(Findings& warnings) const override {
    Model base = TRY(files_->model(warnings));
    if (!modelfile_.adapter) return base;
    return failure(Code::unsupported_feature,
                   "the model has a LoRA adapter, which Plumbline does not apply",
                   {{"file", name()}, {"adapter", *modelfile_.adapter}},
                   "merge the adapter into the model, or name this file to run the base model");
  }

  Result<Vocabulary> vocabulary(Findings& warnings) const override {
    Vocabulary vocabulary = TRY(files_->vocabulary(warnings));
    std::ranges::move(
        check_modelfile_format(modelfile_.go_template, modelfile_.stops, vocabulary, model_),
        std::back_inserter(warnings));
    vocabulary.default_system = modelfile_.system;
    vocabulary.first_messages = modelfile_.messages;
    add_stops(modelfile_.stops, vocabulary);
    add_ollama_sampling(modelfile_.parameters, vocabulary.sampling);
    return vocabulary;
  }

 private:
  Modelfile modelfile_;
  std::string model_;  // As the user named it.
};

}  // namespace

Result<std::unique_ptr<ModelFiles>> with_modelfile(std::unique_ptr<ModelFiles> files,
                                                   const std::string& name, ModelfileUse use,
                                                   Findings& warnings) {
  Modelfile modelfile = TRY(read_modelfile(name));
  report_unused_parts(modelfile, name, use, warnings);
  if (use != ModelfileUse::obey) modelfile = {.adapter = modelfile.adapter};
  return std::unique_ptr<ModelFiles>(
      std::make_unique<WithModelfile>(std::move(files), std::move(modelfile), name));
}

}  // namespace plumb
