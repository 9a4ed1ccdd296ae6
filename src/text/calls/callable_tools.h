#pragma once

#include <cstddef>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

// A set of JSON types is a union of these bits.
enum ValueType : unsigned {
  kStringType = 1U << 0,
  kNumberType = 1U << 1,
  kBooleanType = 1U << 2,
  kNullType = 1U << 3,
  kArrayType = 1U << 4,
  kObjectType = 1U << 5,
  kAnyType = (1U << 6) - 1,
};

// What it takes to read a call to one tool.
struct CallableTool {
  // The types that the tool's schema may admit for a parameter.
  unsigned types_of(std::string_view key) const;
  bool has_key_starting(std::string_view start) const;

  std::string name;
  bool is_held = false;  // a grammar keeps its arguments to its schema
  std::map<std::string, unsigned, std::less<>> parameter_types;
  unsigned other_types = kAnyType;         // of a parameter that the schema does not name
  std::set<std::string> keys_with_colons;  // "KEY:" for each such property, at any depth
};

class CallableTools {
 public:
  static constexpr std::size_t kLongestName = 256;  // bytes

  // `tools` is as in a Conversation. The strict ones are held, or with `holds_all` every one.
  CallableTools(const nlohmann::ordered_json& tools, bool holds_all);

  bool empty() const { return tools_.empty(); }
  // Null if there is none.
  const CallableTool* find(std::string_view name) const;
  bool has_name_starting(std::string_view start) const;

 private:
  const CallableTool* first_from(std::string_view name) const;

  std::vector<CallableTool> tools_;  // sorted by name
};

}  // namespace quire::text
