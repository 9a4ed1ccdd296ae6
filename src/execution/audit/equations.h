#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Finds `expression = number` in free text, as people write it: "6 layers x 8 x 64 x 2 x 2 = 12,288 B/token = 12 KiB".
namespace quire::execution {

struct TextSpan {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::string_view in(std::string_view text) const { return text.substr(begin, end - begin); }
};

// A number after an equals sign.
struct Claim {
  TextSpan span;  // without its unit
  long double number = 0;
  int decimals = 0;
  std::string separator;  // of its thousands
  long double unit = 1;   // in bytes
  bool per_token = false;
  bool approximate = false;  // after ~ or ≈

  // Whether `bytes` gives this number, to as many places as it has.
  bool states(long double bytes) const;
  // The number for `bytes`, in the same unit and style.
  std::string restated(long double bytes) const;
};

struct Operand {
  TextSpan span;
  long double number = 0;
};

struct Equation {
  TextSpan span;           // of the expression
  long double value = 0;   // with units such as MiB multiplied out
  long double digits = 0;  // with units left out
  std::vector<Operand> operands;
  std::vector<Claim> claims;
  std::string_view doubt;  // why its arithmetic cannot be checked, if it cannot; `value` is then what it claims

  // "3 MiB x 4 = 12" and "3 x 4 = 12 MiB" hold too.
  bool bears_out(const Claim& claim) const;
};

// Reads *, x, X, ×, +, -, / and brackets. A few words beside a factor are its label. Every
// `= N B/token` is found, with a doubt if its formula is not. Linear in the text.
std::vector<Equation> find_equations(std::string_view text);

// "18,432,000"
std::string group_digits(long double number, int decimals = 0, std::string_view separator = ",");

}  // namespace quire::execution
