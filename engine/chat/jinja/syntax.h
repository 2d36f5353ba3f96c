#pragma once

#include <string_view>
#include <vector>

#include "chat/jinja/operators.h"
#include "chat/jinja/value.h"

namespace plumb::jinja {

struct Builtin;

// The comment on each lists its children.
enum class Syntax : uint8_t {
  absent,  // Stands for an optional child.

  // Expressions
  constant,
  variable,
  list,         // items...
  tuple,        // items...
  dict,         // key, value, key, value...
  attribute,    // owner
  item,         // owner, key
  slice,        // owner, start, stop, step
  call,         // function, arguments...
  filter,       // subject (absent for the text of a block), arguments...
  test,         // subject, arguments...
  negative,     // operand
  positive,     // operand
  logical_not,  // operand
  logical_and,  // left, right
  logical_or,   // left, right
  binary,       // left, right
  comparisons,  // first operand, comparison...
  comparison,   // next operand
  conditional,  // value, condition, otherwise

  // Arguments that are not positional
  named,         // value
  spread,        // list
  spread_named,  // mapping

  // Statements
  body,      // statements...
  print,     // value
  branches,  // condition, body, condition, body... and perhaps a last body
  loop,      // target, items, condition, body, otherwise
  break_loop,
  continue_loop,
  assign,        // target, value
  assign_block,  // target, filters, body
  filter_block,  // filters, body
  with,          // assign..., body
  macro,         // a `named` for each parameter and its default..., body
  call_block,    // macro, call
};

// A node of the tree, which points into the source and is at most limits::syntax_height deep.
struct Node {
  Syntax syntax = Syntax::absent;
  bool recursive = false;      // Of a loop.
  bool takes_varargs = false;  // Of a macro: its body mentions them.
  bool takes_kwargs = false;
  bool takes_caller = false;
  uint16_t height = 0;
  size_t offset = 0;
  std::string_view spelling;  // The name, operator or tag.
  Value value;                // A constant, or the name as a string.
  BinaryOperator apply = nullptr;
  const Builtin* builtin = nullptr;  // Null for a filter or test that is not supported.
  std::vector<Node> children;

  bool is(Syntax wanted) const { return syntax == wanted; }
  const Node& operator[](size_t index) const { return children[index]; }
};

}  // namespace plumb::jinja
