#pragma once

#include <nlohmann/json.hpp>
#include <utility>

namespace quire::text::schema {

inline constexpr const char* kEmbeddedKeyword = "x-quire-embedded";

// Lets a schema stand inside another and remain a document of its own, with its own root, ids, anchors and draft.
// If no value can be written for it, the whole is refused.
inline nlohmann::ordered_json embedded(nlohmann::ordered_json schema) {
  nlohmann::ordered_json wrapper;
  wrapper[kEmbeddedKeyword] = std::move(schema);
  return wrapper;
}

}  // namespace quire::text::schema
