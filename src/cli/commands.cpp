#include "cli/command.h"

namespace quire::cli {

std::span<const CommandEntry> commands() {
  static constexpr CommandEntry kCommands[] = {
      {"serve", "Serve the OpenAI API", make_serve_command},
      {"chat", "Chat with a model in the terminal", make_chat_command},
      {"transcribe", "Turn recordings into text or subtitles", make_transcribe_command},
      {"voice", "Hold a spoken conversation", make_voice_command},
      {"compare-turns", "Compare two reports of `quire voice`", make_compare_turns_command},
      {"inspect", "Estimate the memory that models need, without downloading them", make_inspect_command},
      {"audit", "Check the KV arithmetic in model records", make_audit_command},
      {"pull", "Download models into the Hugging Face cache", make_pull_command},
      {"list", "Show the models in the Hugging Face cache", make_list_command},
      {"rm", "Remove downloaded models and their packed weights", make_rm_command},
      {"pool", "Show or resize a running server's KV pool", make_pool_command},
      {"validate", "Check a backend's tokens against the fp32 reference", make_validate_command},
      {"profile", "Show where one transcription's time and device traffic go", make_profile_command},
  };
  return kCommands;
}

}  // namespace quire::cli
