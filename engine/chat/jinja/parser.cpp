#include "chat/jinja/parser.h"

#include "chat/jinja/expression_parser.h"

namespace plumb::jinja {
namespace {

bool mentions(const Node& node, std::string_view name) {
  if (node.is(Syntax::variable)) return node.spelling == name;
  return std::ranges::any_of(node.children, [&](const Node& part) { return mentions(part, name); });
}

// As in Jinja, an unknown filter or test under a condition is a fault only once it is reached.
void check_builtins(const Node& node) {
  if (node.is(Syntax::branches) || node.is(Syntax::conditional)) return;
  if ((node.is(Syntax::filter) || node.is(Syntax::test)) && node.builtin == nullptr) {
    fail_at(node.offset, node.spelling,
            {node.is(Syntax::filter) ? "the filter '" : "the test '", node.spelling,
             "' is not supported"});
  }
  for (const Node& child : node.children) check_builtins(child);
}

class StatementParser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Reads up to the name of one of the closing tags, or with none to the end.
  Node statements(Words closers) {
    const Nesting nesting(*this);
    Node body = node_at(peek(), Syntax::body);
    while (peek().type != Token::Type::end) {
      if (accept("{%")) {
        if (at_any(closers)) return body;
        adopt(body, statement());
        expect("%}");
      } else {
        adopt(body, output());
      }
    }
    if (closers.size() > 0) {
      const std::string_view closer = *std::rbegin(closers);
      fail_at(body.offset, closer.substr(3), {"the block has no ", closer});
    }
    return body;
  }

 private:
  Node output() {
    Node print = node_at(peek(), Syntax::print);
    if (accept("{{")) {
      adopt(print, expressions());
      expect("}}");
    } else {
      adopt(print, node_at(advance(), Syntax::constant));
    }
    return print;
  }

  Node statement() {
    const Token& tag = expect_name();
    const std::string_view name = tag.spelling;
    if (name == "if") return branches(tag);
    if (name == "for") return loop(tag);
    if (name == "set") return assignment(tag);
    if (name == "macro") return macro();
    if (name == "call") return call_block(tag);
    if (name == "filter") return filter_block(tag);
    if (name == "with") return with_block(tag);
    if (name == "generation") return generation_block(tag);
    if (name == "break" || name == "continue") {
      if (!in_loop_) fail_at(tag.offset, name, {name, " is outside a loop"});
      return node_at(tag, name == "break" ? Syntax::break_loop : Syntax::continue_loop);
    }
    const bool closes = name.starts_with("end") || name == "else" || name == "elif";
    fail_at(tag.offset, name,
            {"the tag '", name, closes ? "' is out of place" : "' is not supported"});
  }

  // From the end of the opening tag up to the name of a closing one.
  Node block(Words closers) {
    accept(":");
    expect("%}");
    return statements(closers);
  }

  Node closed_block(std::string_view closer) {
    Node body = block({closer});
    advance();
    return body;
  }

  // `break` cannot leave what Jinja compiles to a function.
  Node function_body(std::string_view closer) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Node body = closed_block(closer);
    in_loop_ = was_in_loop;
    return body;
  }

  Node branches(const Token& tag) {
    Node node = node_at(tag, Syntax::branches);
    do {
      adopt(node, disjunctions());
      adopt(node, block({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) adopt(node, block({"endif"}));
    advance();
    return node;
  }

  Node loop(const Token& tag) {
    Node node = node_at(tag, Syntax::loop);
    adopt(node, target());
    expect("in");
    adopt(node, disjunctions());
    adopt(node, accept("if") ? expression() : Node());
    node.recursive = accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    adopt(node, block({"else", "endfor"}));
    in_loop_ = was_in_loop;
    adopt(node, accept("else") ? block({"endfor"}) : Node());
    advance();
    return node;
  }

  Node further_filters(Node filters) {
    while (accept("|")) filters = filter(std::move(filters));
    return filters;
  }

  Node assignment(const Token& tag) {
    Node node = node_at(tag, Syntax::assign);
    adopt(node, target());
    if (accept("=")) {
      adopt(node, expressions());
    } else {
      node.syntax = Syntax::assign_block;
      adopt(node, further_filters(Node()));
      adopt(node, closed_block("endset"));
    }
    return node;
  }

  Node filter_block(const Token& tag) {
    Node node = node_at(tag, Syntax::filter_block);
    adopt(node, further_filters(filter(Node())));
    adopt(node, closed_block("endfilter"));
    return node;
  }

  Node with_block(const Token& tag) {
    Node node = node_at(tag, Syntax::with);
    while (!at("%}")) {
      if (!node.children.empty()) expect(",");
      Node assign = node_at(peek(), Syntax::assign);
      adopt(assign, target());
      expect("=");
      adopt(assign, expression());
      adopt(node, std::move(assign));
    }
    adopt(node, closed_block("endwith"));
    return node;
  }

  // transformers marks the assistant's text with it, for training. Here it is only a scope.
  Node generation_block(const Token& tag) {
    Node node = node_at(tag, Syntax::with);
    adopt(node, function_body("endgeneration"));
    return node;
  }

  void parameters(Node& macro) {
    expect("(");
    while (!at(")")) {
      Node parameter = named_node(expect_name(), Syntax::named);
      adopt(parameter, accept("=") ? expression() : Node());
      adopt(macro, std::move(parameter));
      if (!accept(",")) break;
    }
    expect(")");
  }

  void macro_body(Node& macro, std::string_view closer) {
    Node body = function_body(closer);
    const auto is_implied = [&](std::string_view name) {
      return std::ranges::count(macro.children, name, &Node::spelling) == 0 && mentions(body, name);
    };
    macro.takes_varargs = is_implied("varargs");
    macro.takes_kwargs = is_implied("kwargs");
    macro.takes_caller = is_implied("caller");
    adopt(macro, std::move(body));
  }

  Node macro() {
    Node node = named_node(expect_name(), Syntax::macro);
    parameters(node);
    macro_body(node, "endmacro");
    return node;
  }

  Node call_block(const Token& tag) {
    Node caller = node_at(tag, Syntax::macro);
    if (at("(")) parameters(caller);
    Node call = expression();
    if (!call.is(Syntax::call)) fail_at(tag.offset, tag.spelling, {"expected a call"});
    macro_body(caller, "endcall");
    Node node = node_at(tag, Syntax::call_block);
    adopt(node, std::move(caller));
    adopt(node, std::move(call));
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source) {
  Node body = StatementParser(source).statements({});
  check_builtins(body);
  return body;
}

}  // namespace plumb::jinja
