#pragma once

#include "conformance/scripted/families.h"
#include "load/convert.h"

// Tiny Llama models whose weights make them say a fixed text after any prompt, and then stop.
namespace plumb {

// In a script, this ends a token and is not said. Within a marker, it makes the marker plain text.
constexpr std::string_view script_split = "¦";

struct Script {
  // The family's markers become their tokens, and the rest about a token for each word. A character
  // of four bytes is said byte by byte.
  std::string text;
  // If not empty, the script is for prompts with this marker or word. A word must not follow a
  // space or other sign, so start a message with it. The family's `result_cue` outranks other cues.
  std::string cue = {};
};

struct ScriptedModel {
  Model model;
  Vocabulary vocabulary;
  std::vector<std::vector<TokenId>> replies;  // Of each script, with the stop token.
};

// A prompt with no cue gets the script without one, or else an empty reply.
Result<ScriptedModel> scripted_model(const ScriptedFamily& family, std::span<const Script> scripts);

// As GGUF. Returns the file's size.
Result<uint64_t> write_scripted_model(const ScriptedModel& scripted, const Conversion& conversion);

// In F16. If `after_result` is not empty, the model says that once the prompt has a tool's result.
Status write_scripted_model(const std::string& path, std::string_view family,
                            const std::string& script, const std::string& after_result = {});

}  // namespace plumb
