#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace plumb {

// What a scripted model takes from a family of real ones: the template, and the added tokens with
// the types that they have in the family's GGUF files.
struct ScriptedFamily {
  std::string name;  // That of its built-in template.
  std::vector<std::string> control;
  std::vector<std::string> user_defined;
  std::string bos;                 // Empty if it has none.
  std::vector<std::string> stops;  // The first ends a script that has no stop token of its own.
  std::string result_cue;          // A marker or word that only prompts with a tool's result have.
  // Where a string has no quotes, the model ends one that a grammar has made it open.
  std::vector<std::string> value_start = {};
  std::string value_end = {};
  std::string chat_template = {};
};

std::span<const ScriptedFamily> scripted_families();

Result<ScriptedFamily> scripted_family(std::string_view name);

}  // namespace plumb
