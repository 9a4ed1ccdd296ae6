#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/schema/context.h"

// The compiler splits the goal for a value into cases that have no choice or negation left in them, and each case
// becomes a rule. Every value of a case meets the goal, but the cases need not cover all the values that do.
namespace quire::text::schema {

// What one value has to meet.
struct Goal {
  Conjunction schemas;
  Conjunction excluded;  // it must fail each of these
  auto operator<=>(const Goal&) const = default;
};

// Without aliases, repeats, and schemas that constrain nothing, so that goals that are alike compare equal.
Goal simplified(Context& context, const Goal& goal);

// Demands on a value. Beside schemas, they are the plain facts that choices and negations come down to.
struct Demands {
  // On the items from position `first` to just before `end`.
  struct Items {
    std::uint32_t first;
    std::uint32_t end;
    const Json* schema;
    bool holds;
  };
  using Member = std::pair<std::string_view, const Json*>;

  // With the allocator's share.
  Bytes bytes() const;

  Conjunction schemas;
  Conjunction excluded;
  Types types = kAllTypes;
  SizeLimits size;      // of a string, an array or an object
  Conjunction unequal;  // scalars that it is not

  std::vector<std::string_view> present;
  std::vector<std::string_view> absent;
  std::vector<Member> failing_members;

  std::vector<Items> items;

  std::vector<std::string_view> unmatched;  // regular expressions

  Fixed low = -kLargestNumber;
  Fixed high = kLargestNumber;
  Fixed no_multiple_of = 0;  // 0: no such demand

  // Such as a property that only another option declares, with a value that is wrong there.
  bool is_last_resort = false;
};

// A choice that a case has still to make.
struct Question {
  // In the order of asking. From `dependency` on, the value's type is known.
  enum class Kind : std::uint8_t {
    any_of,
    one_of,
    condition,
    type,
    dependency,
    contains,
    constant,
    enumeration,
    exclusion
  };

  Kind kind;
  const Json* subject = nullptr;  // the options, the dependent schema, or the schema that has the keyword
  std::string_view property;      // of a dependency
};

struct Case : Demands {
  // Also takes in what the schemas refer to or list under "allOf", and opens their questions.
  void add(Context& context, const Demands& demands);

  std::vector<Question> open{{Question::Kind::type}};

 private:
  void add_schema(Context& context, const Json& schema, Conjunction& pending);
  void exclude(const Json& schema);
};

// It has an "enum" or a "const".
bool lists_values(const Case& value);

// Its types, one JSON type to an element.
std::vector<Types> types_to_write(const Case& value);

// The schemas of the case whose annotations reach an "unevaluatedProperties" or "unevaluatedItems" in `schema`,
// starting with itself.
Conjunction applied_in_place(Context& context, const Case& value, const Json& schema);

}  // namespace quire::text::schema
