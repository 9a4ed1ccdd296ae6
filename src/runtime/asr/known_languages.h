#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quire::runtime {

// The languages that one speech model can hear, by Whisper's codes.
class KnownLanguages {
 public:
  KnownLanguages() = default;  // English alone
  // `default_language` is as a user would type it, and is refused as code_of() would refuse it.
  KnownLanguages(std::set<std::string> codes, std::string_view default_language);

  const std::set<std::string>& codes() const { return codes_; }
  // The code for what a user typed, or empty to detect it. Nothing typed means the model's default. Throws `invalid`,
  // naming `field`, for a language that the model lacks.
  std::optional<std::string> code_of(std::string_view typed, std::string_view field = "language") const;
  // The codes that a recording may be in, from a request's `language` and `languages`. None means any.
  std::vector<std::string> possible(std::string_view one, std::span<const std::string> several) const;

 private:
  std::set<std::string> codes_{"en"};
  std::optional<std::string> default_;
};

}  // namespace quire::runtime
