#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "text/grammar/schema/document.h"

namespace quire::text::schema {

// What every valid value of a schema is known to be. It may allow more than the schema does, never less.
struct Outline {
  Types types = kAllTypes;
  std::optional<std::set<std::string>> values;  // as canonical texts
  std::set<std::string_view> required;          // if it is an object
  Conjunction properties;                       // the "properties" keywords that apply to it
};

// Quick proofs that two schemas share no value, which spare most of the work of a "oneOf".
class Outlines {
 public:
  Outlines(Document& document, Allowance& allowance) : document_(document), allowance_(allowance), loan_(allowance) {}

  const Outline& of(const Json& schema, int depth = 0);
  // False also where that is not known.
  bool are_disjoint(const Json& first, const Json& second, int depth = 0);
  // They share no object that has this property.
  bool differ_in(const Outline& first, const Outline& second, std::string_view name, int depth = 0);
  Conjunction property_schemas(const Outline& outline, std::string_view name);

 private:
  Outline trace(const Json& schema, int depth);
  Outline either(const Json& options, int depth);

  Document& document_;
  Allowance& allowance_;
  Allowance::Loan loan_;
  std::unordered_map<const Json*, Outline> known_;
};

}  // namespace quire::text::schema
