#pragma once

#include "conformance/engines/setup.h"
#include "platform/temporary_folder.h"

namespace plumb {

// A server that speaks JSON. Safe from several threads.
class Endpoint {
 public:
  struct Answer {
    int status = 0;
    std::string body;
  };

  virtual ~Endpoint() = default;

  // An object. Any status but success is engine-refused, with `http_status` among its evidence.
  Result<Json> get(std::string_view path) const;
  Result<Json> post(std::string_view path, const Json& body) const;
  // The objects of a stream, as server-sent events or as lines of JSON.
  Result<Json::Array> post_for_events(std::string_view path, const Json& body) const;

  virtual Result<Answer> exchange(std::string_view path, const std::string* body) const = 0;
  virtual std::string without_key(std::string text) const { return text; }
};

struct ServerStart {
  std::string_view ready_path;
  std::vector<std::string> variables = {};       // NAME=VALUE; these may hold {port}.
  std::shared_ptr<TemporaryFolder> folder = {};  // Kept until the server has ended.
};

// Starts the server if it is ours to start, and waits until it has loaded.
Result<std::unique_ptr<Endpoint>> reach_server(const Setup& setup, const Served& served,
                                               const ServerStart& start);

Result<std::unique_ptr<Adapter>> llama_server_at(std::unique_ptr<Endpoint> server,
                                                 const Setup& setup, const Served& served);
Result<std::unique_ptr<Adapter>> ollama_at(std::unique_ptr<Endpoint> server, const Setup& setup,
                                           const Served& served);
Result<std::unique_ptr<Adapter>> openai_at(std::unique_ptr<Endpoint> server, const Setup& setup,
                                           const Served& served);

// llama-server fails, or gives no log-probabilities, if the sampled token is a partial character.
// The fields returned here prevent that by a bias towards a letter, and change no log-probability.
Result<Json::Object> plain_token_bias(const Endpoint& server, const Json& model);

// What turns off each of llama.cpp's samplers, under its own names. It takes their defaults from
// its flags, and from the GGUF file's general.sampling keys.
Json::Object neutral_llama_sampling();

// The first token's log-probabilities, by OpenAI's chat route. `body` names the model.
Result<Reply> chat_about_image(const Endpoint& server, const Prompt& prompt, Json::Object body);

// What llama-server tells of one model. A router loads it to answer.
struct LlamaModel {
  Json listed;      // Its entry of /v1/models.
  Json properties;  // From /props.
};
Result<LlamaModel> describe_llama_model(const Endpoint& server, const Json& listed);

// The entry of /v1/models that stands for `served`.
Result<Json> listed_model(const Endpoint& server, const Setup& setup, const Served& served);

// For a server with several models, of which none or more than one may be ours.
Finding unclear_model(const std::vector<std::string>& names);

}  // namespace plumb
