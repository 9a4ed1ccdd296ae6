#include "server/ops/log.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/log.h"
#include "server/http/http.h"

namespace quire::server {
namespace {

constexpr std::size_t kMostLoggedMethodBytes = 24;
constexpr std::size_t kMostLoggedPathBytes = 128;

// As a URL spells it, so that whatever a client sends is one printable word.
std::string logged_path(std::string_view path) {
  std::string text;
  for (const char letter : excerpt(path, kMostLoggedPathBytes)) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = byte > ' ' && byte < 0x7F && std::string_view("%?\"\\=").find(letter) == std::string_view::npos;
    text += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return text;
}

nlohmann::ordered_json members_of(const RequestRecord& record) {
  nlohmann::ordered_json members;
  const auto milliseconds = [&](const char* name, std::optional<Seconds> time) {
    if (time) members[name] = std::round(time->count() * 1e4) / 10;
  };
  members["id"] = record.id;
  members["method"] = excerpt(record.method, kMostLoggedMethodBytes);
  members["route"] = logged_path(record.route);
  members["status"] = record.status;
  members["outcome"] = name_of(record.outcome);
  if (!record.model.empty()) {
    members["model"] = record.model;
    members["prompt_tokens"] = record.usage.prompt_tokens;
    members["cached_tokens"] = record.usage.cached_tokens;
    members["generated_tokens"] = record.usage.generated_tokens;
  }
  if (record.usage.audio_seconds > 0) members["audio_seconds"] = std::round(record.usage.audio_seconds * 100) / 100;
  milliseconds("queue_ms", record.queue);
  milliseconds("first_token_ms", record.first_token);
  milliseconds("total_ms", record.total);
  if (!record.error.empty()) members["error"] = record.error;
  return members;
}

}  // namespace

void RequestRecord::note_failure(const Error& failure) {
  const int code = status_of(failure);
  outcome = code == 429 ? Outcome::busy : Outcome::refused;
  if (code >= 500) outcome = Outcome::failed;
  const bool is_our_fault = code == 500 || (code > 500 && failure.code().empty());
  error = is_our_fault ? failure.what() : failure.code();
}

void log_request(const RequestRecord& record) {
  LogLevel level = record.routine ? LogLevel::debug : LogLevel::info;
  if (record.status == 500) level = LogLevel::error;
  if (is_logged(level)) write_log_line(level, "request", members_of(record));
}

}  // namespace quire::server
