#include "base/log.h"

#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>

#include "base/line_writer.h"

namespace quire {
namespace {

using LogFields = nlohmann::ordered_json;

LogFormat log_format = LogFormat::text;

spdlog::level::level_enum spdlog_level(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

std::string utc_time_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const auto milliseconds = std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
  const std::time_t seconds = milliseconds / 1000;
  std::tm calendar{};
  gmtime_r(&seconds, &calendar);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", &calendar);
  return fmt::format("{}.{:03}Z", text.data(), milliseconds % 1000);
}

std::string as_json_text(const LogFields& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, LogFields::error_handler_t::replace);
}

// A message may quote a file or another program, and must not drive a terminal. U+0080 to U+009F count too, since
// to some terminals U+009B is the same as ESC [. The controls in `kept` pass.
std::string with_controls_escaped(std::string_view message, std::string_view kept = {}) {
  std::string text;
  for (std::size_t at = 0; at < message.size(); ++at) {
    const auto byte = static_cast<unsigned char>(message[at]);
    const auto next = static_cast<unsigned char>(at + 1 < message.size() ? message[at + 1] : '\0');
    if (byte == 0xC2 && next >= 0x80 && next <= 0x9F) {
      text += fmt::format("\\u{:04x}", next);
      ++at;
    } else if ((byte < ' ' || byte == 0x7F) && kept.find(message[at]) == std::string_view::npos) {
      text += fmt::format("\\x{:02x}", byte);
    } else {
      text += message[at];
    }
  }
  return text;
}

std::string key_value_text(const LogFields& fields) {
  std::string text;
  for (const auto& field : fields.items()) {
    std::string value = as_json_text(field.value());
    const bool needs_quotes = value.find_first_of(" \\=") != std::string::npos;
    if (field.value().is_string() && !needs_quotes) value = value.substr(1, value.size() - 2);
    text += fmt::format(" {}={}", field.key(), value);
  }
  return text;
}

std::string format_log_line(spdlog::level::level_enum level, std::string_view message,
                            const LogFields& fields = LogFields::object()) {
  const auto name = spdlog::level::to_string_view(level);
  const std::string_view level_name(name.data(), name.size());
  if (log_format == LogFormat::text) {
    return fmt::format("{} {} {}{}\n", utc_time_now(), level_name, with_controls_escaped(message),
                       with_controls_escaped(key_value_text(fields)));
  }
  LogFields line;
  line["time"] = utc_time_now();
  line["level"] = level_name;
  line["message"] = message;
  line.update(fields);
  return as_json_text(line) + "\n";
}

std::string dropped_lines_notice(std::uint64_t count) {
  LogFields fields;
  fields["dropped"] = count;
  return format_log_line(spdlog::level::warn, "log lines were dropped, because stderr did not take them", fields);
}

// Never destroyed, since its thread may still be waiting for the reader when the process ends.
LineWriter& stderr_writer() {
  static auto* const writer = new LineWriter(STDERR_FILENO, dropped_lines_notice);
  return *writer;
}

constexpr std::string_view kEraseLine = "\r\x1b[K";

std::mutex status_mutex;
// As it is drawn. Never destroyed, since a thread may still log while the process ends.
std::string& drawn_status = *new std::string;

// Only the cursor's own row can be erased. No character takes more columns than bytes.
std::string cut_to_one_row(std::string text) {
  winsize window{};
  const bool has_size = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  std::size_t end = (has_size ? window.ws_col : 80) - 1;
  if (text.size() <= end) return text;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) --end;
  return text.substr(0, end);
}

void write_above_status(std::string line) {
  const std::scoped_lock lock(status_mutex);
  stderr_writer().write(drawn_status.empty() ? std::move(line) : fmt::format("{}{}{}", kEraseLine, line, drawn_status));
}

class StderrSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
  void sink_it_(const spdlog::details::log_msg& line) override {
    write_above_status(format_log_line(line.level, {line.payload.data(), line.payload.size()}));
  }
  void flush_() override {}
};

}  // namespace

void configure_logging(LogLevel level, LogFormat format) {
  log_format = format;
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("quire", std::make_shared<StderrSink>()));
  spdlog::set_level(spdlog_level(level));
}

void never_wait_for_log_reader() {
  std::signal(SIGPIPE, SIG_IGN);
  // A file has no reader to wait for, and writing to it at once means that a crash loses no line.
  struct stat status {};
  if (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode)) return;
  stderr_writer().write_in_background();
}

bool is_logged(LogLevel level) { return spdlog::should_log(spdlog_level(level)); }

void write_log_line(LogLevel level, std::string_view message, const nlohmann::ordered_json& fields) {
  write_above_status(format_log_line(spdlog_level(level), message, fields));
}

void write_log_line(LogLevel level, std::string_view message) { write_log_line(level, message, LogFields::object()); }

bool terminal_takes_escapes() {
  const char* terminal = std::getenv("TERM");
  return terminal == nullptr || std::string_view(terminal) != "dumb";
}

bool has_status_line() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != getpgrp()) return false;
  return isatty(STDERR_FILENO) != 0 && terminal_takes_escapes() && log_format == LogFormat::text &&
         is_logged(LogLevel::info);
}

void show_status(std::string_view text) {
  const std::scoped_lock lock(status_mutex);
  if (text.empty() && drawn_status.empty()) return;
  drawn_status = cut_to_one_row(with_controls_escaped(text));
  stderr_writer().write(fmt::format("{}{}", kEraseLine, drawn_status));
}

std::uint64_t dropped_log_lines() { return stderr_writer().dropped(); }

void finish_log() { stderr_writer().finish({}); }

void finish_log_with_error(std::string_view message) {
  stderr_writer().finish(log_format == LogFormat::json
                             ? format_log_line(spdlog::level::err, message)
                             : fmt::format("quire: {}\n", with_controls_escaped(message, /*kept=*/"\n")));
}

}  // namespace quire
