#include <fmt/core.h>

#include "base/strings.h"
#include "cli/commands/commands.h"
#include "hub/stored_models.h"

namespace plumb {

Status list_command(const Options& /*options*/, Console& console) {
  std::vector<StoredModel> models = cached_hub_models();
  for (StoredModel& model : ollama_models(console.findings())) models.push_back(std::move(model));
  Json::Array listed;
  std::string text;
  for (const StoredModel& model : models) {
    listed.emplace_back(
        Json::Object{{"name", model.name}, {"bytes", model.bytes}, {"path", model.path}});
    text += fmt::format("{:>10}  {}\n", format_byte_size(model.bytes), printable(model.name));
  }
  console.set("models", std::move(listed));
  if (!models.empty()) return console.print(text);
  return console.print(
      "The Hugging Face cache and the ollama store hold no model. To get a small one:\n"
      "  plumb pull hf:HuggingFaceTB/SmolLM2-135M-Instruct\n");
}

}  // namespace plumb
