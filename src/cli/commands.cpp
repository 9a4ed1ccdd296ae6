#include "cli/commands.h"

namespace quire::cli {

Commands::Commands() {
  using Makers = std::vector<std::unique_ptr<Command> (*)()>;
  const std::pair<std::string_view, Makers> groups[] = {
      {"Use a model", {make_chat_command, make_transcribe_command, make_voice_command}},
      {"Run a server", {make_serve_command, make_pool_command}},
      {"Manage models", {make_pull_command, make_list_command, make_rm_command, make_inspect_command}},
      {"Check and measure",
       {make_validate_command, make_profile_command, make_compare_turns_command, make_audit_command}},
      {"Set up a shell", {make_completion_command, make_manual_command}}};
  for (const auto& [title, makers] : groups) {
    for (const auto make : makers) {
      DeclaredCommand& declared = commands_.emplace_back(DeclaredCommand{.group = title, .command = make()});
      declared.guide = declared.command->guide();
      declared.command->declare(declared.options);
      declare_general_options(declared.options);
    }
  }
}

void Commands::declare_general_options(Options& options) {
  using enum LogLevel;
  options.group("Log and config file");
  options.value(
      "log-level", "LEVEL",
      "The least important lines to log: debug, info, warning or error. The last two also hide progress. Default: "
      "info.",
      choice_into<LogLevel>(log_level_, {{"debug", debug}, {"info", info}, {"warning", warning}, {"error", error}}));
  options.value("log-format", "FORMAT",
                "The form of the log, on standard error: text, or json for one object on each line. Default: text.",
                choice_into<LogFormat>(log_format_, {{"text", LogFormat::text}, {"json", LogFormat::json}}));
  // Read before the other options, by apply_options.
  options.value("config", "FILE",
                "Read options from this TOML file. One file serves all commands: each takes the keys that it has. "
                "A [[model]] table in it names a model and gives it settings of its own.",
                [](const std::string&) {});
}

}  // namespace quire::cli
