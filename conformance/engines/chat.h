#pragma once

#include "conformance/engines/endpoint.h"

// The chat routes of servers. `body` has the model's name and the sampling.
namespace plumb {

Result<ChatReply> openai_chat(const Endpoint& server, const ChatRequest& request,
                              Json::Object body);
// By llama.cpp's /apply-template. Nothing if the server lacks that.
Result<std::optional<std::string>> openai_chat_prompt(const Endpoint& server,
                                                      const ChatRequest& request,
                                                      Json::Object body);

Result<ChatReply> ollama_chat(const Endpoint& server, const ChatRequest& request,
                              Json::Object body);
Result<std::optional<std::string>> ollama_chat_prompt(const Endpoint& server,
                                                      const ChatRequest& request,
                                                      Json::Object body);

// As templates and ollama take them: the arguments of calls are objects, not JSON in strings.
Json::Array with_parsed_arguments(const Json::Array& messages);

}  // namespace plumb
