#include "chat/tools/write_calls.h"

#include <fmt/core.h>

#include "base/json_text.h"

namespace plumb {
namespace {

struct CallWriter {
  using Kind = PatternPart::Kind;

  CallSyntax syntax;
  const ControlMarks& marks;
  std::string text = {};
  const Json* call = nullptr;
  std::string_view key = {};
  std::string value = {};
  size_t index = 0;

  void write_pairs(const Json& arguments) {
    for (const auto& [name, argument] : arguments.members()) {
      if (&name != &arguments.members().front().first) write(syntax.between_pairs);
      const bool is_text = argument.text() && !syntax.text_pair.empty();
      key = name;
      value = is_text ? std::string(argument.text().value_or("")) : to_json_text(argument);
      write(is_text || syntax.json_pair.empty() ? syntax.text_pair : syntax.json_pair);
    }
  }

  void write(const Pattern& pattern) {
    const Json& name = (*call)["function"]["name"];
    const Json& arguments = (*call)["function"]["arguments"];
    for (const PatternPart& part : pattern) {
      switch (part.kind) {
        case Kind::literal:
        case Kind::space:
        case Kind::gap: text += marks.marked(part.text, {&control_mark, 1}); break;
        case Kind::name: text += name.text().value_or(""); break;
        case Kind::id: text += (*call)["id"].text().value_or(""); break;
        case Kind::index: text += std::to_string(index++); break;
        case Kind::json: text += to_json_text(arguments); break;
        case Kind::object:
          text += fmt::format(R"({{"name": {}, "{}": {}}})", to_json_text(name),
                              syntax.arguments_key, to_json_text(arguments));
          break;
        case Kind::pairs: write_pairs(arguments); break;
        case Kind::key: text += key; break;
        case Kind::value: text += value; break;
      }
    }
  }
};

}  // namespace

std::string write_calls(const Json::Array& calls, const ToolSyntax& syntax,
                        const ControlMarks& marks) {
  CallWriter writer{CallSyntax(syntax, {}), marks};
  for (const Json& call : calls) {
    writer.call = &call;
    writer.write(&call == calls.data() ? writer.syntax.open : writer.syntax.between_calls);
    writer.write(writer.syntax.call);
    if (&call == &calls.back()) writer.write(writer.syntax.close);
  }
  return writer.text;
}

}  // namespace plumb
