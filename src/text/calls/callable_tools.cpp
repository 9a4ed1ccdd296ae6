#include "text/calls/callable_tools.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

// Finds the types in one tool's schema. It visits each subschema once, and takes what it cannot follow for any type.
class TypeFinder {
 public:
  using Json = nlohmann::ordered_json;

  explicit TypeFinder(const Json& root) : root_(root) {}

  void add_parameters(const Json& schema, CallableTool& tool, int depth = 0) {
    if (depth > kDeepest || !schema.is_object() || !searched_.insert(&schema).second) return;
    if (const Json& properties = member(schema, "properties"); properties.is_object()) {
      for (const auto& entry : properties.items()) tool.parameter_types[entry.key()] |= types_of(entry.value());
    }
    if (const Json& others = member(schema, "additionalProperties"); others.is_object()) {
      tool.other_types = types_of(others);
    }
    add_parameters(referred_by(schema), tool, depth + 1);
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& part : member(schema, keyword)) add_parameters(part, tool, depth + 1);
    }
  }

 private:
  static constexpr int kDeepest = 32;

  static const Json& member(const Json& object, const char* key) {
    static const Json kAbsent;
    const auto found = object.find(key);
    return found == object.end() ? kAbsent : *found;
  }

  static unsigned type_named(const Json& name) {
    if (name == "string") return kStringType;
    if (name == "number" || name == "integer") return kNumberType;
    if (name == "boolean") return kBooleanType;
    if (name == "null") return kNullType;
    if (name == "array") return kArrayType;
    return name == "object" ? kObjectType : kAnyType;
  }

  static unsigned type_of_value(const Json& value) { return type_named(value.type_name()); }

  // The union over a keyword's entries. A single value iterates over itself.
  template <typename Types>
  static unsigned any_of(const Json& entries, const Types& types_of_entry) {
    unsigned types = 0;
    for (const Json& entry : entries) types |= types_of_entry(entry);
    return entries.empty() ? kAnyType : types;
  }

  unsigned types_of(const Json& schema, int depth = 0) {
    if (depth > kDeepest || !schema.is_object()) return kAnyType;
    // A schema that refers to itself finds this entry.
    const auto [known, is_new] = types_.try_emplace(&schema, kAnyType);
    if (!is_new) return known->second;
    const auto types_of_part = [&](const Json& part) { return types_of(part, depth + 1); };
    unsigned types = any_of(member(schema, "type"), type_named) & any_of(member(schema, "enum"), type_of_value);
    if (schema.contains("const")) types &= type_of_value(schema["const"]);
    types &= types_of_part(referred_by(schema));
    for (const char* keyword : {"anyOf", "oneOf"}) types &= any_of(member(schema, keyword), types_of_part);
    for (const Json& part : member(schema, "allOf")) types &= types_of_part(part);
    if (member(schema, "nullable") == true) types |= kNullType;
    known->second = types;
    return types;
  }

  // Null unless the schema refers to another by a JSON pointer from the root.
  const Json& referred_by(const Json& schema) {
    const Json& reference = member(schema, "$ref");
    if (!reference.is_string()) return nothing_;
    const auto& pointer = reference.get_ref<const std::string&>();
    const Json* found = pointer.starts_with('#') ? &root_ : &nothing_;
    for (std::size_t slash = pointer.find('/'); slash != std::string::npos;) {
      const std::size_t next = pointer.find('/', slash + 1);
      const std::string step = pointer.substr(slash + 1, next - slash - 1);
      found = &entry_of(*found, replace_all(replace_all(step, "~1", "/"), "~0", "~"));
      slash = next;
    }
    return *found;
  }

  // An ordered object is searched from its start, which would take quadratic time over many references.
  const Json& entry_of(const Json& parent, const std::string& key) {
    const auto [entries, is_new] = entries_.try_emplace(&parent);
    if (is_new) {
      for (const auto& entry : parent.items()) entries->second[entry.key()] = &entry.value();
    }
    const auto found = entries->second.find(key);
    return found == entries->second.end() ? nothing_ : *found->second;
  }

  const Json& root_;
  const Json nothing_;
  std::map<const Json*, std::map<std::string, const Json*>> entries_;
  std::map<const Json*, unsigned> types_;
  std::set<const Json*> searched_;
};

void add_keys_with_colons(const nlohmann::ordered_json& schema, CallableTool& tool) {
  if (!schema.is_structured()) return;
  for (const auto& entry : schema.items()) {
    if (entry.key().find(':') != std::string::npos) tool.keys_with_colons.insert(entry.key() + ':');
    add_keys_with_colons(entry.value(), tool);
  }
}

}  // namespace

unsigned CallableTool::types_of(std::string_view key) const {
  const auto found = parameter_types.find(key);
  return found == parameter_types.end() ? other_types : found->second;
}

bool CallableTool::has_key_starting(std::string_view start) const {
  const auto found = parameter_types.lower_bound(start);
  return found != parameter_types.end() && found->first.starts_with(start);
}

CallableTools::CallableTools(const nlohmann::ordered_json& tools, bool holds_all) {
  for (const nlohmann::ordered_json& entry : tools) {
    const nlohmann::ordered_json& function = entry["function"];
    CallableTool tool{.name = function["name"].get<std::string>(),
                      .is_held = holds_all || function.value("strict", nlohmann::ordered_json()) == true};
    if (tool.name.size() > kLongestName) {
      throw Error(Fault::invalid, fmt::format("a tool's name must not be longer than {} bytes", kLongestName), "tools");
    }
    if (function.contains("parameters")) {
      TypeFinder(function["parameters"]).add_parameters(function["parameters"], tool);
      add_keys_with_colons(function["parameters"], tool);
    }
    tools_.push_back(std::move(tool));
  }
  std::ranges::sort(tools_, {}, &CallableTool::name);
}

const CallableTool* CallableTools::first_from(std::string_view name) const {
  const auto found = std::ranges::partition_point(tools_, [&](const CallableTool& tool) { return tool.name < name; });
  return found == tools_.end() ? nullptr : &*found;
}

const CallableTool* CallableTools::find(std::string_view name) const {
  const CallableTool* tool = first_from(name);
  return tool != nullptr && tool->name == name ? tool : nullptr;
}

bool CallableTools::has_name_starting(std::string_view start) const {
  const CallableTool* tool = first_from(start);
  return tool != nullptr && tool->name.starts_with(start);
}

}  // namespace quire::text
