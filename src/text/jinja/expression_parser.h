#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace quire::text::jinja {

// A cursor over a template's lexemes, which reads expressions with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source) : lexemes_(lex(source)) {}

  const Lexeme& peek(std::size_t ahead = 0) const;
  // A word is a name or a symbol.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const std::string& expect(Lexeme::Kind kind);
  [[noreturn]] void refuse(std::string_view problem) const;

  // Counts one level of the parser's own recursion.
  class Nested {
   public:
    explicit Nested(ExpressionParser& parser);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --parser_.depth_; }

   private:
    ExpressionParser& parser_;
  };

  Expression expression();
  // Commas make a tuple. The items of a for loop cannot be `conditional`: there `if` starts the loop's own condition.
  Expression expressions(bool conditional);
  Expression filter(Expression input);

 private:
  template <typename... Operands>
  Expression node(Expression::Kind kind, std::string_view name, Operands... operands) const;
  void attach(Expression& parent, Expression operand) const;
  Expression logical(Expression::Kind kind);
  Expression negation();
  Expression comparison();
  Expression arithmetic(std::size_t level);
  Expression unary(bool with_filters);
  Expression primary();
  Expression number();
  Expression collection(Expression::Kind kind, std::string_view closer);
  Expression postfix(Expression object);
  Expression bracket(Expression object);
  Expression test(Expression input);
  void arguments(Expression& call);

  std::vector<Lexeme> lexemes_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace quire::text::jinja
