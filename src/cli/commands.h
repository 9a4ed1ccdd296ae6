#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "cli/command.h"

namespace quire::cli {

struct DeclaredCommand {
  std::string_view group;  // its title
  Guide guide;
  Options options;
  std::unique_ptr<Command> command;
};

// Every command with its options, from which come the parser, the help, the manual page and the completions.
class Commands {
 public:
  Commands();
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;

  // Those of a group are together.
  const std::vector<DeclaredCommand>& all() const { return commands_; }
  // By the options that all commands have, once those are applied.
  void configure_log() const { configure_logging(log_level_, log_format_); }

 private:
  void declare_general_options(Options& options);

  std::vector<DeclaredCommand> commands_;
  LogLevel log_level_ = LogLevel::info;
  LogFormat log_format_ = LogFormat::text;
};

}  // namespace quire::cli
