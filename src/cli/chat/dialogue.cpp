#include "cli/chat/dialogue.h"

#include <cstdio>
#include <utility>

#include "cli/io/mailbox.h"
#include "cli/io/terminal.h"

namespace quire::cli {
namespace {

struct PrintedReply {
  std::string content;
  std::optional<tasks::GenerationEvent> last_event;  // empty if it was stopped
};

// Reasoning goes to standard error, where a pipe or a file does not get it.
PrintedReply print_as_it_comes(Mailbox<tasks::GenerationEvent>& events, const std::function<bool()>& stops) {
  PrintedReply reply;
  bool is_reasoning = false;
  while (!reply.last_event) {
    std::optional<tasks::GenerationEvent> event = events.take_unless(stops);
    if (!event) break;
    print_as_text(event->reasoning, stderr);
    is_reasoning = is_reasoning || !event->reasoning.empty();
    const bool ends_reasoning = event->finish || !event->text.empty();
    if (ends_reasoning && std::exchange(is_reasoning, false)) print_as_text("\n\n", stderr);
    print_as_text(event->text);
    reply.content += event->text;
    if (event->finish) reply.last_event = std::move(event);
  }
  print_as_text("\n");
  return reply;
}

}  // namespace

Dialogue::Dialogue(runtime::Service& service, DialogueOptions options)
    : service_(service), model_(service.model<runtime::TextModel>("")), options_(std::move(options)) {}

tasks::GenerationRequest Dialogue::request_for(const std::string& question) const {
  std::vector<text::Message> messages = turns_;
  if (options_.system) messages.insert(messages.begin(), {text::Role::system, *options_.system});
  messages.push_back({text::Role::user, question});
  tasks::GenerationRequest generation;
  generation.max_tokens = options_.max_tokens;
  generation.sampling.temperature = 0;
  generation.seed = options_.seed;
  tasks::apply_sampling_defaults(model_, generation);
  generation.sampling.temperature = options_.temperature.value_or(generation.sampling.temperature);
  generation.set_chat(model_.format.new_turn(messages, {.default_system_prompt = model_.defaults.system_prompt,
                                                        .prompt = {.reasoning_effort = options_.reasoning_effort}}));
  return generation;
}

Dialogue::Outcome Dialogue::ask(const std::string& question, const std::function<bool()>& stops) {
  const auto events = std::make_shared<Mailbox<tasks::GenerationEvent>>();
  const auto request = service_.engine().open_request();
  tasks::generate(model_, *request, request_for(question),
                  [events](tasks::GenerationEvent event) { events->push(std::move(event)); });
  PrintedReply reply = print_as_it_comes(*events, stops);
  if (!reply.last_event) {
    request->cancel();
    if (reply.content.empty()) return Outcome::withdrawn;
  } else if (reply.last_event->error) {
    throw Error(*reply.last_event->error);
  } else if (reply.last_event->finish == tasks::FinishReason::length) {
    fmt::print(stderr, "quire: the reply was cut at the token limit\n");
  }
  turns_.push_back({text::Role::user, question});
  turns_.push_back({text::Role::assistant, std::move(reply.content)});
  return reply.last_event ? Outcome::answered : Outcome::stopped;
}

}  // namespace quire::cli
