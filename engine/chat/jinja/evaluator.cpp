#include "chat/jinja/evaluator.h"

#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/loop.h"
#include "chat/jinja/printing.h"

namespace plumb::jinja {
namespace {

// The variables of a template, macro, block or one pass of a loop. A scope lives on the stack, and
// so never outlives its parent.
class Scope {
 public:
  explicit Scope(const Scope* parent) : parent_(parent) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void set(const Value& name, Value value) { variables_.set(name, std::move(value)); }

  Value get(const Value& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      spend(1);
      if (const Value* value = scope->variables_.find(name)) return *value;
    }
    return Value::undefined(name);
  }

  // For the macros defined here. It expires with the scope, so they form no cycle with it.
  std::weak_ptr<const Scope*> handle() {
    if (handle_ == nullptr) handle_ = std::make_shared<const Scope*>(this);
    return handle_;
  }

 private:
  const Scope* parent_;
  Dict variables_;
  std::shared_ptr<const Scope*> handle_;
};

enum class Flow : uint8_t { onward, break_loop, continue_loop };

class Evaluator {
 public:
  Text run(const Node& body, const Dict& variables, const std::tm& now) {
    Environment environment{.now = now};
    Scope scope(nullptr);
    Text out;
    current_ = &body;
    try {
      for (const auto& [name, value] : global_functions(environment)) scope.set(name, value);
      for (const auto& [name, value] : variables) scope.set(name, value);
      execute(body, scope, out);
    } catch (Error& error) {
      error.offset = current_->offset;
      error.construct = current_->spelling;
      throw;
    }
    return out;
  }

 private:
  // Expressions

  Value evaluate(const Node& node, const Scope& scope) {
    const Node* outer = std::exchange(current_, &node);
    const RecursionGuard descent;
    Value value = value_of(node, scope);
    current_ = outer;
    return value;
  }

  Value value_of(const Node& node, const Scope& scope) {
    switch (node.syntax) {
      case Syntax::constant: return node.value;
      case Syntax::variable: return scope.get(node.value);
      case Syntax::list: return sequence(node, scope, Kind::list);
      case Syntax::tuple: return sequence(node, scope, Kind::tuple);
      case Syntax::dict: return mapping(node, scope);
      case Syntax::slice: return slice(node, scope);
      case Syntax::comparisons: return compare(node, scope);
      case Syntax::conditional:
        return evaluate(node[evaluate(node[1], scope).truthy() ? 0 : 2], scope);
      case Syntax::absent: return {};
      default: return operate(node, evaluate(node[0], scope), scope);
    }
  }

  // The expressions that start by evaluating their first child.
  Value operate(const Node& node, const Value& first, const Scope& scope) {
    switch (node.syntax) {
      case Syntax::attribute: return get_attribute(first, node.value);
      case Syntax::item: return get_item(first, evaluate(node[1], scope));
      case Syntax::call: return first.object().call(arguments(node, scope));
      case Syntax::filter:
      case Syntax::test: return apply_builtin(node, first, scope);
      case Syntax::negative: return negate(first);
      case Syntax::positive: return negate(negate(first));
      case Syntax::logical_not: return Value::boolean(!first.truthy());
      case Syntax::logical_and: return first.truthy() ? evaluate(node[1], scope) : first;
      case Syntax::logical_or: return first.truthy() ? first : evaluate(node[1], scope);
      default: return node.apply(first, evaluate(node[1], scope));
    }
  }

  Value sequence(const Node& node, const Scope& scope, Kind kind) {
    Items items;
    for (const Node& item : node.children) items.push(evaluate(item, scope));
    return {std::move(items), kind};
  }

  Value mapping(const Node& node, const Scope& scope) {
    Dict dict;
    for (size_t i = 0; i < node.children.size(); i += 2) {
      Value key = evaluate(node[i], scope);
      dict.set(std::move(key), evaluate(node[i + 1], scope));
    }
    return dict;
  }

  Value slice(const Node& node, const Scope& scope) {
    Items parts;
    for (const Node& part : node.children) {
      parts.push(part.is(Syntax::absent) ? Value::none() : evaluate(part, scope));
    }
    return get_slice(parts[0], parts[1], parts[2], parts[3]);
  }

  Value compare(const Node& node, const Scope& scope) {
    Value left = evaluate(node[0], scope);
    for (const Node& comparison : std::span(node.children).subspan(1)) {
      Value right = evaluate(comparison[0], scope);
      if (!comparison.apply(left, right).truthy()) return Value::boolean(false);
      left = std::move(right);
    }
    return Value::boolean(true);
  }

  Arguments arguments(const Node& call, const Scope& scope) {
    Arguments given;
    for (const Node& argument : std::span(call.children).subspan(1)) {
      if (argument.is(Syntax::named)) {
        given.named.set(argument.value, evaluate(argument[0], scope));
      } else if (argument.is(Syntax::spread)) {
        for (const Value& item : collect(evaluate(argument[0], scope))) given.positional.push(item);
      } else if (argument.is(Syntax::spread_named)) {
        const Value named = evaluate(argument[0], scope);
        for (const auto& [name, value] : named.dict()) given.named.set(name.text(), value);
      } else {
        given.positional.push(evaluate(argument, scope));
      }
    }
    return given;
  }

  Value apply_builtin(const Node& node, const Value& subject, const Scope& scope) {
    const Builtin* builtin = node.builtin;
    if (builtin == nullptr) {
      builtin = &(node.is(Syntax::test) ? require_test : require_filter)(node.spelling);
    }
    return (*builtin)(subject, arguments(node, scope));
  }

  // Statements

  Flow execute(const Node& node, Scope& scope, Text& out) {
    const Node* outer = std::exchange(current_, &node);
    const RecursionGuard descent;
    const Flow flow = perform(node, scope, out);
    current_ = outer;
    return flow;
  }

  Flow perform(const Node& node, Scope& scope, Text& out) {
    switch (node.syntax) {
      case Syntax::body: return run_body(node, scope, out);
      case Syntax::branches: return run_branches(node, scope, out);
      case Syntax::loop: return run_loop(node, evaluate(node[1], scope), 0, scope, out);
      case Syntax::break_loop: return Flow::break_loop;
      case Syntax::continue_loop: return Flow::continue_loop;
      case Syntax::with: return run_with(node, scope, out);
      case Syntax::assign_block:
      case Syntax::filter_block: return run_captured(node, scope, out);
      case Syntax::print: out.append(to_str(evaluate(node[0], scope)).text()); break;
      case Syntax::assign: assign(node[0], evaluate(node[1], scope), scope); break;
      case Syntax::macro: scope.set(node.value, make_macro(node, scope)); break;
      case Syntax::call_block: run_call_block(node, scope, out); break;
      default: break;
    }
    return Flow::onward;
  }

  Flow run_body(const Node& node, Scope& scope, Text& out) {
    for (const Node& statement : node.children) {
      if (const Flow flow = execute(statement, scope, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run_branches(const Node& node, Scope& scope, Text& out) {
    size_t i = 0;
    for (; i + 1 < node.children.size(); i += 2) {
      if (evaluate(node[i], scope).truthy()) return run_body(node[i + 1], scope, out);
    }
    return i < node.children.size() ? run_body(node[i], scope, out) : Flow::onward;
  }

  static void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.is(Syntax::variable)) return scope.set(target.value, value);
    if (target.is(Syntax::attribute)) {
      return set_namespace_attribute(scope.get(target[0].value).attributes(), target.value, value);
    }
    const Items parts = collect(value);
    if (parts.size() != target.children.size()) {
      fail({"expected ", std::to_string(target.children.size()), " values to unpack, but got ",
            std::to_string(parts.size())});
    }
    for (size_t i = 0; i < parts.size(); ++i) assign(target[i], parts[i], scope);
  }

  Flow run_loop(const Node& node, const Value& items, int64_t depth, const Scope& scope,
                Text& out) {
    const auto condition = [&](const Value& item) {
      if (node[2].is(Syntax::absent)) return true;
      Scope inner(&scope);
      assign(node[0], item, inner);
      return evaluate(node[2], inner).truthy();
    };
    const auto recursion = [&](const Value& children) {
      const RecursionGuard descent;
      Text text;
      run_loop(node, children, depth + 1, scope, text);
      return Value(std::move(text));
    };
    const auto loop = std::make_shared<Loop>(items, condition,
                                             node.recursive ? recursion : Loop::Recursion(), depth);
    const Value variable = Loop::variable(loop);
    bool finished_a_pass = false;  // Jinja runs `else` unless some pass reaches its end.
    while (const std::optional<Value> item = loop->next()) {
      Scope inner(&scope);
      inner.set(loop_name_, variable);
      assign(node[0], *item, inner);
      const Flow flow = run_body(node[3], inner, out);
      if (flow == Flow::break_loop) break;
      if (flow == Flow::onward) finished_a_pass = true;
    }
    Scope inner(&scope);
    return finished_a_pass ? Flow::onward : run_body(node[4], inner, out);
  }

  Flow run_with(const Node& node, const Scope& scope, Text& out) {
    Scope inner(&scope);
    for (const Node& binding : std::span(node.children).first(node.children.size() - 1)) {
      assign(binding[0], evaluate(binding[1], scope), inner);
    }
    return run_body(node.children.back(), inner, out);
  }

  Value apply_filters(const Node& filters, const Value& text, const Scope& scope) {
    if (filters.is(Syntax::absent)) return text;
    const RecursionGuard descent;
    return apply_builtin(filters, apply_filters(filters[0], text, scope), scope);
  }

  Flow run_captured(const Node& node, Scope& scope, Text& out) {
    Scope inner(&scope);
    Text text;
    const Flow flow = run_body(node.children.back(), inner, text);
    if (flow != Flow::onward) return flow;
    if (node.is(Syntax::assign_block)) {
      assign(node[0], apply_filters(node[1], std::move(text), inner), scope);
    } else {
      out.append(apply_filters(node[0], std::move(text), inner).text());
    }
    return flow;
  }

  // Macros

  Value make_macro(const Node& macro, Scope& scope) {
    const auto call = [this, &macro, home = scope.handle()](const Arguments& given) {
      if (home.expired()) fail({"calling a macro after the end of its block is not supported"});
      const RecursionGuard descent;
      Scope inner(*home.lock());
      bind_parameters(macro, given, inner);
      Text out;
      run_body(macro.children.back(), inner, out);
      return Value(std::move(out));
    };
    return Object{"Macro", call};
  }

  void bind_parameters(const Node& macro, const Arguments& given, Scope& scope) {
    const auto parameters = std::span(macro.children).first(macro.children.size() - 1);
    const size_t by_position = std::min(parameters.size(), given.positional.size());
    for (size_t i = 0; i < by_position; ++i) scope.set(parameters[i].value, given.positional[i]);
    const auto rest = parameters.subspan(by_position);
    for (const Node& parameter : rest) {
      const Value* named = given.named.find(parameter.value);
      scope.set(parameter.value, named != nullptr ? *named : Value::undefined(parameter.value));
    }
    for (const Node& parameter : rest) {  // A default may use the other parameters.
      if (parameter[0].is(Syntax::absent) || given.named.find(parameter.value) != nullptr) continue;
      scope.set(parameter.value, evaluate(parameter[0], scope));
    }
    bind_surplus(macro, given, by_position, rest, scope);
  }

  void bind_surplus(const Node& macro, const Arguments& given, size_t by_position,
                    std::span<const Node> by_name, Scope& scope) const {
    Items varargs;
    for (size_t i = by_position; i < given.positional.size(); ++i)
      varargs.push(given.positional[i]);
    if (macro.takes_varargs) {
      scope.set(Value::string("varargs"), Value(std::move(varargs), Kind::tuple));
    } else if (!varargs.empty()) {
      fail({"too many arguments"});
    }
    if (macro.takes_caller) scope.set(caller_name_, Value::undefined(caller_name_));
    Dict kwargs;
    for (const Dict::Entry& entry : given.named) {
      const auto is_it = [&](const Node& parameter) { return equal(parameter.value, entry.key); };
      if (macro.takes_caller && equal(entry.key, caller_name_)) {
        scope.set(caller_name_, entry.value);
      } else if (std::ranges::none_of(by_name, is_it)) {
        if (!macro.takes_kwargs) fail({"unexpected argument '", entry.key.view(), "'"});
        kwargs.set(entry.key, entry.value);
      }
    }
    if (macro.takes_kwargs) scope.set(Value::string("kwargs"), std::move(kwargs));
  }

  void run_call_block(const Node& node, Scope& scope, Text& out) {
    const Value function = evaluate(node[1][0], scope);
    Arguments given = arguments(node[1], scope);
    given.named.set(caller_name_, make_macro(node[0], scope));
    out.append(to_str(function.object().call(given)).text());
  }

  const Value loop_name_ = Value::string("loop");
  const Value caller_name_ = Value::string("caller");
  const Node* current_ = nullptr;  // After a failure, the innermost node that was being evaluated.
};

}  // namespace

Text render(const Node& body, const Dict& variables, const std::tm& now) {
  return Evaluator().run(body, variables, now);
}

}  // namespace plumb::jinja
