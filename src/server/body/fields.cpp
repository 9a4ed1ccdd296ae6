#include "server/body/fields.h"

#include <cmath>
#include <limits>

#include "server/http/http.h"

namespace quire::server {

std::optional<std::int64_t> as_integer(const Json& value) {
  if (value.is_number_unsigned() && value.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) return {};
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (!value.is_number_float()) return {};
  const double number = value.get<double>();
  if (number != std::floor(number) || std::abs(number) > 0x1p53) return {};
  return static_cast<std::int64_t>(number);
}

std::string describe(const Json& value) {
  return value.is_structured() ? fmt::format("an {}", value.type_name()) : excerpt(to_text(value), 40);
}

Fields::Fields(const Json& object, std::string path) : object_(&object), path_(std::move(path)) {
  if (!object.is_object()) {
    throw Error(Fault::invalid, fmt::format("'{}' must be an object, not {}", path_, describe(object)), path_);
  }
}

const Json* Fields::find(std::string_view name) const {
  const auto found = object_->find(std::string(name));
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

std::optional<bool> Fields::boolean(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) refuse(name, "must be true or false, not " + describe(*value));
  return value->get<bool>();
}

std::optional<double> Fields::number(std::string_view name, double least, double most) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || value->get<double>() < least || value->get<double>() > most) {
    refuse(name, fmt::format("must be a number from {} to {}, not {}", least, most, describe(*value)));
  }
  return value->get<double>();
}

std::optional<std::int64_t> Fields::integer(std::string_view name, std::int64_t least, std::int64_t most) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  const std::optional<std::int64_t> whole = as_integer(*value);
  if (!whole || *whole < least || *whole > most) {
    refuse(name, fmt::format("must be an integer from {} to {}, not {}", least, most, describe(*value)));
  }
  return whole;
}

std::optional<std::string> Fields::text(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse(name, "must be a string, not " + describe(*value));
  return value->get<std::string>();
}

std::string Fields::required_text(std::string_view name) const {
  std::optional<std::string> value = text(name);
  if (!value) refuse(name, "is required");
  return std::move(*value);
}

std::optional<Fields> Fields::object(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  return Fields(*value, path_of(name));
}

const Json& Fields::required(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) refuse(name, "is required");
  return *value;
}

Fields Fields::required_object(std::string_view name) const { return Fields(required(name), path_of(name)); }

std::vector<Fields> Fields::objects(std::string_view name) const {
  std::vector<Fields> items;
  const Json* value = find(name);
  if (value == nullptr) return items;
  if (!value->is_array()) refuse(name, "must be an array, not " + describe(*value));
  for (const Json& item : *value) items.emplace_back(item, fmt::format("{}[{}]", path_of(name), items.size()));
  return items;
}

std::string Fields::path_of(std::string_view name) const {
  return path_.empty() ? std::string(name) : fmt::format("{}.{}", path_, name);
}

void Fields::refuse(std::string_view name, std::string_view complaint) const {
  throw Error(Fault::invalid, fmt::format("'{}' {}", path_of(name), complaint), path_of(name));
}

}  // namespace quire::server
