#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"

namespace quire::text::jinja {
namespace {

using ExpressionKind = Expression::Kind;

constexpr int kMaxSourceNesting = 100;
constexpr int kMaxExpressionHeight = 400;

// From the loosest to the tightest. All group to the left, ** too.
constexpr std::array<std::array<std::string_view, 4>, 4> kOperatorLevels{
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};

Expression literal(Value value) { return {.value = std::move(value)}; }

}  // namespace

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
}

bool ExpressionParser::sees(std::string_view word, std::size_t ahead) const {
  const Lexeme& next = peek(ahead);
  return (next.kind == Lexeme::Kind::name || next.kind == Lexeme::Kind::symbol) && next.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  ++at_;
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) refuse(fmt::format("expected '{}', not '{}'", word, peek().text));
}

const std::string& ExpressionParser::expect(Lexeme::Kind kind) {
  if (peek().kind != kind) refuse(fmt::format("unexpected '{}'", peek().text));
  ++at_;
  return lexemes_[at_ - 1].text;
}

void ExpressionParser::refuse(std::string_view problem) const { reject("line {}: {}", peek().line, problem); }

ExpressionParser::Nested::Nested(ExpressionParser& parser) : parser_(parser) {
  ++parser.depth_;
  if (parser.depth_ > kMaxSourceNesting) {
    parser.refuse(fmt::format("it nests deeper than the limit of {} levels", kMaxSourceNesting));
  }
}

template <typename... Operands>
Expression ExpressionParser::node(ExpressionKind kind, std::string_view name, Operands... operands) const {
  Expression result{.kind = kind, .name = std::string(name)};
  (attach(result, std::move(operands)), ...);
  return result;
}

void ExpressionParser::attach(Expression& parent, Expression operand) const {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    refuse(fmt::format("an expression chains more than the limit of {} operations", kMaxExpressionHeight));
  }
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::expression() {
  const Nested nested(*this);
  Expression result = logical(ExpressionKind::either);
  while (accept("if")) {
    Expression condition = logical(ExpressionKind::either);
    result = node(ExpressionKind::choice, "", std::move(condition), std::move(result),
                  accept("else") ? expression() : literal({}));
  }
  return result;
}

Expression ExpressionParser::expressions(bool conditional) {
  const auto item = [&] { return conditional ? expression() : logical(ExpressionKind::either); };
  Expression first = item();
  if (!sees(",")) return first;
  Expression tuple = node(ExpressionKind::tuple, "", std::move(first));
  while (accept(",") && !sees(")") && peek().kind != Lexeme::Kind::tag_end) attach(tuple, item());
  return tuple;
}

Expression ExpressionParser::logical(ExpressionKind kind) {
  const auto operand = [&] { return kind == ExpressionKind::either ? logical(ExpressionKind::both) : negation(); };
  Expression result = operand();
  while (accept(kind == ExpressionKind::either ? "or" : "and")) result = node(kind, "", std::move(result), operand());
  return result;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nested nested(*this);
  return node(ExpressionKind::negation, "", negation());
}

Expression ExpressionParser::comparison() {
  constexpr std::string_view kRelations[] = {"==", "!=", "<", "<=", ">", ">=", "in"};
  Expression chain = node(ExpressionKind::comparison, "", arithmetic(0));
  while (true) {
    const bool negated = sees("not") && sees("in", 1) && accept("not");
    const auto* relation = std::ranges::find_if(kRelations, [&](auto word) { return accept(word); });
    if (relation == std::end(kRelations)) break;
    attach(chain, node(ExpressionKind::keyword, negated ? "not in" : *relation, arithmetic(0)));
  }
  return std::move(chain.operands.size() == 1 ? chain.operands[0] : chain);
}

Expression ExpressionParser::arithmetic(std::size_t level) {
  if (level == kOperatorLevels.size()) return unary(/*with_filters=*/true);
  Expression result = arithmetic(level + 1);
  while (std::ranges::any_of(kOperatorLevels[level], [&](auto symbol) { return sees(symbol); })) {
    const std::string& symbol = expect(Lexeme::Kind::symbol);
    result = node(ExpressionKind::arithmetic, symbol, std::move(result), arithmetic(level + 1));
  }
  return result;
}

Expression ExpressionParser::unary(bool with_filters) {
  Expression result;
  if (sees("-") || sees("+")) {
    const Nested nested(*this);
    const std::string& sign = expect(Lexeme::Kind::symbol);
    result = node(ExpressionKind::arithmetic, sign, literal(std::int64_t{0}), unary(/*with_filters=*/false));
  } else {
    result = postfix(primary());
  }
  while (with_filters && (sees("|") || sees("is"))) {
    result = accept("|") ? filter(std::move(result)) : test(std::move(result));
  }
  return result;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return literal(true);
  if (accept("false") || accept("False")) return literal(false);
  if (accept("none") || accept("None")) return literal(None{});
  if (accept("[")) return collection(ExpressionKind::list, "]");
  if (accept("{")) return collection(ExpressionKind::dict, "}");
  if (accept("(")) {
    Expression inner = sees(")") ? node(ExpressionKind::tuple, "") : expressions(/*conditional=*/true);
    expect(")");
    return inner;
  }
  if (peek().kind == Lexeme::Kind::integer || peek().kind == Lexeme::Kind::real) return number();
  if (peek().kind == Lexeme::Kind::string) {
    std::string text;
    while (peek().kind == Lexeme::Kind::string) text += expect(Lexeme::Kind::string);
    return literal(std::move(text));
  }
  const std::string& name = expect(Lexeme::Kind::name);
  return {.kind = ExpressionKind::variable, .name = name, .value = Value::undefined(name)};
}

Expression ExpressionParser::number() {
  const bool is_whole = peek().kind == Lexeme::Kind::integer;
  const std::string& digits = expect(peek().kind);
  const auto read = [&](auto amount) {
    if (std::from_chars(digits.data(), digits.data() + digits.size(), amount).ec != std::errc()) {
      refuse(fmt::format("the number {} is out of range", digits));
    }
    return literal(amount);
  };
  return is_whole ? read(std::int64_t{0}) : read(0.0);
}

Expression ExpressionParser::collection(ExpressionKind kind, std::string_view closer) {
  Expression result = node(kind, "");
  while (!accept(closer)) {
    attach(result, expression());
    if (kind == ExpressionKind::dict) {
      expect(":");
      attach(result, expression());
    }
    if (!sees(closer)) expect(",");
  }
  return result;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (accept("[")) {
      object = bracket(std::move(object));
    } else if (sees("(")) {
      object = node(ExpressionKind::call, "", std::move(object));
      arguments(object);
    } else if (!accept(".")) {
      return object;
    } else if (peek().kind == Lexeme::Kind::integer) {
      object = node(ExpressionKind::subscript, "", std::move(object), number());
    } else {
      object = node(ExpressionKind::attribute, "", std::move(object));
      object.value = expect(Lexeme::Kind::name);
    }
  }
}

Expression ExpressionParser::bracket(Expression object) {
  const auto bound = [this] { return sees(":") || sees("]") ? literal(None{}) : expression(); };
  Expression result =
      node(ExpressionKind::subscript, "", std::move(object), sees(":") ? literal(None{}) : expression());
  if (accept(":")) {
    result.kind = ExpressionKind::slice;
    attach(result, bound());
    attach(result, accept(":") ? bound() : literal(None{}));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::filter(Expression input) {
  Expression result = node(ExpressionKind::filter, expect(Lexeme::Kind::name), std::move(input));
  if (sees("(")) arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression input) {
  expect("is");
  const bool negated = accept("not");
  Expression result = node(ExpressionKind::test, expect(Lexeme::Kind::name), std::move(input));
  const bool is_operand = peek().kind != Lexeme::Kind::tag_end && peek().kind != Lexeme::Kind::symbol;
  if (sees("(")) {
    arguments(result);
  } else if ((is_operand && !sees("else") && !sees("or") && !sees("and") && !sees("if")) || sees("[") || sees("{")) {
    attach(result, postfix(primary()));
  }
  return negated ? node(ExpressionKind::negation, "", std::move(result)) : std::move(result);
}

void ExpressionParser::arguments(Expression& call) {
  expect("(");
  while (!accept(")")) {
    if (sees("=", 1)) {
      const std::string& name = expect(Lexeme::Kind::name);
      expect("=");
      attach(call, node(ExpressionKind::keyword, name, expression()));
    } else {
      attach(call, expression());
    }
    if (!sees(")")) expect(",");
  }
}

}  // namespace quire::text::jinja
