#include "cli/chat/terminal_chat.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <csignal>

#include "base/ascii.h"
#include "cli/chat/line_editor.h"
#include "cli/io/signal_watch.h"
#include "cli/io/terminal.h"

namespace quire::cli {
namespace {

constexpr std::string_view kChatHelp = R"(/clear       Forget the conversation, and keep the system prompt
/bye         Leave; so do /quit, /exit and Ctrl-D
/help        Show this

Ctrl-C       Stop a reply, or drop what you are typing
Up, Down     Recall an earlier message; Ctrl-R searches them
Alt-Enter    Go on in a new line; so does \ before Enter

Pasted lines are one message. To send one that looks like a command,
start it with a space.
)";

// The first word, if it is a slash and letters. So "/etc/passwd is what?" has none.
std::string_view slash_command_of(std::string_view message) {
  const std::string_view word = message.substr(0, message.find_first_of(kWhitespace));
  const auto is_letter = [](unsigned char byte) { return std::isalpha(byte) != 0; };
  const bool is_command = word == "/?" || (word.starts_with('/') && std::ranges::all_of(word.substr(1), is_letter));
  return is_command ? word : std::string_view();
}

class TerminalChat {
 public:
  TerminalChat(Dialogue& dialogue, std::FILE* screen, const std::filesystem::path& history_file)
      : dialogue_(dialogue), screen_(screen), editor_(screen, history_file) {}

  void run() {
    tell(fmt::format("Chatting with {}. /help lists the keys, and /bye leaves.", printable(dialogue_.model_name())));
    while (!has_left_) {
      const std::optional<std::string> message = editor_.read_message();
      if (!message) return;
      if (trim(*message).empty()) continue;
      if (const std::string_view command = slash_command_of(*message); !command.empty()) {
        obey(command, /*is_alone=*/command == trim(*message));
      } else {
        ask(*message);
      }
    }
  }

 private:
  void tell(std::string_view line) const { print_as_text(fmt::format("{}\n", line), screen_); }

  void obey(std::string_view command, bool is_alone) {
    if (!is_alone) {
      tell(fmt::format("Not sent: no command takes more words. To send text that starts with {}, put a space first.",
                       command));
    } else if (command == "/help" || command == "/?") {
      tell(kChatHelp);
    } else if (command == "/clear") {
      dialogue_.clear();
      tell("The conversation is cleared.");
    } else if (command == "/bye" || command == "/quit" || command == "/exit") {
      has_left_ = true;
    } else {
      tell(fmt::format("Not sent: there is no command {}. /help lists them.", command));
    }
  }

  void ask(const std::string& message) {
    using enum Dialogue::Outcome;
    try {
      const auto outcome = dialogue_.ask(message, [] { return SignalWatch::take(SIGINT); });
      if (outcome != answered) {
        editor_.discard_typed_ahead();
        tell(outcome == stopped ? "Stopped." : "Stopped before the reply began, so that message is left out.");
      }
    } catch (const Error& error) {
      tell(fmt::format("quire: {}", error.what()));
      tell(dialogue_.is_empty() ? "That message is left out."
                                : "That message is left out. /clear starts a new conversation.");
    }
    tell("");
  }

  // For the whole chat, so that a second Ctrl-C, just after a reply has stopped, does not end it.
  const SignalWatch interrupts_{SIGINT};
  Dialogue& dialogue_;
  std::FILE* const screen_;
  LineEditor editor_;
  bool has_left_ = false;
};

}  // namespace

std::FILE* chat_screen() {
  if (isatty(STDIN_FILENO) == 0) return nullptr;
  if (isatty(STDERR_FILENO) != 0) return stderr;
  return isatty(STDOUT_FILENO) != 0 ? stdout : nullptr;
}

void chat_on_terminal(Dialogue& dialogue, std::FILE* screen, const std::filesystem::path& history_file) {
  TerminalChat(dialogue, screen, history_file).run();
}

}  // namespace quire::cli
