#pragma once

#include "conformance/engines/identity.h"
#include "conformance/replay/replay.h"
#include "hub/tests/mock_server.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

enum class MockKind : uint8_t {
  llama_server,
  ollama,
  vllm,          // The others are OpenAI-style too.
  legacy_shape,  // At most 5 log-probabilities, by text; it refuses fields that it does not know.
  chat_shape,    // On the completions route.
  text_only,
  chat_only
};

struct Quirks {
  std::string key;
  bool writes_hashes = false;
  bool cuts_silently = false;
  bool doubles_bos = false;
  bool drops_spaces = false;
  bool ignores_stop = false;
  float logit_scale = 1;
  enum class Draft : uint8_t { none, sound, accepts_wrongly, keeps_rejected } draft = Draft::none;
};

// Our own engine behind another engine's API. It throws if the model does not load.
class MockEngine {
 public:
  static constexpr uint64_t context = 128;

  MockEngine(const std::string& path, MockKind mock_kind, Quirks quirks = {});

  MockReply reply(const MockRequest& request);
  Json command_reply(const Json& request);
  const std::vector<float>& log_probabilities(const std::vector<TokenId>& ids);

 private:
  struct Completion {
    size_t prompt_tokens = 0;
    std::vector<TokenId> ids;
    std::string text;
    bool stopped = false;
    std::vector<float> first_row;
  };

  std::vector<TokenId> ids_of(const Json& prompt, bool with_bos = true) const;
  std::optional<Completion> complete(std::vector<TokenId> ids, const Json& steps);
  Json best_entries(const Completion& done, uint64_t count, bool with_ids) const;
  Json best_map(const Completion& done, uint64_t count, bool by_id) const;
  Json listing() const;
  MockReply as_llama_server(const std::string& path, const Json& body);
  MockReply as_ollama(const std::string& path, const Json& body);
  MockReply as_completions(const Json& body);
  MockReply as_chat(const Json& body);

  bool holds_rejected_guess_ = false;
  std::string path_;
  MockKind mock_kind_;
  Quirks quirks_;
  Model model_;
  ModelFacts facts_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<Replay> replay_;
  std::map<std::vector<TokenId>, std::vector<float>> rows_;
};

}  // namespace plumb
