#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <iostream>
#include <mutex>

#include "cli/command.h"
#include "cli/service_options.h"
#include "cli/terminal.h"
#include "tasks/generation.h"
#include "tasks/service.h"
#include "tasks/text_format.h"

namespace quire::cli {
namespace {

// Carries a reply from the engine's thread, which must not wait for a terminal.
struct ReplyInProgress {
  std::mutex mutex;
  std::condition_variable changed;
  std::string text;
  std::optional<tasks::FinishReason> finish;
  std::optional<Error> error;
};

class ChatCommand final : public Command {
 public:
  ChatCommand() { generation_.sampling.temperature = 0; }

  void declare(Options& options) override {
    options.arguments("PROMPT", "Answer this and exit. Without it, each line of standard input is a turn",
                      [this](const std::string& word) { prompt_ = prompt_ ? *prompt_ + " " + word : word; });
    add_service_options(options, service_options_);
    options.value("system", "TEXT", "A system message", [this](const std::string& text) {
      messages_.push_back({"system", text});
    });
    options.value("max-new-tokens", "N", "Longest reply (default: until the context is full)",
                  integer_into(generation_.max_tokens, 1, 1'000'000'000));
    options.value("temperature", "T", "Default 0, which is greedy",
                  number_into(generation_.sampling.temperature, 0, 2));
    options.value("seed", "N", "For a temperature above 0", integer_into(generation_.seed, 0, INT32_MAX));
  }

  int run() override {
    service_ = load_service(service_options_, {kDefaultTextModel});
    if (prompt_) {
      answer(*prompt_);
      return 0;
    }
    const bool interactive = isatty(STDIN_FILENO) != 0;
    for (std::string line;;) {
      if (interactive) fmt::print(stderr, "> ");
      if (!std::getline(std::cin, line)) return 0;
      if (constexpr std::string_view kBom = "\uFEFF"; line.starts_with(kBom)) line.erase(0, kBom.size());
      if (line.ends_with('\r')) line.pop_back();
      if (!line.empty()) answer(line);
    }
  }

 private:
  void answer(const std::string& question) {
    const tasks::ServedModel& model = service_->model("", tasks::ModelKind::text);
    messages_.push_back({"user", question});
    tasks::ChatPrompt prompt = model.text->chat(messages_);
    tasks::GenerationRequest generation = generation_;
    generation.prompts = {std::move(prompt.tokens)};
    generation.stop = std::move(prompt.stop);
    generation.starts_text = true;

    const auto reply = std::make_shared<ReplyInProgress>();
    const auto request = service_->engine().open_request();
    tasks::generate(model, *request, std::move(generation), [reply](const tasks::GenerationEvent& event) {
      const std::scoped_lock lock(reply->mutex);
      reply->text += event.text;
      reply->finish = event.finish;
      reply->error = event.error;
      reply->changed.notify_one();
    });
    messages_.push_back({"assistant", print_as_it_comes(*reply)});
  }

  std::string print_as_it_comes(ReplyInProgress& reply) const {
    std::string whole;
    for (bool finished = false; !finished;) {
      std::unique_lock lock(reply.mutex);
      reply.changed.wait(lock, [&] { return !reply.text.empty() || reply.finish; });
      const std::string piece = std::exchange(reply.text, {});
      finished = reply.finish.has_value();
      lock.unlock();
      print_reply_text(piece);
      whole += piece;
    }
    print_reply_text("\n");
    if (reply.error) throw Error(*reply.error);
    if (reply.finish == tasks::FinishReason::length)
      fmt::print(stderr, "quire: the reply was cut at the token limit\n");
    return whole;
  }

  tasks::ServiceOptions service_options_;
  tasks::GenerationRequest generation_;
  std::optional<std::string> prompt_;
  std::vector<tasks::ChatMessage> messages_;
  std::unique_ptr<tasks::Service> service_;
};

}  // namespace

std::unique_ptr<Command> make_chat_command() { return std::make_unique<ChatCommand>(); }

}  // namespace quire::cli
