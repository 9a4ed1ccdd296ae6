#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <utility>

#include "cli/command.h"
#include "cli/io/piped_text.h"
#include "cli/io/terminal.h"
#include "cli/options/service_options.h"
#include "runtime/service.h"
#include "runtime/text/text_model.h"
#include "tasks/generate/generation.h"

namespace quire::cli {
namespace {

// Carries a reply from the engine's thread, which must not wait for a terminal.
struct ReplyInProgress {
  std::mutex mutex;
  std::condition_variable changed;
  text::ReplyParts parts;
  std::optional<tasks::FinishReason> finish;
  std::optional<Error> error;
};

class ChatCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.arguments("PROMPT",
                      "Answer this, about any piped input, and exit. Without it, each line of input is a turn",
                      [this](const std::string& word) { prompt_ = prompt_ ? *prompt_ + " " + word : word; });
    add_service_options(options, service_options_);
    options.value("system", "TEXT", "A system message", [this](const std::string& text) { system_ = text; });
    options.value("max-new-tokens", "N", "Longest reply (default: until the context is full)",
                  integer_into(max_tokens_, 1, 1'000'000'000));
    options.value("temperature", "T", "0 is greedy (default: the model's, or else 0)", number_into(temperature_, 0, 2));
    options.value("seed", "N", "For a temperature above 0", integer_into(seed_, 0, INT32_MAX));
    options.value("reasoning-effort", "LEVEL", "For a model that reasons; none turns that off",
                  [this](const std::string& level) {
                    const std::string problem = text::reasoning_effort_problem(level);
                    if (!problem.empty()) reject("{}", problem);
                    reasoning_effort_ = level;
                  });
  }

  int run() override {
    // Before the model loads, so that bad input is refused at once.
    const std::string input = prompt_ ? read_piped_text() : "";
    service_ = load_service(service_options_, {kDefaultTextModel});
    if (system_) messages_.push_back({text::Role::system, *system_});
    if (prompt_) {
      answer(input.empty() ? *prompt_ : input + "\n\n" + *prompt_);
      return 0;
    }
    const bool interactive = isatty(STDIN_FILENO) != 0;
    for (InputLines lines;;) {
      if (interactive) fmt::print(stderr, "> ");
      const std::optional<std::string> line = lines.next();
      if (!line) return 0;
      if (!line->empty()) answer(*line);
    }
  }

 private:
  void answer(const std::string& question) {
    const runtime::TextModel& model = service_->model<runtime::TextModel>("");
    messages_.push_back({text::Role::user, question});
    tasks::GenerationRequest generation;
    generation.max_tokens = max_tokens_;
    generation.sampling.temperature = 0;
    generation.seed = seed_;
    tasks::apply_sampling_defaults(model, generation);
    generation.sampling.temperature = temperature_.value_or(generation.sampling.temperature);
    generation.set_chat(model.format.new_turn(messages_, {.default_system_prompt = model.defaults.system_prompt,
                                                          .prompt = {.reasoning_effort = reasoning_effort_}}));

    const auto reply = std::make_shared<ReplyInProgress>();
    const auto request = service_->engine().open_request();
    tasks::generate(model, *request, std::move(generation), [reply](const tasks::GenerationEvent& event) {
      const std::scoped_lock lock(reply->mutex);
      reply->parts += event;
      reply->finish = event.finish;
      reply->error = event.error;
      reply->changed.notify_one();
    });
    messages_.push_back({text::Role::assistant, print_as_it_comes(*reply)});
  }

  // Returns the content. Reasoning goes to standard error, where a pipe or a file does not get it.
  static std::string print_as_it_comes(ReplyInProgress& reply) {
    std::string whole;
    bool is_reasoning = false;
    for (bool finished = false; !finished;) {
      std::unique_lock lock(reply.mutex);
      reply.changed.wait(lock, [&] { return reply.parts.has_output() || reply.finish; });
      const text::ReplyParts piece = std::exchange(reply.parts, {});
      finished = reply.finish.has_value();
      lock.unlock();
      print_reply_text(piece.reasoning, stderr);
      is_reasoning = is_reasoning || !piece.reasoning.empty();
      const bool ends_reasoning = finished || !piece.text.empty();
      if (ends_reasoning && std::exchange(is_reasoning, false)) print_reply_text("\n\n", stderr);
      print_reply_text(piece.text);
      whole += piece.text;
    }
    print_reply_text("\n");
    if (reply.error) throw Error(*reply.error);
    if (reply.finish == tasks::FinishReason::length)
      fmt::print(stderr, "quire: the reply was cut at the token limit\n");
    return whole;
  }

  runtime::ServiceOptions service_options_;
  std::optional<int> max_tokens_;
  std::optional<float> temperature_;
  std::optional<std::uint64_t> seed_;
  std::optional<std::string> reasoning_effort_;
  std::optional<std::string> system_;
  std::optional<std::string> prompt_;
  std::vector<text::Message> messages_;
  std::unique_ptr<runtime::Service> service_;
};

}  // namespace

std::unique_ptr<Command> make_chat_command() { return std::make_unique<ChatCommand>(); }

}  // namespace quire::cli
