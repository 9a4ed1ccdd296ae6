#include "server/log.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "server/json.h"

namespace quire::server {
namespace {

// In the JSON format, this logger's lines are already the members of an object.
constexpr const char* kMembersLogger = "request";

class JsonMembersFlag : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm&, spdlog::memory_buf_t& out) override {
    const std::string_view text(line.payload.data(), line.payload.size());
    const std::string members =
        line.logger_name == kMembersLogger ? std::string(text) : "\"message\":" + json_string(text);
    out.append(members.data(), members.data() + members.size());
  }
  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<JsonMembersFlag>(); }
};

Json members_of(const RequestRecord& record) {
  Json members;
  const auto milliseconds = [&](const char* name, std::optional<Seconds> time) {
    if (time) members[name] = std::round(time->count() * 1e4) / 10;
  };
  members["id"] = record.id;
  members["method"] = record.method;
  members["route"] = record.route;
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

std::string key_value_text(const Json& members) {
  std::string text = "request";
  for (const auto& member : members.items()) {
    std::string value = to_text(member.value());
    if (member.value().is_string() && value.find_first_of(" \\=") == std::string::npos) {
      value = value.substr(1, value.size() - 2);
    }
    text += fmt::format(" {}={}", member.key(), value);
  }
  return text;
}

}  // namespace

void configure_logging(LogLevel level, LogFormat format) {
  const auto sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<JsonMembersFlag>('*').set_pattern(format == LogFormat::json
                                                            ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%*})"
                                                            : "%Y-%m-%dT%H:%M:%S.%eZ %l %v");
  sink->set_formatter(std::move(formatter));
  spdlog::drop(kMembersLogger);
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("quire", sink));
  if (format == LogFormat::json) spdlog::register_logger(std::make_shared<spdlog::logger>(kMembersLogger, sink));
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  spdlog::set_level(kLevels.at(static_cast<std::size_t>(level)));
}

void log_request(const RequestRecord& record) {
  const auto level = record.status == 500 ? spdlog::level::err
                     : record.routine     ? spdlog::level::debug
                                          : spdlog::level::info;
  if (!spdlog::should_log(level)) return;
  const Json members = members_of(record);
  if (const auto logger = spdlog::get(kMembersLogger)) {
    const std::string object = to_text(members);
    logger->log(level, "\"message\":\"request\"," + object.substr(1, object.size() - 2));
  } else {
    spdlog::log(level, key_value_text(members));
  }
}

}  // namespace quire::server
