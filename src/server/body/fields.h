#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "server/body/json.h"

namespace quire::server {

// Also takes a whole number that is written with a point, as some clients write every number.
std::optional<std::int64_t> as_integer(const Json& value);
// A few words for a message: the value itself, cut short, or its type.
std::string describe(const Json& value);

// Reads a client's JSON object. Null is absent, and every refusal names the field by its whole path.
class Fields {
 public:
  // Refuses anything but an object, which must outlive this.
  explicit Fields(const Json& object, std::string path = {});

  const Json& json() const { return *object_; }
  const Json* find(std::string_view name) const;
  const Json& required(std::string_view name) const;

  std::optional<bool> boolean(std::string_view name) const;
  std::optional<double> number(std::string_view name, double least, double most) const;
  std::optional<std::int64_t> integer(std::string_view name, std::int64_t least, std::int64_t most) const;
  std::optional<std::string> text(std::string_view name) const;
  std::string required_text(std::string_view name) const;
  std::optional<Fields> object(std::string_view name) const;
  Fields required_object(std::string_view name) const;
  // An array of objects. Empty when absent.
  std::vector<Fields> objects(std::string_view name) const;

  std::string path_of(std::string_view name) const;
  // "'PATH' COMPLAINT", as in refuse("n", "must be 1").
  [[noreturn]] void refuse(std::string_view name, std::string_view complaint) const;

 private:
  const Json* object_;
  std::string path_;
};

}  // namespace quire::server
