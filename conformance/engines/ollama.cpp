#include <fmt/core.h>

#include <algorithm>

#include "base/base64.h"
#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/engines/chat.h"
#include "hub/checksum.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

constexpr std::string_view stored_name = "plumbline-trial";

// ollama reads no Jinja. A model names one of its built-in renderers and parsers, or has a Go
// template.
struct OllamaFormat {
  std::string_view family;
  std::string_view parser;
  std::string_view renderer = {};
};

OllamaFormat ollama_format(const Served& served) {
  constexpr OllamaFormat formats[] = {
      {"qwen3", "qwen3-thinking"}, {"qwen3.5", "qwen3.5", "qwen3.5"},
      {"gpt-oss", "harmony"},      {"gemma4", "gemma4", "gemma4-large"},
      {"mistral3", "ministral"},   {"deepseek-v3.1", "deepseek3", "deepseek3.1"},
      {"glm4", "glm-ocr"}};  // The parser of GLM-4.6.
  const auto* found = std::ranges::find(formats, served.scripted_family, &OllamaFormat::family);
  return found == std::end(formats) ? OllamaFormat() : *found;
}

class Ollama final : public Adapter {
 public:
  Ollama(std::unique_ptr<Endpoint> server, std::string model, bool has_template)
      : server_(std::move(server)), model_(std::move(model)), has_template_(has_template) {}

  // The first request loads the model.
  Status connect() {
    version = TRY(server_->get("/api/version"))["version"].text().value_or("");
    capabilities = {
        .generates = true, .counts_prompt = true, .concurrent = true, .takes_images = true};
    // Old versions give no log-probabilities, and none does for a stop token or partial character.
    for (const char* text : {"One two three", "The", "a b c", "Once upon a"}) {
      capabilities.has_top_logprobs = !TRY(complete({{.text = text}, 1, true})).best.empty();
      if (capabilities.has_top_logprobs) break;
    }
    const Json running = TRY(server_->get("/api/ps"));
    for (const Json& each : running["models"].items()) {
      if (each["name"].text() == model_) capabilities.context = each["context_length"].count();
    }
    return {};
  }

  Result<ChatReply> chat(const ChatRequest& request) override {
    return ollama_chat(*server_, request, chat_body(request));
  }

  Result<std::optional<std::string>> chat_prompt(const ChatRequest& request) override {
    if (has_template_) return ollama_chat_prompt(*server_, request, chat_body(request));
    return note(Code::unsupported_feature,
                "ollama would take the template from a Modelfile, and with --launch there is none");
  }

  Result<Reply> complete(const Request& request) override {
    Json::Object options = greedy_options(request.steps);
    options.emplace_back("stop", Json::Array());
    const std::string& png = request.prompt.png;
    Json::Object body = {{"model", model_},    {"prompt", request.prompt.text},
                         {"raw", png.empty()}, {"stream", false},
                         {"truncate", false},  {"shift", false},
                         {"options", options}};
    if (!png.empty()) body.emplace_back("images", Json::Array(1, to_base64(png)));
    if (request.wants_top_logprobs)
      body.insert(body.end(), {{"logprobs", true}, {"top_logprobs", 20}});
    const Json answer = TRY(server_->post("/api/generate", body));
    if (!answer["response"].text()) return bad_reply("lacks its response", answer);
    Reply reply{.text = std::string(*answer["response"].text()),
                .prompt_tokens = answer["prompt_eval_count"].count(),
                .stopped = answer["done_reason"].text() == "stop"};
    if (!answer["logprobs"].items().empty())
      reply.best = TRY(best_in(answer["logprobs"].items().front()));
    return reply;
  }

 private:
  static Json::Object greedy_options(uint64_t steps) {
    return {{"temperature", 0},
            {"num_predict", steps},
            {"repeat_penalty", 1},
            {"presence_penalty", 0},
            {"frequency_penalty", 0}};
  }

  Json::Object chat_body(const ChatRequest& request) const {
    return {{"model", model_},
            {"truncate", false},
            {"shift", false},
            {"options", greedy_options(request.steps)}};
  }

  std::unique_ptr<Endpoint> server_;
  std::string model_;
  bool has_template_;
};

Result<ModelFacts> shown_facts(const Endpoint& server, const std::string& name) {
  const Json shown = TRY(server.post("/api/show", Json::Object{{"model", name}}));
  const Json& keys = shown["model_info"];
  ModelFacts facts{.architecture = std::string(keys["general.architecture"].text().value_or(""))};
  facts.width = keys[facts.architecture + ".embedding_length"].count().value_or(0);
  facts.parameters = keys["general.parameter_count"].count().value_or(0);
  for (const std::string_view line : lines_in(shown["modelfile"].text().value_or(""))) {
    if (line.starts_with("FROM ") && facts.file.empty()) facts.file = trimmed(line.substr(5));
  }
  return facts;
}

// A listed size is that of all layers, so only a smaller or much larger one rules a model out.
Status check_listed(const Endpoint& server, const Json& listed, const Served& served) {
  const ModelFacts facts =
      TRY(shown_facts(server, std::string(listed["name"].text().value_or(""))));
  TRY(check_same_model(served.facts, facts));
  const uint64_t file_bytes = regular_file_size(served.path).value_or(0);
  const uint64_t size = listed["size"].count().value_or(file_bytes);
  const bool has_projector = listed["details"]["families"].items().size() > 1;
  if (size >= file_bytes - file_bytes / 200 &&
      (has_projector || size <= file_bytes + file_bytes / 200 + (64 << 10)))
    return {};
  return failure(Code::wrong_model, "the engine holds another model: the two differ in size",
                 {{"in_model", file_bytes}, {"in_engine", size}});
}

Result<std::string> chosen_model(const Endpoint& server, const Setup& setup, const Served& served) {
  const Json listing = TRY(server.get("/api/tags"));
  if (!listing["models"].is_array()) return bad_reply("lacks a list of models", listing);
  const Json::Array& models = listing["models"].items();
  std::vector<std::string> names;
  for (const Json& model : models) {
    const std::string& name = names.emplace_back(model["name"].text().value_or(""));
    if (setup.is_launched() && name.starts_with(stored_name)) return name;
    if (setup.model_name.empty() ? models.size() == 1 : setup.names(name)) {
      TRY(check_listed(server, model, served));
      return name;
    }
  }
  std::vector<std::string> fitting;
  for (size_t i = 0; i < models.size() && setup.model_name.empty(); ++i) {
    const Status fits = check_listed(server, models[i], served);
    if (fits.ok()) fitting.push_back(names[i]);
    if (!fits.ok() && fits.finding().code != Code::wrong_model &&
        fits.finding().code != Code::engine_refused)
      return fits;
  }
  if (fitting.size() == 1) return fitting.front();
  return unclear_model(fitting.empty() ? names : fitting);
}

// A store of its own with a link to the model, which is neither copied nor hashed.
Result<std::shared_ptr<TemporaryFolder>> store_with(const Served& served) {
  std::shared_ptr<TemporaryFolder> store = TRY(TemporaryFolder::create());
  const OllamaFormat format = ollama_format(served);
  const std::string config = to_json_text(Json::Object{{"model_format", "gguf"},
                                                       {"model_family", served.facts.architecture},
                                                       {"renderer", format.renderer},
                                                       {"parser", format.parser}});
  const auto layer = [](const char* type, std::string_view hashed, uint64_t size) -> Json {
    return Json::Object{
        {"mediaType", type}, {"digest", "sha256:" + sha256_of(hashed)}, {"size", size}};
  };
  TRY(store->link("blobs/sha256-" + sha256_of(served.path), served.path));
  TRY(write_file(join_path(store->path(), "blobs/sha256-" + sha256_of(config)), config));
  const Json manifest = Json::Object{
      {"schemaVersion", 2},
      {"mediaType", "application/vnd.docker.distribution.manifest.v2+json"},
      {"config", layer("application/vnd.docker.container.image.v1+json", config, config.size())},
      {"layers", Json::Array{layer("application/vnd.ollama.image.model", served.path,
                                   regular_file_size(served.path).value_or(0))}}};
  const std::string folder =
      join_path(store->path(), fmt::format("manifests/registry.ollama.ai/library/{}", stored_name));
  TRY(make_folders(folder));
  TRY(write_file(join_path(folder, "latest"), to_json_text(manifest)));
  return store;
}

}  // namespace

Result<std::unique_ptr<Adapter>> ollama_at(std::unique_ptr<Endpoint> server, const Setup& setup,
                                           const Served& served) {
  std::string name = TRY(chosen_model(*server, setup, served));
  const bool has_template = !setup.is_launched() || !ollama_format(served).renderer.empty();
  auto adapter = std::make_unique<Ollama>(std::move(server), std::move(name), has_template);
  TRY(adapter->connect());
  return adapter;
}

Result<std::unique_ptr<Adapter>> open_ollama(const Setup& setup, const Served& served) {
  ServerStart start{"/api/version"};
  if (setup.is_launched()) {
    start.folder = TRY(store_with(served));
    start.variables = {"OLLAMA_HOST=127.0.0.1:{port}", "OLLAMA_MODELS=" + start.folder->path(),
                       "OLLAMA_NOPRUNE=1", "OLLAMA_NO_CLOUD=1"};
  }
  auto server = TRY(reach_server(setup, served, start));
  return ollama_at(std::move(server), setup, served);
}

}  // namespace plumb
