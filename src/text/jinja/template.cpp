#include "text/jinja/template.h"

#include <algorithm>
#include <array>
#include <deque>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/syntax.h"
#include "text/utf8.h"

namespace quire::text::jinja {
namespace {

constexpr std::size_t kMaxTemplateBytes = std::size_t{1} << 20;
constexpr int kMaxRenderDepth = 1000;
constexpr std::uint64_t kMaxRange = 100'000;  // as in Jinja's sandbox

struct Scope {
  const Scope* outer = nullptr;
  std::map<std::string_view, Value> variables;  // the names live in the syntax tree or among the inputs
  Value captured;
};

List range_of(const Arguments& arguments, Budget& budget) {
  const bool has_start = arguments.positional.size() > 1;
  const std::int64_t stop = arguments.require(has_start ? 1 : 0, "stop").require_integer();
  const std::int64_t step = arguments.get(2, "step", std::int64_t{1}).require_integer();
  if (step == 0) reject("the step of a range cannot be zero");
  List numbers;
  for (std::int64_t at = has_start ? arguments.positional[0].require_integer() : 0; step > 0 ? at < stop : at > stop;) {
    if (numbers.size() == kMaxRange) reject("a range is longer than the limit of {}", kMaxRange);
    numbers.emplace_back(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  budget.spend(numbers.size());
  return numbers;
}

Dict dict_of(const Arguments& arguments, Budget& budget) {
  Dict entries = arguments.positional.empty() ? Dict{} : arguments.positional[0].require_dict();
  budget.spend(2 * entries.size());
  for (const auto& [name, value] : arguments.named) set_key(entries, std::string(name), value, budget);
  return entries;
}

std::string format_time(std::time_t now, const std::string& format) {
  std::tm parts{};
  localtime_r(&now, &parts);
  std::array<char, 256> text{};
  return valid_utf8({text.data(), std::strftime(text.data(), text.size(), format.c_str(), &parts)});
}

class Renderer {
 public:
  Renderer(const Dict& inputs, std::time_t now) : now_(now) {
    for (const std::string_view name : {"range", "dict", "namespace", "raise_exception", "strftime_now"}) {
      top_.variables[name] = Function{name};
    }
    for (const auto& [name, value] : inputs) top_.variables[name.require_string()] = value;
  }

  std::string render(const Statements& statements) {
    std::string out;
    try {
      run(statements, top_, out);
    } catch (const Error& error) {
      reject("line {}: {}", line_, error.what());
    }
    return out;
  }

 private:
  enum class Flow { next, leave, skip };

  // An error ends the rendering, so nothing has to be unwound.
  void descend() {
    budget_.spend(1);
    ++depth_;
    if (depth_ > kMaxRenderDepth) reject("it recurses deeper than the limit of {} levels", kMaxRenderDepth);
  }

  Flow run(const Statements& statements, Scope& scope, std::string& out) {
    descend();
    Flow flow = Flow::next;
    for (auto statement = statements.begin(); flow == Flow::next && statement != statements.end(); ++statement) {
      line_ = statement->line;
      budget_.spend(1);
      flow = run(*statement, scope, out);
    }
    --depth_;
    return flow;
  }

  Flow run(const Statement& statement, Scope& scope, std::string& out) {
    switch (statement.kind) {
      case Statement::Kind::print:
        budget_.append(out, to_text(value_of(statement, scope), budget_));
        break;
      case Statement::Kind::branch:
        for (std::size_t i = 0; i < statement.blocks.size(); ++i) {
          if (i == statement.expressions.size() || evaluate(statement.expressions[i], scope).truthy()) {
            return run(statement.blocks[i], scope, out);
          }
        }
        break;
      case Statement::Kind::loop:
        return run_loop(statement, scope, out);
      case Statement::Kind::assign:
        bind(statement.names, value_of(statement, scope), scope);
        break;
      case Statement::Kind::set_field: {
        const Value* object = look_up(statement.names[0], scope);
        if (object == nullptr || object->as<Namespace*>() == nullptr) reject("only a namespace has fields to set");
        Namespace& space = **object->as<Namespace*>();
        space[statement.names[1]] = value_of(statement, scope);
        break;
      }
      case Statement::Kind::macro:
        scope.variables[statement.names[0]] = Function{.macro = &statement};
        break;
      case Statement::Kind::scope: {
        Scope inner{&scope};
        for (std::size_t i = 0; i < statement.names.size(); ++i) {
          inner.variables[statement.names[i]] = evaluate(statement.expressions[i], scope);
        }
        return run(statement.blocks[0], inner, out);
      }
      case Statement::Kind::leave:
        return Flow::leave;
      case Statement::Kind::skip:
        return Flow::skip;
    }
    return Flow::next;
  }

  Value value_of(const Statement& statement, const Scope& scope) {
    if (statement.blocks.empty()) return evaluate(statement.expressions[0], scope);
    Scope inner{&scope};
    std::string text;
    run(statement.blocks[0], inner, text);
    inner.captured = std::move(text);
    return evaluate(statement.expressions[0], inner);
  }

  void bind(const std::vector<std::string>& names, const Value& value, Scope& scope) {
    const List parts = names.size() == 1 ? List{value} : items_of(value, budget_);
    if (parts.size() != names.size()) reject("cannot unpack {} values into {} names", parts.size(), names.size());
    for (std::size_t i = 0; i < names.size(); ++i) scope.variables[names[i]] = parts[i];
  }

  Flow run_loop(const Statement& loop, const Scope& scope, std::string& out) {
    const auto items = std::make_shared<List>(items_of(evaluate(loop.expressions[0], scope), budget_));
    if (loop.expressions.size() > 1) {
      std::erase_if(*items, [&](const Value& item) {
        Scope inner{&scope};
        bind(loop.names, item, inner);
        return !evaluate(loop.expressions[1], inner).truthy();
      });
    }
    for (std::int64_t index = 0; index < std::ssize(*items); ++index) {
      budget_.spend(2);
      Scope inner{&scope};
      inner.variables["loop"] = Loop{items, index};
      bind(loop.names, (*items)[index], inner);
      if (run(loop.blocks[0], inner, out) == Flow::leave) break;
    }
    Scope inner{&scope};
    return items->empty() && loop.blocks.size() > 1 ? run(loop.blocks[1], inner, out) : Flow::next;
  }

  static const Value* look_up(std::string_view name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->variables.find(name); found != scope->variables.end()) return &found->second;
    }
    return nullptr;
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    descend();
    Value value = evaluate_lazily(expression, scope);
    --depth_;
    return value;
  }

  // The forms that decide which of their operands are evaluated.
  Value evaluate_lazily(const Expression& expression, const Scope& scope) {
    const auto operand = [&](std::size_t index) { return evaluate(expression.operands[index], scope); };
    switch (expression.kind) {
      case Expression::Kind::literal:
        return expression.value;
      case Expression::Kind::captured:
        return scope.captured;
      case Expression::Kind::variable: {
        const Value* found = look_up(expression.name, scope);
        return found != nullptr ? *found : expression.value;
      }
      case Expression::Kind::both:
      case Expression::Kind::either: {
        Value left = operand(0);
        return left.truthy() == (expression.kind == Expression::Kind::both) ? operand(1) : left;
      }
      case Expression::Kind::choice:
        return operand(operand(0).truthy() ? 1 : 2);
      case Expression::Kind::comparison:
        return holds_throughout(expression, scope);
      case Expression::Kind::call:
      case Expression::Kind::filter:
      case Expression::Kind::test:
        return apply(expression, operand(0), scope);
      default: {
        List values;
        values.reserve(expression.operands.size());
        for (const Expression& part : expression.operands) values.push_back(evaluate(part, scope));
        return combine(expression, std::move(values));
      }
    }
  }

  Value combine(const Expression& expression, List values) {
    switch (expression.kind) {
      case Expression::Kind::attribute:
        return attribute(values[0], expression.value, budget_);
      case Expression::Kind::subscript:
        return subscript(values[0], values[1], budget_);
      case Expression::Kind::slice:
        return slice(values[0], values[1], values[2], values[3], budget_);
      case Expression::Kind::negation:
        return !values[0].truthy();
      case Expression::Kind::arithmetic:
        return calculate(expression.name, values[0], values[1], budget_);
      case Expression::Kind::dict: {
        Dict entries;
        for (std::size_t i = 0; i < values.size(); i += 2) set_key(entries, values[i], values[i + 1], budget_);
        return entries;
      }
      default:
        return {std::move(values), expression.kind == Expression::Kind::tuple};
    }
  }

  bool holds_throughout(const Expression& chain, const Scope& scope) {
    Value left = evaluate(chain.operands[0], scope);
    for (auto link = chain.operands.begin() + 1; link != chain.operands.end(); ++link) {
      Value right = evaluate(link->operands[0], scope);
      if (!compare(link->name, left, right, budget_)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value apply(const Expression& expression, const Value& subject, const Scope& scope) {
    Arguments arguments;
    for (auto part = expression.operands.begin() + 1; part != expression.operands.end(); ++part) {
      if (part->kind == Expression::Kind::keyword) {
        arguments.named.emplace_back(part->name, evaluate(part->operands[0], scope));
      } else {
        arguments.positional.push_back(evaluate(*part, scope));
      }
    }
    if (expression.kind == Expression::Kind::filter)
      return apply_filter(expression.name, {subject, arguments, budget_});
    if (expression.kind == Expression::Kind::test) return apply_test(expression.name, {subject, arguments, budget_});
    subject.require_defined();
    const auto* held = subject.as<std::shared_ptr<const Function>>();
    if (held == nullptr) reject("a value of type {} is not callable", subject.type_name());
    const Function& function = **held;
    if (function.macro != nullptr) return call_macro(*function.macro, arguments);
    if (function.self) return call_method(function.name, {*function.self, arguments, budget_});
    return call_global(function.name, arguments);
  }

  Value call_macro(const Statement& macro, const Arguments& arguments) {
    Scope inner{&top_};
    std::size_t used = 0;
    for (std::size_t i = 0; i < macro.expressions.size(); ++i) {
      budget_.spend(1 + arguments.named.size());
      const Value* given = arguments.find(i, macro.names[i + 1]);
      used += given != nullptr ? 1 : 0;
      Value value = given != nullptr ? *given : evaluate(macro.expressions[i], inner);
      inner.variables[macro.names[i + 1]] = std::move(value);
    }
    if (used < arguments.positional.size() + arguments.named.size()) {
      reject("the macro '{}' is given an argument that it does not take", macro.names[0]);
    }
    const int calling_line = line_;
    std::string text;
    run(macro.blocks[0], inner, text);
    line_ = calling_line;
    return text;
  }

  Value call_global(std::string_view name, const Arguments& arguments) {
    if (name == "range") return range_of(arguments, budget_);
    if (name == "dict") return dict_of(arguments, budget_);
    if (name == "strftime_now") return format_time(now_, to_text(arguments.require(0, "format"), budget_));
    if (name == "raise_exception") reject("{}", to_text(arguments.require(0, "message"), budget_));
    Namespace& space = namespaces_.emplace_back();
    for (const auto& [key, value] : dict_of(arguments, budget_)) space[to_text(key, budget_)] = value;
    return &space;
  }

  std::time_t now_;
  Budget budget_;
  Scope top_;
  std::deque<Namespace> namespaces_;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxTemplateBytes) reject("it is larger than the limit of {} MiB", kMaxTemplateBytes >> 20);
  if (!is_valid_utf8(source)) reject("it is not valid UTF-8");
  statements_ = std::make_shared<const Statements>(parse_template(source));
}

std::string Template::render(const nlohmann::ordered_json& variables, std::time_t now) const {
  const Value inputs = Value::from_json(variables);
  return Renderer(inputs.require_dict(), now).render(*statements_);
}

std::string python_json(const nlohmann::ordered_json& value) {
  Budget budget;
  return to_json_text(Value::from_json(value), {}, budget);
}

}  // namespace quire::text::jinja
