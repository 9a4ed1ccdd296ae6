#include "text/grammar/schema/exclusion.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/grammar/schema/object_cases.h"

namespace quire::text::schema {
namespace {

// A value fails a schema if it fails any one keyword, so each keyword offers its own ways.
class Exclusion {
 public:
  Exclusion(Context& context, const Case& value) : context_(context), value_(value) {}

  std::vector<Demands> ways(const Json& schema) && {
    const Conjunction parts = parts_of(schema);
    for (const Json* part : parts) fail_type(*part);
    if (!free_ && value_.types == kObjects) {
      declared_ = declared_properties(context_, value_);
      for (const Json* part : parts) fail_required(*part);
    }
    for (const Json* part : parts) {
      if (free_) break;
      fail_values(*part);
      if (value_.types == kObjects) fail_object(*part);
      if (value_.types == kArrays) fail_array(*part);
      if (value_.types == kStrings) fail_string(*part);
      if ((value_.types & kNumbers) != 0) fail_number(*part);
      fail_applicators(*part);
    }
    if (free_) return {std::move(*free_)};
    return std::move(ways_);
  }

 private:
  using Type = Json::value_t;

  const Json* keyword(const Json& schema, const char* name, std::optional<Type> expected = std::nullopt) const {
    return context_.document.enforced(schema, name, expected);
  }

  void offer(Demands way, bool is_free = false) {
    context_.allowance.spend(way.bytes() / 128);
    if (!is_free) {
      ways_.push_back(std::move(way));
    } else if (!free_) {
      free_ = std::move(way);
    }
  }

  // The schema, and those that it takes in through "allOf" and references.
  Conjunction parts_of(const Json& schema) {
    Conjunction parts{&schema};
    const auto add = [&](const Json* part) {
      context_.allowance.spend(1 + parts.size() / 32);
      if (!includes(parts, part)) parts.push_back(part);
    };
    for (std::size_t next = 0; next < parts.size(); ++next) {
      const Json& part = *parts[next];
      context_.allowance.spend(4 + part.size());
      for (const Conjunction& targets : context_.document.references_of(part)) {
        if (targets.size() == 1) add(targets[0]);
        if (targets.size() > 1) offer({.excluded = targets});
      }
      if (const Json* list = keyword(part, "allOf", Type::array)) {
        for (const Json& each : *list) add(&each);
      }
    }
    return parts;
  }

  void fail_type(const Json& schema) {
    const Types others = value_.types & ~context_.outlines.of(schema).types;
    if (others != 0) offer({.types = others}, /*is_free=*/others == value_.types);
  }

  void fail_applicators(const Json& schema) {
    if (const Json* negated = keyword(schema, "not")) offer({.schemas = {negated}});
    for (const char* name : {"anyOf", "oneOf"}) {
      const Json* options = keyword(schema, name, Type::array);
      if (options == nullptr) continue;
      Demands none;
      for (const Json& option : *options) none.excluded.push_back(&option);
      const Conjunction all = none.excluded;
      offer(std::move(none));
      for (std::size_t i = 1; std::string_view(name) == "oneOf" && i < all.size(); ++i) {
        offer({.schemas = {all[i - 1], all[i]}, .is_last_resort = true});
      }
    }
    if (const Json* condition = keyword(schema, "if")) {
      if (const Json* then = keyword(schema, "then")) offer({.schemas = {condition}, .excluded = {then}});
      if (const Json* otherwise = keyword(schema, "else")) offer({.excluded = {condition, otherwise}});
    }
  }

  void fail_values(const Json& schema) {
    for (const char* name : {"const", "enum"}) {
      if (keyword(schema, name) == nullptr) continue;
      Conjunction listed = listed_values(schema, name);
      context_.allowance.spend(listed.size());
      std::erase_if(listed, [&](const Json* other) { return (type_of(*other) & value_.types) == 0; });
      if (listed.empty()) {
        offer({}, /*is_free=*/true);
      } else if (listed[0]->is_structured()) {
        fail_sizes_of(listed);
      } else if (listed[0]->is_number() && !lists_values(value_)) {
        fail_numbers(std::move(listed));
      } else {
        offer({.unequal = std::move(listed)});
      }
    }
  }

  void fail_sizes_of(const Conjunction& listed) {
    SizeLimits sizes{kUnlimited, 0};
    for (const Json* other : listed) {
      sizes.min = std::min<std::uint32_t>(sizes.min, other->size());
      sizes.max = std::max<std::uint32_t>(sizes.max, other->size());
    }
    fail_size(sizes);
  }

  // The gaps between them.
  void fail_numbers(Conjunction listed) {
    std::ranges::sort(listed, {}, [](const Json* number) { return number->get<double>(); });
    Fixed low = -kLargestNumber;
    for (const Json* number : listed) {
      offer({.low = low, .high = beyond(*number, /*is_above=*/false)});
      low = beyond(*number, /*is_above=*/true);
    }
    offer({.low = low});
  }

  static Fixed beyond(const Json& number, bool is_above) {
    return inner_bound(number, /*is_lower=*/is_above, /*exclusive=*/true, /*integer=*/false);
  }

  void fail_size(const SizeLimits& limits, const SizeLimits& own = {}) {
    if (limits.min > 0) offer({.size = {.max = limits.min - 1}}, /*is_free=*/own.max < limits.min);
    if (limits.max != kUnlimited) offer({.size = {.min = limits.max + 1}}, /*is_free=*/own.min > limits.max);
  }

  void fail_size(const Json& schema, const char* min_name, const char* max_name) {
    if (keyword(schema, min_name) == nullptr && keyword(schema, max_name) == nullptr) return;
    fail_size(size_limits({&schema}, min_name, max_name), size_limits(value_.schemas, min_name, max_name));
  }

  // A "format" offers nothing, since a validator may take it for an annotation.
  void fail_string(const Json& schema) {
    fail_size(schema, "minLength", "maxLength");
    if (const Json* pattern = keyword(schema, "pattern", Type::string)) {
      offer({.unmatched = {pattern->get_ref<const std::string&>()}});
    }
  }

  void fail_number(const Json& schema) {
    const auto bound = [&](const char* name) {
      const Json* number = keyword(schema, name);
      return number != nullptr && number->is_number() ? number : nullptr;
    };
    if (const Json* minimum = bound("minimum")) offer({.high = beyond(*minimum, /*is_above=*/false)});
    if (const Json* maximum = bound("maximum")) offer({.low = beyond(*maximum, /*is_above=*/true)});
    if (context_.document.draft_of(schema) > Draft::v4) {
      if (const Json* minimum = bound("exclusiveMinimum"))
        offer({.high = to_fixed(minimum->dump(), /*round_up=*/false)});
      if (const Json* maximum = bound("exclusiveMaximum")) offer({.low = to_fixed(maximum->dump(), /*round_up=*/true)});
    }
    if (const Json* multiple = bound("multipleOf")) offer({.no_multiple_of = step_of(*multiple)});
  }

  void fail_item(std::size_t position, const Json* schema) {
    if (schema == nullptr || !constrains(*schema)) return;
    const auto at = static_cast<std::uint32_t>(position);
    offer({.size = {.min = at + 1}, .items = {{at, at + 1, schema, /*holds=*/false}}});
  }

  void fail_array(const Json& schema) {
    fail_size(schema, "minItems", "maxItems");
    const Json* items = keyword(schema, "items");
    const bool is_old_tuple = items != nullptr && items->is_array();
    const Json* tuple = is_old_tuple ? items : keyword(schema, "prefixItems", Type::array);
    const std::size_t length = tuple != nullptr ? tuple->size() : 0;
    for (std::size_t position = 0; position < length; ++position) fail_item(position, &(*tuple)[position]);
    fail_item(length, is_old_tuple ? keyword(schema, "additionalItems") : items);
    const Json* contained = keyword(schema, "contains");
    const Json* least = keyword(schema, "minContains");
    if (contained != nullptr && (least == nullptr || *least != 0)) {
      offer({.items = {{0, kUnlimited, contained, /*holds=*/false}}});
    }
  }

  void fail_required(const Json& schema) {
    const Json* names = keyword(schema, "required");
    if (names == nullptr || !names->is_array()) return;
    for (const Json& each : *names) {
      if (free_ || !each.is_string()) continue;
      const auto& name = each.get_ref<const std::string&>();
      const auto* own = declared_.find(name);
      context_.allowance.spend(1 + value_.absent.size() / 16);
      if (own != nullptr && own->required) continue;
      offer({.absent = {name}}, /*is_free=*/own == nullptr || includes(value_.absent, name));
    }
  }

  void fail_member(std::string_view name, const Json& schema) {
    if (free_ || !constrains(schema)) return;
    const Json& target = context_.document.unaliased(schema);
    bool is_disjoint = target == false;
    for (const Json* own : property_goal(context_, value_, name).schemas) {
      if (*own == false || &context_.document.unaliased(*own) == &target) return;
      is_disjoint = is_disjoint || context_.outlines.are_disjoint(*own, target);
    }
    const auto* own = declared_.find(name);
    offer({.present = {name}, .failing_members = {{name, &target}}, .is_last_resort = own == nullptr},
          /*is_free=*/own != nullptr && own->required && is_disjoint);
  }

  void fail_object(const Json& schema) {
    fail_size(schema, "minProperties", "maxProperties");
    const Json* properties = keyword(schema, "properties", Type::object);
    if (properties != nullptr) {
      for (auto property = properties->begin(); property != properties->end(); ++property) {
        fail_member(property.key(), *property);
      }
    }
    const Json* patterns = keyword(schema, "patternProperties", Type::object);
    const Json* others = keyword(schema, "additionalProperties");
    for (const auto& own : declared_.all) {
      if (free_ || (patterns == nullptr && others == nullptr)) break;
      context_.allowance.spend(1 + (properties != nullptr ? properties->size() / 16 : 0));
      bool is_other = properties == nullptr || !properties->contains(own.name);
      if (patterns != nullptr) {
        for (auto pattern = patterns->begin(); pattern != patterns->end(); ++pattern) {
          const Match match = context_.match(pattern.key(), own.name);
          if (match == Match::yes) fail_member(own.name, *pattern);
          is_other = is_other && match == Match::no;
        }
      }
      if (is_other && others != nullptr) fail_member(own.name, *others);
    }
    for (const char* name : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      if (const Json* table = keyword(schema, name, Type::object)) fail_dependencies(*table);
    }
  }

  void fail_dependencies(const Json& table) {
    for (auto entry = table.begin(); entry != table.end(); ++entry) {
      if (entry->is_object() || entry->is_boolean()) {
        offer({.excluded = {&*entry}, .present = {entry.key()}});
        continue;
      }
      for (const Json& need : *entry) {
        if (need.is_string()) offer({.present = {entry.key()}, .absent = {need.get_ref<const std::string&>()}});
      }
    }
  }

  Context& context_;
  const Case& value_;
  DeclaredProperties declared_;
  std::vector<Demands> ways_;
  std::optional<Demands> free_;
};

}  // namespace

std::vector<Demands> ways_to_fail(Context& context, const Case& value, const Json& schema) {
  return Exclusion(context, value).ways(schema);
}

}  // namespace quire::text::schema
