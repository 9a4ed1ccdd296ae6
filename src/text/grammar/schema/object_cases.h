#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "text/grammar/schema/case.h"

// What a case asks of the members of an object.
namespace quire::text::schema {

// The properties that a case names, in the schema's order.
struct DeclaredProperties {
  struct Property {
    std::string_view name;
    bool required = false;
    std::vector<std::uint32_t> needs;  // directly; empty if it is required, since those are then required too
  };

  const Property* find(std::string_view name) const;

  std::vector<Property> all;
  std::map<std::string_view, std::uint32_t> places;
};

DeclaredProperties declared_properties(Context& context, const Case& object);

// No value meets the goal of a property that has to be absent.
Goal property_goal(Context& context, const Case& object, std::string_view name);

struct MemberGoals {
  Goal key;
  Goal value;
};

// The kinds of member whose keys are not declared: one for each pattern of "patternProperties", and one for the rest.
std::vector<MemberGoals> undeclared_members(Context& context, const Case& object, const DeclaredProperties& declared);

// The properties that a "discriminator" names.
std::vector<std::string_view> discriminator_tags(const Case& object);

SizeLimits object_size(const Case& object);

}  // namespace quire::text::schema
