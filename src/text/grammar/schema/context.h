#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/schema/document.h"
#include "text/grammar/schema/outline.h"
#include "text/grammar/schema/pattern.h"

namespace quire::text::schema {

// Whether a regular expression finds a match in a text. `perhaps`: validators differ, or we cannot tell.
enum class Match { no, perhaps, yes };

// What the parts of the compiler share while one schema compiles.
class Context {
 public:
  Context(const Json& root, Allowance& limits)
      : allowance(limits), document(root, limits), outlines(document, limits) {}

  std::shared_ptr<const Pattern> pattern(const PatternTerms& terms);
  Match match(const std::string& expression, std::string_view text);

  // Names something for whose sake valid values may have been left out, to explain a refusal if none remains.
  void note_obstacle(std::string_view obstacle);
  const std::vector<std::string>& obstacles() const { return obstacles_; }

  Allowance& allowance;
  Document document;
  Outlines outlines;

 private:
  std::map<PatternTerms, std::shared_ptr<const Pattern>> patterns_;
  std::vector<std::string> obstacles_;
};

}  // namespace quire::text::schema
