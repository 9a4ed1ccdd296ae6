#pragma once

#include <optional>
#include <string>

namespace quire::cli {

// The characters of a terminal on standard input, which is read as UTF-8 whatever the locale.
class Keyboard {
 public:
  // Call it before the terminal leaves its line mode: a Ctrl-D that was typed ahead would then turn into a NUL.
  void take_typed_lines();
  void discard();

  // Empty when a watched signal has come, and once the terminal is gone.
  std::optional<char32_t> next();
  bool is_gone() const { return is_gone_; }

 private:
  bool read_more();

  std::string bytes_;
  std::size_t taken_ = 0;  // of bytes_
  bool is_gone_ = false;
};

}  // namespace quire::cli
