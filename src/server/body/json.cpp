#include "server/body/json.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "base/error.h"
#include "server/limits.h"

namespace quire::server {
namespace {

// The index of the quote that closes the string opened at `open`.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = open + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at;
}

constexpr std::size_t kEscapeBytes = 6;  // \uXXXX

// The UTF-16 code unit that is escaped at `at`, or 0.
unsigned escaped_unit(std::string_view text, std::size_t at) {
  const std::string_view escape = text.substr(at, kEscapeBytes);
  unsigned unit = 0;
  if (escape.starts_with("\\u")) std::from_chars(escape.data() + 2, escape.data() + escape.size(), unit, 16);
  return unit;
}

bool is_high_surrogate(unsigned unit) { return unit >= 0xD800 && unit < 0xDC00; }
bool is_low_surrogate(unsigned unit) { return unit >= 0xDC00 && unit < 0xE000; }

// JavaScript and Python write half of a surrogate pair when a text was cut within an emoji. JSON allows that, but the
// parser does not, so each becomes U+FFFD. Empty if there is none.
std::optional<std::string> without_lone_surrogates(std::string_view text) {
  std::optional<std::string> mended;
  for (std::size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    const unsigned unit = escaped_unit(text, at);
    if (is_high_surrogate(unit) && is_low_surrogate(escaped_unit(text, at + kEscapeBytes))) {
      at += kEscapeBytes;
    } else if (is_high_surrogate(unit) || is_low_surrogate(unit)) {
      if (!mended) mended.emplace(text);
      mended->replace(at, kEscapeBytes, "\\ufffd");
    }
  }
  return mended;
}

}  // namespace

Bytes measure_json(std::string_view text) {
  std::vector<std::size_t> keys;  // of each open container
  std::size_t values = 1;
  std::size_t allocations = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      at = closing_quote(text, at);
      ++allocations;
    } else if (letter == '[' || letter == '{') {
      keys.push_back(0);
      ++values;
      ++allocations;
      if (keys.size() > kMaxJsonDepth) reject("the JSON body is nested more than {} deep", kMaxJsonDepth);
    } else if (letter == ',') {
      ++values;
    } else if (!keys.empty() && (letter == ']' || letter == '}')) {
      keys.pop_back();
    } else if (!keys.empty() && letter == ':') {
      ++allocations;
      // An ordered object finds its keys by a linear search.
      ++keys.back();
      if (keys.back() > kMaxJsonKeys) reject("an object in the JSON body has more than {} keys", kMaxJsonKeys);
    }
  }
  if (values > kMaxJsonValues) fail(Fault::too_large, "the JSON body has more than {} values", kMaxJsonValues);
  // A value is 16 bytes, held three times over while its vector doubles.
  return 48 * values + 64 * allocations;
}

Json parse_request_json(std::string_view text) {
  measure_json(text);
  if (text.empty()) reject("the request has no body: send a JSON object");
  // The parser would take a NUL for the end of the text.
  if (text.find('\0') != std::string_view::npos) reject("the body is not valid JSON: it holds a NUL byte");
  Json parsed;
  try {
    const std::optional<std::string> mended = without_lone_surrogates(text);
    parsed = Json::parse(mended ? std::string_view(*mended) : text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    reject("the body is not valid JSON: {}", message.substr(message.find("] ") + 2));
  }
  if (!parsed.is_object()) reject("the body must be a JSON object, not of type {}", parsed.type_name());
  return parsed;
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string json_string(std::string_view text) { return to_text(Json(text)); }

}  // namespace quire::server
