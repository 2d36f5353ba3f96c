#pragma once

#include "chat/replies/tool_call.h"
#include "generate/sequence.h"

namespace plumb::server {

struct OutputToken {
  TokenId id = 0;
  std::string bytes;  // What it adds to the text.
  Logprobs logprobs;
  bool ends_reply = false;  // A stop token.
};

// What a finished choice has cost.
struct Costs {
  uint64_t reused_tokens = 0;
  uint64_t generated_tokens = 0;
  double queue_ms = 0;
  Timing prompt;
  Timing generation;
  DraftCounts draft;
};

// The next part of one choice of a reply.
struct ReplyChunk {
  size_t choice = 0;
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;  // Each is whole.
  std::vector<OutputToken> tokens;
  std::vector<Logprobs> prompt_logprobs;  // In a choice's first piece, if they were asked for.
  std::string_view finish_reason;         // In a choice's last piece, as are the costs.
  Costs costs;
  Findings warnings;
};

}  // namespace plumb::server
