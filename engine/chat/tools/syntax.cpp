#include "chat/tools/syntax.h"

#include <algorithm>

namespace plumb {
namespace {

using Kind = PatternPart::Kind;

constexpr std::string_view qwen_pair = "<parameter=$key>\n$value\n</parameter>\n";
constexpr std::string_view dsml_call = "<｜DSML｜invoke name=\"$name\">\n$pairs</｜DSML｜invoke>\n";
constexpr std::string_view dsml_text_pair =
    "<｜DSML｜parameter name=\"$key\" string=\"true\">$value</｜DSML｜parameter>\n";
constexpr std::string_view dsml_json_pair =
    "<｜DSML｜parameter name=\"$key\" string=\"false\">$value</｜DSML｜parameter>\n";

constexpr ToolSyntax all_tool_syntaxes[] = {
    {.family = "json-in-tags", .call = "<tool_call>\n$object\n</tool_call>", .between_calls = "\n"},
    {.family = "qwen-xml",
     .call = "<tool_call>\n<function=$name>\n$pairs</function>\n</tool_call>",
     .between_calls = "\n",
     .text_pair = qwen_pair},
    // Qwen3-Coder often leaves out the first tag.
    {.family = "qwen-xml",
     .call = "<function=$name>\n$pairs</function>\n</tool_call>",
     .text_pair = qwen_pair},
    {.family = "glm",
     .call = "<tool_call>$name\n$pairs</tool_call>",
     .between_calls = "\n",
     .text_pair = "<arg_key>$key</arg_key>\n<arg_value>$value</arg_value>\n"},
    {.family = "harmony",
     .call = "$json",
     .header = "<|channel|>commentary to=functions.$name~<|constrain|>json<|message|>"},
    {.family = "harmony",
     .call = "$json",
     .header = "<|channel|>commentary to=functions.$name<|message|>"},
    {.family = "harmony",
     .call = "$json",
     .header = " to=functions.$name<|channel|>commentary json<|message|>"},
    {.family = "harmony",
     .call = "$json",
     .header = " to=functions.$name<|channel|>commentary~<|constrain|>json<|message|>"},
    {.family = "harmony",
     .call = "$json",
     .header = "<|channel|>commentary to=functions.$name json<|message|>"},
    {.family = "muse",
     .call = "<atem:invoke name=\"$name\">\n$pairs</atem:invoke>\n",
     .open = "<atem:function_calls>\n",
     .close = "</atem:function_calls>",
     .text_pair = "<atem:parameter name=\"$key\">$value</atem:parameter>\n",
     .header = " to=$name<|message|>"},
    {.family = "gemma",
     .call = "<|tool_call>call:$name{$pairs}<tool_call|>",
     .text_pair = "$key:<|\"|>$value<|\"|>",
     .json_pair = "$key:$value",
     .between_pairs = ","},
    {.family = "mistral", .call = "[TOOL_CALLS]$name[ARGS]$json"},
    {.family = "mistral", .call = "[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$json"},
    {.family = "mistral",
     .call = "$object",
     .between_calls = ",~",
     .open = "[TOOL_CALLS]~[",
     .close = "]"},
    {.family = "deepseek",
     .call = "<｜tool▁call▁begin｜>$name<｜tool▁sep｜>$json<｜tool▁call▁end｜>",
     .open = "<｜tool▁calls▁begin｜>",
     .close = "<｜tool▁calls▁end｜>"},
    {.family = "deepseek",
     .call =
         "<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name\n```json\n$json\n```<｜tool▁call▁end｜>",
     .between_calls = "\n",
     .open = "<｜tool▁calls▁begin｜>",
     .close = "<｜tool▁calls▁end｜>"},
    {.family = "dsml",
     .call = dsml_call,
     .open = "<｜DSML｜tool_calls>\n",
     .close = "</｜DSML｜tool_calls>",
     .text_pair = dsml_text_pair,
     .json_pair = dsml_json_pair},
    {.family = "dsml",
     .call = dsml_call,
     .open = "<｜DSML｜function_calls>\n",
     .close = "</｜DSML｜function_calls>",
     .text_pair = dsml_text_pair,
     .json_pair = dsml_json_pair},
    {.family = "kimi",
     .call = "<|tool_call_begin|>functions.$name:$index<|tool_call_argument_begin|>$json"
             "<|tool_call_end|>",
     .open = "<|tool_calls_section_begin|>",
     .close = "<|tool_calls_section_end|>"},
    {.family = "lfm2",
     .call = "$name($pairs)",
     .between_calls = ",~",
     .open = "<|tool_call_start|>~[",
     .close = "]<|tool_call_end|>",
     .json_pair = "$key=$value",
     .between_pairs = ",~"},
    {.family = "nemotron",
     .call = "$object",
     .between_calls = ",~",
     .open = "<TOOLCALL>~[",
     .close = "]~</TOOLCALL>"},
    {.family = "granite",
     .call = "$object",
     .between_calls = ",~",
     .open = "<|tool_call|>~[",
     .close = "]"},
    {.family = "llama", .call = "$object", .between_calls = ";~", .arguments_key = "parameters"},
};

Pattern pattern_of(std::string_view text, const ControlMarks& marks) {
  constexpr std::pair<std::string_view, Kind> symbols[] = {
      {" ", Kind::space},        {"\n", Kind::gap},       {"~", Kind::gap},
      {"$name", Kind::name},     {"$id", Kind::id},       {"$json", Kind::json},
      {"$object", Kind::object}, {"$pairs", Kind::pairs}, {"$key", Kind::key},
      {"$value", Kind::value},   {"$index", Kind::index}};
  Pattern parts;
  while (!text.empty()) {
    const auto* symbol = std::ranges::find_if(
        symbols, [&](const auto& each) { return text.starts_with(each.first); });
    if (symbol != std::end(symbols)) {
      const bool is_written = symbol->first == " " || symbol->first == "\n";
      parts.push_back({symbol->second, std::string(is_written ? symbol->first : "")});
      text.remove_prefix(symbol->first.size());
    } else {
      const std::string_view literal = text.substr(0, text.find_first_of(" \n~$", 1));
      parts.push_back({Kind::literal, marks.marked(literal)});
      text.remove_prefix(literal.size());
    }
  }
  return parts;
}

}  // namespace

std::span<const ToolSyntax> tool_syntaxes() { return all_tool_syntaxes; }

std::string markup_of(std::string_view family) {
  std::string markup;
  for (const ToolSyntax& each : all_tool_syntaxes) {
    if (each.family != family) continue;
    for (const auto part :
         {each.call, each.open, each.close, each.text_pair, each.json_pair, each.header})
      markup += part;
  }
  return markup;
}

CallSyntax::CallSyntax(const ToolSyntax& syntax, const ControlMarks& marks)
    : SyntaxOf{syntax.family,
               pattern_of(syntax.call, marks),
               pattern_of(syntax.between_calls, marks),
               pattern_of(syntax.open, marks),
               pattern_of(syntax.close, marks),
               pattern_of(syntax.text_pair, marks),
               pattern_of(syntax.json_pair, marks),
               pattern_of(syntax.between_pairs, marks),
               pattern_of(syntax.header, marks),
               syntax.arguments_key},
      gemma_quote(marks.marked("<|\"|>")) {}

bool CallSyntax::is_bare() const { return open.empty() && call.front().kind == Kind::object; }

bool CallSyntax::is_named_in_header() const { return call.front().kind == Kind::json; }

std::string CallSyntax::opener() const {
  return is_bare() ? "{" : (open.empty() ? call : open).front().text;
}

std::string_view next_literal(std::span<const PatternPart> parts) {
  const auto found = std::ranges::find(parts, Kind::literal, &PatternPart::kind);
  return found == parts.end() ? std::string_view() : found->text;
}

bool is_name_byte(char byte) {
  constexpr std::string_view markup = "<>\"'`\\(){}[],\x7F\xFF";
  return static_cast<uint8_t>(byte) > ' ' && markup.find(byte) == std::string_view::npos;
}

}  // namespace plumb
