#pragma once

#include <span>
#include <string>
#include <vector>

#include "chat/replies/control_marks.h"

// How the families write tool calls. One description serves to read them, to write them into a
// prompt, and to make a grammar.
namespace plumb {

// The fields are patterns. "\n" is a line end that a model may leave out, and "~" is white space
// that it may put in. These stand for the parts of a call:
//   $name         of the tool
//   $id, $index   of the call; the index counts the calls of a conversation
//   $json         the arguments, as a JSON object
//   $object       a JSON object with the name and the arguments
//   $pairs        the arguments one by one, each with a $key and a $value
template <class Text>
struct SyntaxOf {
  std::string_view family;  // A model may write any syntax of its family.
  Text call = {};
  Text between_calls = {};
  Text open = {};  // Of a list of calls.
  Text close = {};
  // Without a `json_pair`, other values than strings are written in a `text_pair` too, and only the
  // tool's schema tells them apart.
  Text text_pair = {};
  Text json_pair = {};
  Text between_pairs = {};
  Text header = {};  // Where a reply is a row of messages, that of a call's.
  std::string_view arguments_key = "arguments";  // In $object.
};

using ToolSyntax = SyntaxOf<std::string_view>;

// The first is for models that have none of their own.
std::span<const ToolSyntax> tool_syntaxes();

std::string markup_of(std::string_view family);  // All its patterns, joined.

struct PatternPart {
  enum class Kind : uint8_t {
    literal,
    space,
    gap,
    name,
    id,
    index,
    json,
    object,
    pairs,
    key,
    value
  };
  Kind kind = Kind::literal;
  std::string text;  // As it is usually written.
};
using Pattern = std::vector<PatternPart>;

struct CallSyntax : SyntaxOf<Pattern> {
  CallSyntax(const ToolSyntax& syntax, const ControlMarks& marks);

  // Llama's call is a JSON object with no marker, so it counts only at the start of an answer.
  bool is_bare() const;
  bool is_named_in_header() const;
  std::string opener() const;  // What a call, or a list of calls, starts with.

  std::string gemma_quote;
};

// Empty if there is none.
std::string_view next_literal(std::span<const PatternPart> parts);

constexpr size_t most_name_bytes = 128;
bool is_name_byte(char byte);

}  // namespace plumb
