#include "cli/program.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/log.h"
#include "cli/help/help_text.h"
#include "cli/options/option_sources.h"
#include "cli/options/service_options.h"

namespace quire::cli {
namespace {

std::string version_text() {
  const std::vector<std::string_view> names = supported_isa_names();
  const std::optional<Setting> asked = setting_from_variable({Option::Kind::value, "isa"});
  const auto chosen = asked ? std::ranges::find(names, asked->values.front()) : names.end();
  return fmt::format("quire {}\ninstruction set: {} (available: {})\n", QUIRE_VERSION,
                     chosen != names.end() ? *chosen : names.back(), fmt::join(names, ", "));
}

// The next file or socket would otherwise take the number of a closed stream, and be sent its text. Writes still fail.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

int run_command(const std::vector<std::string>& words) {
  using Wish = CommandLine::Wish;
  Commands commands;
  const CommandLine line = parse_command_line(words, commands);
  if (line.wish == Wish::run) {
    apply_options(line, commands);
    commands.configure_log();
    report_overridden_flags(line);
    return line.chosen->command->run();
  }
  if (line.wish == Wish::version) {
    fmt::print("{}", version_text());
  } else if (line.chosen == nullptr) {
    fmt::print("{}", program_help(commands));
  } else {
    fmt::print("{}", command_help(*line.chosen, /*brief=*/line.wish == Wish::brief_help));
  }
  return EXIT_SUCCESS;
}

}  // namespace

int run_program(int argc, const char* const* argv) {
  occupy_closed_streams();
  // A write past `ulimit -f` then fails as it would on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = run_command({argv + std::min(argc, 1), argv + argc});
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail(Fault::internal, "cannot write to standard output");
    finish_log();
    return status;
  } catch (const std::exception& error) {
    finish_log_with_error(error.what());
    return as_error(error).fault() == Fault::usage ? 2 : EXIT_FAILURE;
  }
}

}  // namespace quire::cli
