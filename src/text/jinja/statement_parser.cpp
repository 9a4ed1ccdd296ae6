#include <utility>

#include "base/error.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/syntax.h"

namespace quire::text::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : in_(source) {}

  Statements run() {
    Statements statements = block();
    if (in_.peek().kind != Lexeme::Kind::end) in_.refuse(fmt::format("unexpected '{}'", in_.peek(1).text));
    return statements;
  }

 private:
  using Kind = Statement::Kind;

  // Up to the next tag that ends or divides a statement.
  Statements block() {
    const ExpressionParser::Nested nested(in_);
    Statements statements;
    while (in_.peek().kind != Lexeme::Kind::end) {
      const Lexeme::Kind kind = in_.peek().kind;
      const std::string& tag = in_.peek(1).text;
      if (kind == Lexeme::Kind::block_start && (tag.starts_with("end") || tag == "else" || tag == "elif")) break;
      Statement& statement = statements.emplace_back(Statement{.line = in_.peek().line});
      const std::string& text = in_.expect(kind);
      if (kind == Lexeme::Kind::text) {
        statement.expressions.push_back({.value = text});
        continue;
      }
      if (kind == Lexeme::Kind::print_start) {
        statement.expressions.push_back(in_.expressions(/*conditional=*/true));
      } else {
        read_tag(statement);
      }
      in_.expect(Lexeme::Kind::tag_end);
    }
    return statements;
  }

  // From the end of the opening tag to the start of the next tag's name.
  void read_body(Statement& statement) {
    in_.accept(":");
    in_.expect(Lexeme::Kind::tag_end);
    statement.blocks.push_back(block());
    if (in_.peek().kind == Lexeme::Kind::end) reject("line {}: this tag is never closed", statement.line);
    in_.expect(Lexeme::Kind::block_start);
  }

  void read_tag(Statement& statement) {
    const std::string& tag = in_.expect(Lexeme::Kind::name);
    if (tag == "set") return read_set(statement);
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) in_.refuse(fmt::format("'{}' is outside a loop", tag));
      statement.kind = tag == "break" ? Kind::leave : Kind::skip;
      return;
    }
    if (tag == "if") {
      read_if(statement);
    } else if (tag == "for") {
      read_for(statement);
    } else if (tag == "macro") {
      read_macro(statement);
    } else if (tag == "filter") {
      read_capture(statement, in_.filter({.kind = Expression::Kind::captured}));
    } else if (tag == "with" || tag == "generation" || tag == "raw") {
      read_scope(statement);
    } else {
      in_.refuse(fmt::format("the tag '{}' is not supported", tag));
    }
    in_.expect("end" + tag);
  }

  void read_if(Statement& statement) {
    statement.kind = Kind::branch;
    do {
      statement.expressions.push_back(in_.expressions(/*conditional=*/true));
      read_body(statement);
    } while (in_.accept("elif"));
    if (in_.accept("else")) read_body(statement);
  }

  void read_inner_body(Statement& statement, bool in_loop) {
    const bool was_in_loop = std::exchange(in_loop_, in_loop);
    const bool was_top = std::exchange(at_top_, false);
    read_body(statement);
    in_loop_ = was_in_loop;
    at_top_ = was_top;
  }

  void read_names(Statement& statement) {
    const bool bracketed = in_.accept("(");
    do {
      statement.names.push_back(in_.expect(Lexeme::Kind::name));
    } while (in_.accept(","));
    if (bracketed) in_.expect(")");
  }

  void read_for(Statement& statement) {
    statement.kind = Kind::loop;
    read_names(statement);
    in_.expect("in");
    statement.expressions.push_back(in_.expressions(/*conditional=*/false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    read_inner_body(statement, /*in_loop=*/true);
    if (in_.accept("else")) read_inner_body(statement, in_loop_);
  }

  void read_set(Statement& statement) {
    statement.kind = Kind::assign;
    read_names(statement);
    if (statement.names.size() == 1 && in_.accept(".")) {
      statement.kind = Kind::set_field;
      statement.names.push_back(in_.expect(Lexeme::Kind::name));
    }
    if (in_.accept("=")) return statement.expressions.push_back(in_.expressions(/*conditional=*/true));
    read_capture(statement, {.kind = Expression::Kind::captured});
    in_.expect("endset");
  }

  void read_capture(Statement& statement, Expression value) {
    while (in_.accept("|")) value = in_.filter(std::move(value));
    statement.expressions.push_back(std::move(value));
    read_inner_body(statement, /*in_loop=*/false);
  }

  void read_macro(Statement& statement) {
    // A macro sees only the top-level variables, so one defined further in would lose those around it.
    if (!at_top_) in_.refuse("a macro is supported only at the top level");
    statement.kind = Kind::macro;
    statement.names.push_back(in_.expect(Lexeme::Kind::name));
    in_.expect("(");
    while (!in_.accept(")")) {
      statement.names.push_back(in_.expect(Lexeme::Kind::name));
      statement.expressions.push_back(in_.accept("=") ? in_.expression()
                                                      : Expression{.value = Value::undefined(statement.names.back())});
      if (!in_.sees(")")) in_.expect(",");
    }
    read_inner_body(statement, /*in_loop=*/false);
  }

  void read_scope(Statement& statement) {
    statement.kind = Kind::scope;
    while (in_.peek().kind == Lexeme::Kind::name) {
      statement.names.push_back(in_.expect(Lexeme::Kind::name));
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
      in_.accept(",");
    }
    read_inner_body(statement, in_loop_);
  }

  ExpressionParser in_;
  bool in_loop_ = false;
  bool at_top_ = true;
};

}  // namespace

Statements parse_template(std::string_view source) { return StatementParser(source).run(); }

}  // namespace quire::text::jinja
