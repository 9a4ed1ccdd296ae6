#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace quire::text::jinja {

// One use of a filter, test or method.
struct CallArguments {
  const Value& self;
  const Arguments& arguments;
  Budget& budget;
};

struct Builtin {
  std::string_view name;
  Value (*run)(const CallArguments& call);
};

// An unknown name is an Error.
Value apply_filter(std::string_view name, const CallArguments& call);
bool apply_test(std::string_view name, const CallArguments& call);
Value call_method(std::string_view name, const CallArguments& call);

std::optional<Value> find_method(const Value& object, std::string_view name);

// Python's str.strip(). Null `characters` means white space.
std::string_view strip(std::string_view text, bool left, bool right, const std::string* characters = nullptr);

}  // namespace quire::text::jinja
