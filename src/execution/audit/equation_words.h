#pragma once

#include <string_view>
#include <vector>

#include "execution/audit/equations.h"

namespace quire::execution {

struct EquationWord {
  enum class Kind { number, label, times, over, plus, minus, open, close, equals, unknown_operator, other };

  Kind kind;
  TextSpan span;
  long double number = 0;
  int decimals = 0;
  std::string_view separator;
};

// Ends with one word of kind `other`. "fp16", "GPT-2" and "B/token" are labels, and hold no number or operator.
std::vector<EquationWord> split_equation_words(std::string_view text);

}  // namespace quire::execution
