#include "conformance/scripted/families.h"

#include <algorithm>

#include "base/strings.h"
#include "chat/templates/built_in.h"

namespace plumb {
namespace {

std::vector<ScriptedFamily> families_with_templates() {
  const std::vector<std::string> chatml = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};
  const std::vector<std::string> chatml_stops = {"<|im_end|>", "<|endoftext|>"};
  const std::vector<std::string> tags = {"<tool_call>",      "</tool_call>", "<tool_response>",
                                         "</tool_response>", "<think>",      "</think>"};
  std::vector<std::string> glm_tags = tags;
  glm_tags.insert(glm_tags.end(), {"<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"});
  std::vector<ScriptedFamily> families = {
      {.name = "qwen3",
       .control = chatml,
       .user_defined = tags,
       .stops = chatml_stops,
       .result_cue = "</tool_response>"},
      {.name = "qwen3.5",
       .control = chatml,
       .user_defined = tags,
       .stops = chatml_stops,
       .result_cue = "</tool_response>",
       .value_start = {">", "\n"},
       .value_end = "\n</parameter>\n"},
      {.name = "gpt-oss",
       .control = {"<|startoftext|>", "<|endoftext|>", "<|return|>", "<|constrain|>", "<|channel|>",
                   "<|start|>", "<|end|>", "<|message|>", "<|call|>"},
       .stops = {"<|return|>", "<|call|>", "<|endoftext|>"},
       .result_cue = "<|call|>"},
      {.name = "gemma4",
       .control = {"<bos>", "<eos>", "<|turn>", "<turn|>", "<|tool>", "<tool|>", "<|think|>"},
       .user_defined = {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                        "<|tool_response>", "<tool_response|>", "<|\"|>"},
       .bos = "<bos>",
       .stops = {"<turn|>", "<|tool_response>", "<eos>"},
       .result_cue = "<tool_response|>",
       .value_start = {"<|\"|>"},
       .value_end = "<|\"|>"},
      {.name = "mistral3",
       .control = {"<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]",
                   "[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[SYSTEM_PROMPT]",
                   "[/SYSTEM_PROMPT]", "[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"},
       .bos = "<s>",
       .stops = {"</s>"},
       .result_cue = "[/TOOL_RESULTS]"},
      {.name = "llama3.1",
       .control = {"<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>",
                   "<|end_header_id|>", "<|eom_id|>", "<|eot_id|>", "<|python_tag|>"},
       .bos = "<|begin_of_text|>",
       .stops = {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"},
       .result_cue = "ipython"},
      {.name = "deepseek-v3.1",
       .control = {"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>",
                   "<｜Assistant｜>", "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>",
                   "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>", "<｜tool▁output▁begin｜>",
                   "<｜tool▁output▁end｜>", "<｜tool▁sep｜>"},
       .user_defined = {"<think>", "</think>"},
       .bos = "<｜begin▁of▁sentence｜>",
       .stops = {"<｜end▁of▁sentence｜>"},
       .result_cue = "<｜tool▁output▁end｜>"},
      {.name = "glm4",
       .control = {"<|endoftext|>", "[gMASK]", "<sop>", "<|system|>", "<|user|>", "<|assistant|>",
                   "<|observation|>"},
       .user_defined = glm_tags,
       .stops = {"<|user|>", "<|observation|>", "<|endoftext|>"},
       .result_cue = "</tool_response>",
       .value_start = {"<arg_value>"},
       .value_end = "</arg_value>"},
  };
  for (ScriptedFamily& family : families)
    family.chat_template = find_built_in_chat_template(family.name)->source;
  return families;
}

}  // namespace

std::span<const ScriptedFamily> scripted_families() {
  static const std::vector<ScriptedFamily> families = families_with_templates();
  return families;
}

Result<ScriptedFamily> scripted_family(std::string_view name) {
  const auto families = scripted_families();
  const auto found = std::ranges::find(families, lower_case(name), &ScriptedFamily::name);
  if (found != families.end()) return *found;
  return failure(Code::bad_usage, "there is no scripted model of that family", {{"family", name}},
                 "use one of " + comma_list(families, [](const auto& each) { return each.name; }));
}

}  // namespace plumb
