#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace quire::text::jinja {

struct Expression {
  enum class Kind {
    literal,     // value
    variable,    // name; value is what an unknown one gives
    list,        // the items
    tuple,       // the items
    dict,        // key, value, key, ...
    attribute,   // the object; value is the name
    subscript,   // the object, the key
    slice,       // the object, start, stop, step
    call,        // the function, the arguments
    filter,      // name; the input, the arguments
    test,        // name; the input, the arguments
    keyword,     // name; the value of an argument
    captured,    // the text of the enclosing block, as the input of its filters
    negation,    // not
    both,        // and
    either,      // or
    choice,      // the condition, the result if true, the result if false
    arithmetic,  // name is the operator
    comparison,  // the first value, then a keyword named for each relation
  };
  Kind kind = Kind::literal;
  std::string name;
  Value value;
  std::vector<Expression> operands;
  int height = 0;
};

using Statements = std::vector<Statement>;

struct Statement {
  enum class Kind {
    print,      // the value
    branch,     // a condition for each block, except a last `else`
    loop,       // names; the items and perhaps a condition; the body and the `else` block
    assign,     // names; the value, which may capture a block
    set_field,  // the same, and names are a namespace and its field
    macro,      // names are its own, then its parameters; a default for each; the body
    scope,      // names; a value for each; the body
    leave,      // break
    skip,       // continue
  };
  Kind kind = Kind::print;
  int line = 0;
  std::vector<std::string> names;
  std::vector<Expression> expressions;
  std::vector<Statements> blocks;
};

Statements parse_template(std::string_view source);

}  // namespace quire::text::jinja
