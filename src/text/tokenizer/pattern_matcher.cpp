#include "text/tokenizer/pattern_matcher.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PatternSyntax syntax_named(const std::string& name) {
  if (name != "oniguruma" && name != "fancy_regex") reject("the pattern syntax {} is not supported", name);
  return name == "oniguruma" ? PatternSyntax::oniguruma : PatternSyntax::fancy_regex;
}

}  // namespace

PatternMatcher::PatternMatcher(std::string_view pattern, std::optional<PatternSyntax> syntax) {
  const std::string source = syntax ? pattern_for_pcre(pattern, *syntax) : std::string(pattern);
  const std::uint32_t anchors = syntax == PatternSyntax::oniguruma ? PCRE2_MULTILINE : PCRE2_DOLLAR_ENDONLY;
  const std::uint32_t options = syntax ? PCRE2_UCP | anchors | PCRE2_NEVER_BACKSLASH_C : PCRE2_LITERAL;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF | options, &error,
                            &offset, nullptr),
              pcre2_code_free);
  if (!code_) reject("the pattern {} is not supported: {}", pattern, pcre_message(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

PatternMatcher PatternMatcher::of_setting(const nlohmann::json& pattern) {
  if (pattern.contains("String")) return {pattern.at("String").get<std::string>(), std::nullopt};
  const nlohmann::json& regex = pattern.at("Regex");
  if (regex.is_string()) return {regex.get<std::string>(), PatternSyntax::oniguruma};
  return {regex.at("pattern").get<std::string>(), syntax_named(regex.at("syntax"))};
}

void PatternMatcher::for_each_match(std::string_view text,
                                    const std::function<void(std::size_t, std::size_t)>& found) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> limits(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!match || !limits) throw std::bad_alloc();
  // The default limit is a constant, which one long run of spaces would exceed.
  pcre2_set_match_limit(limits.get(), std::min<std::size_t>(100'000 + 16 * text.size(), UINT32_MAX));
  for (std::size_t from = 0; from < text.size();) {
    const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, match.get(), limits.get());
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) reject("the tokenizer's pattern cannot split this text: {}", pcre_message(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    found(bounds[0], bounds[1]);
    from = bounds[1];
    if (bounds[0] == bounds[1] && from < text.size()) from += first_character(text.substr(from)).size;
  }
}

bool PatternMatcher::may_match_nothing() const {
  std::uint32_t may = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &may);
  return may != 0;
}

}  // namespace quire::text
