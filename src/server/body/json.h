#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace quire::server {

// Ordered, because the order of a schema's properties and of a tool's fields reaches the model.
using Json = nlohmann::ordered_json;

// The most memory that parsing `text` takes. Refuses text beyond the limits on depth, values and keys.
Bytes measure_json(std::string_view text);
// Parses a client's JSON object, within the same limits.
Json parse_request_json(std::string_view text);

// Both put U+FFFD for bytes that are not UTF-8.
std::string to_text(const Json& value);
std::string json_string(std::string_view text);

}  // namespace quire::server
