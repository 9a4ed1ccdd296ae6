#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "cli/options/options.h"

namespace quire::cli {

class Command {
 public:
  virtual ~Command() = default;
  // Only declares: it is called for every command, whichever one runs.
  virtual void declare(Options& options) = 0;
  // Returns the exit status. An Error is printed, and gives 2 for Fault::usage and 1 otherwise.
  virtual int run() = 0;
};

struct CommandEntry {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Command> (*make)();
};

std::span<const CommandEntry> commands();

std::unique_ptr<Command> make_serve_command();
std::unique_ptr<Command> make_chat_command();
std::unique_ptr<Command> make_transcribe_command();
std::unique_ptr<Command> make_voice_command();
std::unique_ptr<Command> make_compare_turns_command();
std::unique_ptr<Command> make_inspect_command();
std::unique_ptr<Command> make_audit_command();
std::unique_ptr<Command> make_pull_command();
std::unique_ptr<Command> make_list_command();
std::unique_ptr<Command> make_rm_command();
std::unique_ptr<Command> make_pool_command();
std::unique_ptr<Command> make_validate_command();
std::unique_ptr<Command> make_profile_command();

}  // namespace quire::cli
