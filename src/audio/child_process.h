#pragma once

#include <chrono>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace quire::audio {

// Runs a program from PATH, without a shell, with `input` on its standard input, and returns its standard output.
// Throws when it cannot start, fails, writes without end, outlives `deadline` or is stopped; it is then dead and
// reaped.
std::string run_child(const std::vector<std::string>& command, std::string_view input,
                      std::chrono::milliseconds deadline, const std::stop_token& stop = {});

}  // namespace quire::audio
