#include "text/tokenizer/rewrite.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/tokenizer/pattern_matcher.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

void check_replacement(std::string_view new_part) {
  constexpr std::size_t kMaxReplacementBytes = 4;
  if (new_part.size() > kMaxReplacementBytes) {
    reject("Replace by {:.60?} is not supported, only by up to {} bytes", new_part, kMaxReplacementBytes);
  }
}

Rewrite replacing_matches(const PatternMatcher& matcher, std::string new_part) {
  if (matcher.may_match_nothing()) reject("Replace is not supported with a pattern that may match an empty text");
  check_replacement(new_part);
  return [matcher, new_part = std::move(new_part)](const std::string& text) {
    std::string result;
    std::size_t copied = 0;
    matcher.for_each_match(text, [&](std::size_t begin, std::size_t end) {
      result.append(text, copied, begin - copied).append(new_part);
      copied = end;
    });
    result.append(text, copied);
    return result;
  };
}

}  // namespace

// Steps could multiply each other's growth. No single real one comes near this limit.
std::string rewrite(std::string_view text, const std::vector<Rewrite>& steps) {
  constexpr std::size_t kMaxGrowth = 32;
  std::string result(text);
  for (const Rewrite& step : steps) {
    result = step(std::move(result));
    if (result.size() > kMaxGrowth * text.size())
      reject("the tokenizer makes a text over {} times as long", kMaxGrowth);
  }
  return result;
}

Rewrite replacing(std::string old_part, std::string new_part) {
  if (old_part.empty()) reject("Replace is not supported with an empty pattern");
  check_replacement(new_part);
  return [old_part = std::move(old_part), new_part = std::move(new_part)](const std::string& text) {
    return replace_all(text, old_part, new_part);
  };
}

Rewrite replace_step(const nlohmann::json& step) {
  const nlohmann::json& pattern = step.at("pattern");
  if (pattern.contains("String")) return replacing(pattern.at("String"), step.at("content"));
  return replacing_matches(PatternMatcher::of_setting(pattern), step.at("content"));
}

}  // namespace quire::text
