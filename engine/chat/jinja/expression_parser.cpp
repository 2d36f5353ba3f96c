#include "chat/jinja/expression_parser.h"

#include "chat/jinja/builtins.h"

namespace plumb::jinja {
namespace {

[[noreturn]] void fail_too_deep(size_t offset, std::string_view construct) {
  fail_at(offset, construct, {"it is nested too deeply"});
}

std::optional<Value> named_constant(std::string_view name) {
  if (name == "true" || name == "True") return Value::boolean(true);
  if (name == "false" || name == "False") return Value::boolean(false);
  if (name == "none" || name == "None") return Value::none();
  return std::nullopt;
}

}  // namespace

ExpressionParser::ExpressionParser(std::string_view source) : tokens_(tokenize(source)) {}

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : parser_(parser) {
  if (++parser.nesting_ > limits::syntax_nesting) {
    fail_too_deep(parser.peek().offset, parser.peek().spelling);
  }
}

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::advance() {
  const Token& token = peek();
  ++next_;
  return token;
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  return peek(ahead).type != Token::Type::text && peek(ahead).spelling == word;
}

bool ExpressionParser::at_any(Words words) const {
  return std::ranges::any_of(words, [&](std::string_view word) { return at(word); });
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(word);
}

const Token& ExpressionParser::expect_name() {
  if (peek().type != Token::Type::name) unexpected("a name");
  return advance();
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  const Token& token = peek();
  const std::string_view found = token.type == Token::Type::end ? "the end" : token.spelling;
  fail_at(token.offset, found, {"expected ", wanted, ", but found ", found});
}

Node ExpressionParser::node_at(const Token& token, Syntax syntax) {
  return {
      .syntax = syntax, .offset = token.offset, .spelling = token.spelling, .value = token.value};
}

Node ExpressionParser::named_node(const Token& token, Syntax syntax) {
  Node node = node_at(token, syntax);
  node.value = Value::string(token.spelling);
  return node;
}

void ExpressionParser::adopt(Node& parent, Node child) {
  if (child.height == limits::syntax_height) fail_too_deep(parent.offset, parent.spelling);
  parent.height = std::max(parent.height, static_cast<uint16_t>(child.height + 1));
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::wrap(Node first, const Token& token, Syntax syntax) {
  Node node = node_at(token, syntax);
  adopt(node, std::move(first));
  return node;
}

Node ExpressionParser::items(Rule item) {
  Node first = (this->*item)();
  if (!at(",")) return first;
  Node tuple = wrap(std::move(first), peek(), Syntax::tuple);
  while (accept(",") && !at_any({"}}", "%}", ")", "]", "in", "="})) adopt(tuple, (this->*item)());
  return tuple;
}

Node ExpressionParser::target() { return items(&ExpressionParser::single_target); }

Node ExpressionParser::single_target() {
  const Nesting nesting(*this);
  if (accept("(")) {
    Node inner = target();
    expect(")");
    return inner;
  }
  if (named_constant(peek().spelling)) unexpected("a name");
  Node variable = named_node(expect_name(), Syntax::variable);
  if (!accept(".")) return variable;
  Node attribute = named_node(expect_name(), Syntax::attribute);
  adopt(attribute, std::move(variable));
  return attribute;
}

Node ExpressionParser::expression() {
  const Nesting nesting(*this);
  Node node = disjunction();
  while (at("if")) {
    node = wrap(std::move(node), advance(), Syntax::conditional);
    adopt(node, disjunction());
    adopt(node, accept("else") ? expression() : Node());
  }
  return node;
}

// Operators of one precedence, from left to right.
Node ExpressionParser::chain(Words operators, Syntax syntax, Rule operand) {
  Node node = (this->*operand)();
  while (at_any(operators)) {
    node = wrap(std::move(node), advance(), syntax);
    node.apply = find_operator(node.spelling);
    adopt(node, (this->*operand)());
  }
  return node;
}

Node ExpressionParser::disjunction() {
  return chain({"or"}, Syntax::logical_or, &ExpressionParser::conjunction);
}

Node ExpressionParser::conjunction() {
  return chain({"and"}, Syntax::logical_and, &ExpressionParser::negation);
}

Node ExpressionParser::negation() {
  if (!at("not")) return comparisons();
  const Nesting nesting(*this);
  const Token& token = advance();
  return wrap(negation(), token, Syntax::logical_not);
}

Node ExpressionParser::comparisons() {
  const auto at_comparison = [&] {
    return at_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (at("not") && at("in", 1));
  };
  Node first = sum();
  if (!at_comparison()) return first;
  Node node = wrap(std::move(first), peek(), Syntax::comparisons);
  while (at_comparison()) {
    const bool negated = accept("not");
    Node comparison = node_at(advance(), Syntax::comparison);
    comparison.apply = find_operator(negated ? "not in" : comparison.spelling);
    adopt(comparison, sum());
    adopt(node, std::move(comparison));
  }
  return node;
}

Node ExpressionParser::sum() {
  return chain({"+", "-"}, Syntax::binary, &ExpressionParser::concatenation);
}

Node ExpressionParser::concatenation() {
  return chain({"~"}, Syntax::binary, &ExpressionParser::product);
}

Node ExpressionParser::product() {
  return chain({"*", "/", "//", "%"}, Syntax::binary, &ExpressionParser::power);
}

Node ExpressionParser::power() {
  return chain({"**"}, Syntax::binary, &ExpressionParser::filtered);
}

Node ExpressionParser::filtered() {
  Node node = signed_operand();
  while (at_any({"|", "is", "("})) {
    if (accept("|")) {
      node = filter(std::move(node));
    } else {
      node = at("is") ? test(std::move(node)) : call(std::move(node));
    }
  }
  return node;
}

Node ExpressionParser::signed_operand() {
  if (!at_any({"-", "+"})) return postfix(primary());
  const Nesting nesting(*this);
  const Token& sign = advance();
  return wrap(signed_operand(), sign, sign.spelling == "-" ? Syntax::negative : Syntax::positive);
}

Node ExpressionParser::postfix(Node node) {
  while (at_any({".", "[", "("})) {
    if (accept(".")) {
      node = member(std::move(node));
    } else {
      node = at("[") ? subscript(std::move(node)) : call(std::move(node));
    }
  }
  return node;
}

Node ExpressionParser::member(Node owner) {
  if (peek().value.is(Kind::integer)) {
    Node item = wrap(std::move(owner), peek(), Syntax::item);
    adopt(item, primary());
    return item;
  }
  Node attribute = named_node(expect_name(), Syntax::attribute);
  adopt(attribute, std::move(owner));
  return attribute;
}

Node ExpressionParser::subscript(Node owner) {
  Node node = wrap(std::move(owner), advance(), Syntax::item);
  adopt(node, at(":") ? Node() : expressions());
  if (accept(":")) {
    node.syntax = Syntax::slice;
    adopt(node, at_any({":", "]"}) ? Node() : expression());
    adopt(node, accept(":") && !at("]") ? expression() : Node());
  }
  expect("]");
  return node;
}

Node ExpressionParser::call(Node function) {
  Node node{.syntax = Syntax::call, .offset = function.offset, .spelling = function.spelling};
  adopt(node, std::move(function));
  arguments(node);
  return node;
}

void ExpressionParser::arguments(Node& call) {
  expect("(");
  while (!at(")")) {
    if (at_any({"*", "**"})) {
      const Token& stars = advance();
      const Syntax syntax = stars.spelling == "*" ? Syntax::spread : Syntax::spread_named;
      adopt(call, wrap(expression(), stars, syntax));
    } else if (at("=", 1)) {
      Node named = named_node(expect_name(), Syntax::named);
      advance();
      adopt(named, expression());
      adopt(call, std::move(named));
    } else {
      adopt(call, expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
}

Node ExpressionParser::filter(Node subject) {
  Node node = wrap(std::move(subject), expect_name(), Syntax::filter);
  node.builtin = find_filter(node.spelling);
  if (at("(")) arguments(node);
  return node;
}

Node ExpressionParser::test(Node subject) {
  const Token& is = advance();
  const bool negated = accept("not");
  Node node = wrap(std::move(subject), expect_name(), Syntax::test);
  node.builtin = find_test(node.spelling);
  if (at("(")) {
    arguments(node);
  } else if (at_any({"[", "{"}) ||
             (peek().type != Token::Type::symbol && !at_any({"else", "or", "and"}))) {
    adopt(node, postfix(primary()));  // One argument needs no brackets.
  }
  if (negated) return wrap(std::move(node), is, Syntax::logical_not);
  return node;
}

Node ExpressionParser::primary() {
  const Token& token = peek();
  if (token.type == Token::Type::string) return strings();
  if (token.type == Token::Type::number) return node_at(advance(), Syntax::constant);
  if (token.type == Token::Type::name) {
    const std::optional<Value> constant = named_constant(token.spelling);
    Node node = named_node(advance(), constant ? Syntax::constant : Syntax::variable);
    if (constant) node.value = *constant;
    return node;
  }
  if (at("[")) return display(Syntax::list, "]");
  if (at("{")) return display(Syntax::dict, "}");
  if (!accept("(")) unexpected("an expression");
  Node inner = at(")") ? node_at(token, Syntax::tuple) : expressions();
  expect(")");
  return inner;
}

// Strings side by side are one.
Node ExpressionParser::strings() {
  Node node = node_at(peek(), Syntax::constant);
  Text text;
  while (peek().type == Token::Type::string) text.append(advance().value.text());
  node.value = std::move(text);
  return node;
}

Node ExpressionParser::display(Syntax syntax, std::string_view closer) {
  Node node = node_at(advance(), syntax);
  while (!at(closer)) {
    adopt(node, expression());
    if (syntax == Syntax::dict) {
      expect(":");
      adopt(node, expression());
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return node;
}

}  // namespace plumb::jinja
