#include "runtime/asr/known_languages.h"

#include <fmt/ranges.h>

#include "base/ascii.h"
#include "base/error.h"
#include "runtime/asr/language_names.h"

namespace quire::runtime {

KnownLanguages::KnownLanguages(std::set<std::string> codes, std::string_view default_language)
    : codes_(std::move(codes)) {
  default_ = code_of(default_language);
}

std::optional<std::string> KnownLanguages::code_of(std::string_view typed, std::string_view field) const {
  constexpr std::size_t kMostListedCodes = 30;
  const std::string code = normal_language(typed);
  const auto refusal = [&](std::string_view reason) {
    return Error(Fault::invalid, fmt::format("'{}' is '{}', {}", field, typed, reason), std::string(field));
  };
  if (codes_.contains(code)) return code;
  if (codes_ == KnownLanguages().codes_) {
    if (code.empty() || code == "auto") return "en";
    throw refusal("but this model knows only English");
  }
  if (code.empty()) return default_;
  if (code == "auto") return std::nullopt;
  const std::string known =
      codes_.size() > kMostListedCodes ? "a code such as en or ja" : fmt::format("one of {}", fmt::join(codes_, ", "));
  throw refusal(fmt::format("which this model does not know: give {}, a name, or auto", known));
}

std::vector<std::string> KnownLanguages::possible(std::string_view one, std::span<const std::string> several) const {
  std::set<std::string> codes;
  bool any = false;
  for (const std::string& typed : several) {
    if (trim(typed).empty()) continue;
    const std::optional<std::string> code = code_of(typed, "languages");
    any |= !code;
    if (code) codes.insert(*code);
  }
  const std::optional<std::string> code = code_of(one);
  if (code && !trim(one).empty()) {
    if (any || codes.empty() || codes.contains(*code)) return {*code};
    throw Error(Fault::invalid, "'languages' does not hold 'language': send only one of the two", "languages");
  }
  if (any) return {};
  if (code && codes.empty()) return {*code};
  return {codes.begin(), codes.end()};
}

}  // namespace quire::runtime
