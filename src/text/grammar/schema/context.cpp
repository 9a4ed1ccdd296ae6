#include "text/grammar/schema/context.h"

namespace quire::text::schema {

std::shared_ptr<const Pattern> Context::pattern(const PatternTerms& terms) {
  constexpr Bytes kTextBytes = 96;
  Bytes bytes = 0;
  for (const auto* texts : {&terms.matched, &terms.unmatched, &terms.unequal}) {
    for (const std::string& text : *texts) bytes += kTextBytes + text.size();
  }
  allowance.spend(bytes / 32);
  std::shared_ptr<const Pattern>& pattern = patterns_[terms];
  if (!pattern) {
    allowance.keep(sizeof(Pattern) + sizeof(PatternTerms) + bytes);
    pattern = std::make_shared<const Pattern>(terms, allowance);
    if (!pattern->unsupported().empty()) note_obstacle(pattern->unsupported());
  }
  return pattern;
}

Match Context::match(const std::string& expression, std::string_view text) {
  allowance.spend(text.size() / 8);
  if (pattern({.unmatched = {expression}})->admits(text)) return Match::no;
  return pattern({.matched = {expression}})->admits(text) ? Match::yes : Match::perhaps;
}

void Context::note_obstacle(std::string_view obstacle) {
  constexpr std::size_t kMostObstacles = 8;
  if (obstacles_.size() < kMostObstacles && !includes(obstacles_, obstacle)) obstacles_.emplace_back(obstacle);
}

}  // namespace quire::text::schema
