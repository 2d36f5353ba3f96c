#pragma once

#include "conformance/engines/adapter.h"
#include "conformance/engines/identity.h"

namespace plumb {

struct Setup;

// What an engine is to load, or should be holding.
struct Served {
  std::string path;
  std::string tokenizer = {};  // A .t file.
  std::string projector = {};
  ModelFacts facts = {};
  std::string scripted_family = {};  // If it is the suite's scripted model of that family.
};

struct EngineKind {
  std::string_view name;
  std::string_view usual_url;  // Empty for a program that is no server.
  Result<std::unique_ptr<Adapter>> (*open)(const Setup& setup, const Served& served);
  bool loads_gguf = true;  // Else .m files.
  bool loads_shards = true;

  bool is_server() const { return !usual_url.empty(); }
};

// An engine and its settings, as the user gave them.
struct Setup {
  // `engine` is KIND[=URL] or KIND=COMMAND.
  static Result<Setup> parse(const std::string& engine, const std::optional<std::string>& launch);
  // Another of the same kind: KIND=..., or a bare URL or command.
  Result<Setup> other(const std::string& given) const;

  bool is_launched() const { return !command.empty(); }
  bool names(const std::string& listed) const {
    return listed == model_name || listed == model_name + ":latest";
  }
  bool takes_projector() const;
  double seconds_for(const Served& served) const;
  // The factor on that for a prompt of this length; 1 if the user has set the timeout.
  double patience_for(uint64_t tokens) const;
  Result<std::unique_ptr<Adapter>> open(const Served& served) const {
    return kind->open(*this, served);
  }

  // The command, with its {model}, {tokenizer}, {mmproj} and {port} filled in.
  std::vector<std::string> words_for(const Served& served, uint16_t port = 0) const;
  bool mentions(std::string_view placeholder) const;

  // Mask the API key in an engine's output. The second masks only an echoed Authorization header,
  // so it is safe on replies that are compared, where a key such as "none" may be the model's word.
  std::string without_key(std::string text) const;
  std::string without_credentials(std::string text) const;

  const EngineKind* kind = nullptr;
  std::string url;  // May be empty, or hold {port}, if it is launched.
  std::vector<std::string> command;
  std::string model_name = {};
  std::string api_key = {};
  std::optional<double> timeout = {};
  uint64_t nodes = 1;  // These two are distributed-llama's.
  std::vector<std::string> workers = {};
};

Result<std::unique_ptr<Adapter>> open_llama_server(const Setup& setup, const Served& served);
Result<std::unique_ptr<Adapter>> open_ollama(const Setup& setup, const Served& served);
Result<std::unique_ptr<Adapter>> open_openai(const Setup& setup, const Served& served);
Result<std::unique_ptr<Adapter>> open_dllama(const Setup& setup, const Served& served);
Result<std::unique_ptr<Adapter>> open_command(const Setup& setup, const Served& served);

}  // namespace plumb
