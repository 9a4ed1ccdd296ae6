#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string_view>

#include "text/tokenizer/split_pattern.h"

struct pcre2_real_code_8;

namespace quire::text {

// A pattern of tokenizer.json, compiled. Threads may share it.
class PatternMatcher {
 public:
  // Without a syntax, the pattern is plain text.
  PatternMatcher(std::string_view pattern, std::optional<PatternSyntax> syntax);
  // From a step's "pattern": {"String": ...} or {"Regex": ...}.
  static PatternMatcher of_setting(const nlohmann::json& pattern);

  // From left to right. `text` must be valid UTF-8.
  void for_each_match(std::string_view text,
                      const std::function<void(std::size_t begin, std::size_t end)>& found) const;
  bool may_match_nothing() const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace quire::text
