#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

// The log, on stderr. Ordinary lines are written with spdlog's functions.
namespace quire {

enum class LogFormat { text, json };
enum class LogLevel { debug, info, warning, error };

// Call it before any thread starts.
void configure_logging(LogLevel level, LogFormat format);

// For a server: from now on no thread waits for stderr's reader, and a reader that leaves does not end the process.
void never_wait_for_log_reader();

bool is_logged(LogLevel level);
// A line at `level`, even if that level is not logged. `fields` is an object, whose members follow the message.
void write_log_line(LogLevel level, std::string_view message, const nlohmann::ordered_json& fields);
void write_log_line(LogLevel level, std::string_view message);

// False where TERM is `dumb`.
bool terminal_takes_escapes();
// Whether stderr is such a terminal, with this process in the foreground, and the log is text that includes `info`.
bool has_status_line();
// Keeps one line below the log, in place of the last such line. An empty one erases it. Only with has_status_line().
void show_status(std::string_view text);

// Lines that stderr did not take.
std::uint64_t dropped_log_lines();

// Call one of these before the process ends. Each waits a short time for the reader to take the last lines.
void finish_log();
void finish_log_with_error(std::string_view message);

}  // namespace quire
