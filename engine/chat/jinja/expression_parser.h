#pragma once

#include <initializer_list>

#include "chat/jinja/lexer.h"
#include "chat/jinja/syntax.h"

namespace plumb::jinja {

// Reads tokens and expressions. The parser of statements builds on it.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source);

 protected:
  // One level of brackets or blocks.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    ~Nesting() { --parser_.nesting_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    ExpressionParser& parser_;
  };

  using Words = std::initializer_list<std::string_view>;
  using Rule = Node (ExpressionParser::*)();

  const Token& peek(size_t ahead = 0) const;
  const Token& advance();
  bool at(std::string_view word, size_t ahead = 0) const;  // A name or symbol.
  bool at_any(Words words) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  static Node node_at(const Token& token, Syntax syntax);
  static Node named_node(const Token& token, Syntax syntax);
  static void adopt(Node& parent, Node child);

  Node expression();
  Node disjunction();  // An expression short of `a if b else c`.
  Node primary();
  Node filter(Node subject);  // From its name on.

  // One item, or a tuple of them without brackets.
  Node items(Rule item);
  Node expressions() { return items(&ExpressionParser::expression); }
  Node disjunctions() { return items(&ExpressionParser::disjunction); }
  Node target();  // What is assigned to.

 private:
  static Node wrap(Node first, const Token& token, Syntax syntax);
  Node chain(Words operators, Syntax syntax, Rule operand);
  Node conjunction();
  Node negation();
  Node comparisons();
  Node sum();
  Node concatenation();
  Node product();
  Node power();
  Node filtered();
  Node signed_operand();
  Node postfix(Node node);
  Node member(Node owner);
  Node subscript(Node owner);
  Node call(Node function);
  Node test(Node subject);
  Node strings();
  Node display(Syntax syntax, std::string_view closer);
  Node single_target();
  void arguments(Node& call);

  std::vector<Token> tokens_;
  size_t next_ = 0;
  size_t nesting_ = 0;
};

}  // namespace plumb::jinja
