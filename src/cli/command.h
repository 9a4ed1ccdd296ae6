#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "cli/options/options.h"

namespace quire::cli {

struct Example {
  std::string_view purpose;
  std::string_view command_line;
};

// What the help and the manual page say of a command, or of the program, beside its options.
struct Guide {
  std::string_view name;
  std::string_view summary;
  std::string_view description;  // each line is a paragraph
  std::vector<Example> examples;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual Guide guide() const = 0;
  // Only declares: it is called for every command, whichever one runs.
  virtual void declare(Options& options) = 0;
  // Returns the exit status. An Error is printed, and gives 2 for Fault::usage and 1 otherwise.
  virtual int run() = 0;
};

std::unique_ptr<Command> make_chat_command();
std::unique_ptr<Command> make_transcribe_command();
std::unique_ptr<Command> make_voice_command();
std::unique_ptr<Command> make_serve_command();
std::unique_ptr<Command> make_pool_command();
std::unique_ptr<Command> make_pull_command();
std::unique_ptr<Command> make_list_command();
std::unique_ptr<Command> make_rm_command();
std::unique_ptr<Command> make_inspect_command();
std::unique_ptr<Command> make_validate_command();
std::unique_ptr<Command> make_profile_command();
std::unique_ptr<Command> make_compare_turns_command();
std::unique_ptr<Command> make_audit_command();
std::unique_ptr<Command> make_completion_command();
std::unique_ptr<Command> make_manual_command();

}  // namespace quire::cli
