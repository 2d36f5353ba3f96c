#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/token_id.h"
#include "chat/replies/tool_call.h"
#include "conformance/replay/arithmetic.h"

namespace plumb {

// What an engine's interface offers. A case that needs more is a skip.
struct Capabilities {
  bool takes_ids = false;
  bool only_chats = false;        // A prompt's text becomes a user's message.
  bool has_top_logprobs = false;  // Top log-probabilities of the next token.
  bool generates = false;
  bool tokenizes = false;
  bool counts_prompt = false;
  bool controls_cache = false;  // It honours Request::fresh.
  bool concurrent = false;
  bool takes_images = false;  // Its interface does; its model may not.
  bool same_bits = false;     // It promises identical bits, so any variation is a fault.
  std::optional<uint64_t> context;
  std::optional<FloatFormat> floats;  // If they do not follow from the weights.

  // For an engine that only scores texts: the ids that it makes of one.
  std::function<std::vector<TokenId>(std::string_view)> scored_ids;
  double probability_step = 0;     // Of the scores that it prints.
  size_t longest_text = SIZE_MAX;  // In bytes.
  uint64_t most_scored_tokens = UINT64_MAX;
};

// An engine that takes ids is given those, unless there are none.
struct Prompt {
  std::vector<TokenId> ids;
  std::string text;
  std::string png;  // If not empty, this image and the text are a user's message.
};

// Always greedy.
struct Request {
  Prompt prompt;
  uint64_t steps = 1;
  bool wants_top_logprobs = false;  // Top log-probabilities of the first step; the rest is ignored.
  bool fresh = false;               // The engine must not reuse its prompt cache.
};

struct NamedToken {
  std::optional<TokenId> id;
  std::string bytes;
  double log_probability = 0;  // NaN if the engine's was no number.
};

struct Reply {
  std::optional<std::string> text;
  std::optional<std::vector<TokenId>> ids;
  std::vector<NamedToken> best;
  std::optional<uint64_t> prompt_tokens;
  bool truncated = false;  // It says that it has cut the prompt.
  bool stopped = false;    // At a stop token.
  uint64_t drafted = 0;    // Tokens that it says it has guessed ahead.
};

// Always greedy. Messages and tools are in OpenAI's form.
struct ChatRequest {
  Json::Array messages;
  Json::Array tools = {};
  Json schema = {};  // Of the content, or null.
  bool thinking = false;
  bool streams = false;
  uint64_t steps = 256;
  bool wants_top_logprobs = false;
};

// A stream's pieces are joined.
struct ChatReply {
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string finish_reason;  // In OpenAI's words.
  std::optional<uint64_t> prompt_tokens;
  std::vector<NamedToken> best;  // For the first token.
};

// The client for an engine with a loaded model. An error message from it becomes engine-refused.
class Adapter {
 public:
  virtual ~Adapter() = default;

  // Safe from several threads if the engine is `concurrent`.
  virtual Result<Reply> complete(const Request& request);
  virtual Result<std::vector<TokenId>> tokenize(const std::string& text);  // With any BOS.
  // These two are for servers. The prompt is nothing if the engine does not show it.
  virtual Result<ChatReply> chat(const ChatRequest& request);
  virtual Result<std::optional<std::string>> chat_prompt(const ChatRequest& request);
  // The probability of each token after the first.
  virtual Result<std::vector<double>> score(const std::string& text);

  virtual bool knows_stop_tokens() const { return true; }

  Capabilities capabilities;
  std::string version;
  bool has_projector = false;
  Findings doubts;  // Warnings that it may hold another model.
};

Finding bad_reply(std::string_view what, const Json& reply = {});
Result<std::vector<TokenId>> ids_in(const Json& list);

// An entry with `top_logprobs`, as chat replies, llama-server and ollama have for each token.
Result<std::vector<NamedToken>> best_in(const Json& entry);

}  // namespace plumb
