#include "cli/command.h"

namespace quire::cli {

std::span<const CommandEntry> commands() {
  static constexpr CommandEntry kCommands[] = {
      {"serve", "Serve the OpenAI API", make_serve_command},
      {"chat", "Chat with a model in the terminal", make_chat_command},
      {"transcribe", "Turn recordings into text or subtitles", make_transcribe_command},
      {"voice", "Hold a spoken conversation", make_voice_command},
      {"compare-turns", "Compare two reports of `quire voice`", make_compare_turns_command},
  };
  return kCommands;
}

}  // namespace quire::cli
