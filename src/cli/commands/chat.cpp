#include "cli/chat/dialogue.h"
#include "cli/chat/history.h"
#include "cli/chat/terminal_chat.h"
#include "cli/command.h"
#include "cli/io/piped_text.h"
#include "cli/loading/load_service.h"
#include "cli/options/service_options.h"
#include "text/chat/reasoning.h"

namespace quire::cli {
namespace {

Setter reasoning_effort_into(std::optional<std::string>& target) {
  const auto take = [&target](const std::string& level) {
    const std::string problem = text::reasoning_effort_problem(level);
    if (!problem.empty()) reject("{}", problem);
    target = level;
  };
  return {take, {std::begin(text::kReasoningEfforts), std::end(text::kReasoningEfforts)}};
}

class ChatCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "chat",
            .summary = "Chat with a model in the terminal",
            .description =
                "On a terminal you can edit what you type, and the Up key recalls earlier messages. Ctrl-C stops a "
                "reply, /clear starts a new conversation, /help lists the keys, and /bye leaves.\n"
                "With piped input and no PROMPT, each line is a turn of one conversation. That input is UTF-8, UTF-16 "
                "with a byte order mark, or else Windows-1252, and a message has up to 4 MiB. A model's reasoning goes "
                "to standard error.",
            .examples = {{"Chat with the default model", "quire chat"},
                         {"Ask one question", R"(quire chat "Where is Paris?")"},
                         {"Ask a larger model about a file",
                          R"(quire chat -m HuggingFaceTB/SmolLM2-1.7B-Instruct "Sum this up." <notes.txt)"}}};
  }

  void declare(Options& options) override {
    options.arguments("PROMPT",
                      "Answer this and exit. Piped input goes before it, in the same message; add </dev/null where "
                      "standard input is meant for something else.",
                      [this](const std::string& word) { prompt_ = prompt_ ? *prompt_ + " " + word : word; });
    add_model_option(options, service_options_.models,
                     fmt::format("The text model to chat with. Default: {}.", kDefaultTextModel));
    options.value(
        "system", "TEXT",
        "A system prompt. Default: the system_prompt of the model's table in --config, or else its template's.",
        text_into(dialogue_.system));
    options.value("temperature", "T",
                  "How freely tokens are drawn; 0 always takes the likeliest. Default: the model's, or else 0.",
                  number_into(dialogue_.temperature, 0, 2));
    options.value("max-new-tokens", "N", "The longest reply, in tokens. Default: until the context is full.",
                  integer_into(dialogue_.max_tokens, 1, 1'000'000'000));
    options.flag("keep-history",
                 "Keep the last 1000 messages that you type for later chats, in $XDG_STATE_HOME/quire/history, which "
                 "only you can read. Without this, nothing of a chat is written to disk.",
                 keeps_history_);
    options.group("Replies");
    options.value("seed", "N", "Makes replies repeatable at a temperature above 0. Default: a random one.",
                  integer_into(dialogue_.seed, 0, INT32_MAX));
    options.value("reasoning-effort", "LEVEL",
                  "How much a reasoning model thinks first: minimal, low, medium, high, xhigh or max, or none to turn "
                  "that off. Default: its template's.",
                  reasoning_effort_into(dialogue_.reasoning_effort));
    add_service_options(options, service_options_);
  }

  int run() override {
    // Before the model loads, so that bad input is refused at once.
    const std::string input = prompt_ ? read_piped_text() : "";
    std::FILE* const screen = prompt_ ? nullptr : chat_screen();
    const std::filesystem::path history = screen != nullptr && keeps_history_ ? history_file() : "";
    const std::unique_ptr<runtime::Service> service = load_service(service_options_, {kDefaultTextModel});
    Dialogue dialogue(*service, dialogue_);
    if (prompt_) {
      dialogue.ask(input.empty() ? *prompt_ : input + "\n\n" + *prompt_);
    } else if (screen != nullptr) {
      chat_on_terminal(dialogue, screen, history);
    } else {
      InputLines lines;
      while (const std::optional<std::string> line = lines.next()) {
        if (!line->empty()) dialogue.ask(*line);
      }
    }
    return 0;
  }

 private:
  runtime::ServiceOptions service_options_;
  DialogueOptions dialogue_;
  std::optional<std::string> prompt_;
  bool keeps_history_ = false;
};

}  // namespace

std::unique_ptr<Command> make_chat_command() { return std::make_unique<ChatCommand>(); }

}  // namespace quire::cli
