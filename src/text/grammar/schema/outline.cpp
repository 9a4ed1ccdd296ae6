#include "text/grammar/schema/outline.h"

#include <algorithm>

namespace quire::text::schema {
namespace {

constexpr int kDeepestOutline = 32;
constexpr int kDeepestProof = 4;
constexpr Bytes kOutlineEntryBytes = 80;

void intersect(Outline& outline, const Outline& other) {
  outline.types &= other.types;
  if (!outline.values) {
    outline.values = other.values;
  } else if (other.values) {
    std::erase_if(*outline.values, [&](const std::string& text) { return !other.values->contains(text); });
  }
  outline.required.insert(other.required.begin(), other.required.end());
  for (const Json* properties : other.properties) {
    if (!includes(outline.properties, properties)) outline.properties.push_back(properties);
  }
}

std::size_t entries_of(const Outline& outline) {
  return (outline.values ? outline.values->size() : 0) + outline.required.size() + outline.properties.size();
}

}  // namespace

const Outline& Outlines::of(const Json& schema, int depth) {
  // Until it is traced, an outline allows everything, which is what a cycle of references finds.
  const auto [entry, is_new] = known_.try_emplace(&schema);
  Outline& outline = entry->second;
  if (!is_new) return outline;
  if (depth <= kDeepestOutline) outline = trace(schema, depth);
  Bytes text_bytes = 0;
  if (outline.values) {
    for (const std::string& text : *outline.values) text_bytes += text.size();
  }
  allowance_.spend(4 + text_bytes / 16);
  loan_.add(sizeof(Outline) + kOutlineEntryBytes * (1 + entries_of(outline)) + text_bytes);
  return outline;
}

Outline Outlines::trace(const Json& schema, int depth) {
  Outline outline;
  const auto narrow = [&](const Outline& other) {
    allowance_.spend(1 + entries_of(other));
    intersect(outline, other);
  };
  if (!schema.is_object() || document_.enforced(schema, "type") != nullptr) outline.types = stated_types(schema);
  for (const char* keyword : {"const", "enum"}) {
    if (document_.enforced(schema, keyword) == nullptr) continue;
    Outline listed{.types = 0};
    std::set<std::string>& texts = listed.values.emplace();
    for (const Json* value : listed_values(schema, keyword)) {
      listed.types |= type_of(*value);
      texts.insert(canonical_text(*value));
    }
    narrow(listed);
  }
  if (const Json* names = document_.enforced(schema, "required")) {
    for (const Json& name : *names) {
      if (name.is_string()) outline.required.insert(name.get_ref<const std::string&>());
    }
  }
  if (const Json* properties = document_.enforced(schema, "properties", Json::value_t::object)) {
    outline.properties.push_back(properties);
  }
  for (const Conjunction& targets : document_.references_of(schema)) {
    if (targets.size() == 1) narrow(of(*targets[0], depth + 1));
  }
  if (const Json* parts = document_.enforced(schema, "allOf", Json::value_t::array)) {
    for (const Json& part : *parts) narrow(of(part, depth + 1));
  }
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (const Json* options = document_.enforced(schema, keyword, Json::value_t::array))
      narrow(either(*options, depth));
  }
  return outline;
}

Outline Outlines::either(const Json& options, int depth) {
  Outline outline{.types = 0, .values = std::set<std::string>()};
  for (const Json& option : options) {
    const Outline& other = of(option, depth + 1);
    allowance_.spend(1 + entries_of(other));
    outline.types |= other.types;
    if (outline.values && other.values) {
      outline.values->insert(other.values->begin(), other.values->end());
    } else {
      outline.values.reset();
    }
  }
  return outline;
}

Conjunction Outlines::property_schemas(const Outline& outline, std::string_view name) {
  Conjunction schemas;
  for (const Json* properties : outline.properties) {
    allowance_.spend(1 + properties->size() / 16);
    if (const auto found = properties->find(name); found != properties->end()) schemas.push_back(&*found);
  }
  return schemas;
}

bool Outlines::differ_in(const Outline& first, const Outline& second, std::string_view name, int depth) {
  const Conjunction theirs = property_schemas(second, name);
  if (theirs.empty()) return false;
  for (const Json* ours : property_schemas(first, name)) {
    for (const Json* other : theirs) {
      if (are_disjoint(*ours, *other, depth + 1)) return true;
    }
  }
  return false;
}

bool Outlines::are_disjoint(const Json& first, const Json& second, int depth) {
  const Outline& a = of(first);
  const Outline& b = of(second);
  allowance_.spend(1);
  const Types shared = a.types & b.types;
  if (shared == 0) return true;
  if (a.values && b.values) {
    allowance_.spend(a.values->size() / 2);
    if (std::ranges::none_of(*a.values, [&](const std::string& text) { return b.values->contains(text); })) return true;
  }
  if (shared != kObjects || depth == kDeepestProof) return false;
  const auto tells_apart = [&](std::string_view name) { return differ_in(a, b, name, depth); };
  const auto also_tells_apart = [&](std::string_view name) { return !a.required.contains(name) && tells_apart(name); };
  return std::ranges::any_of(a.required, tells_apart) || std::ranges::any_of(b.required, also_tells_apart);
}

}  // namespace quire::text::schema
