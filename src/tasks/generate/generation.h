#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "batch/engine.h"
#include "runtime/text/text_model.h"
#include "sampling/token_chooser.h"
#include "text/chat/reply_parser.h"
#include "text/grammar/reply_grammar.h"

namespace quire::tasks {

struct GenerationRequest : sampling::SamplingParams {
  std::vector<Tokens> prompts;
  std::vector<int> resume_hints;  // as in batch::Work
  int samples = 1;                // per prompt; choice index = prompt index x samples + sample
  std::optional<int> max_tokens;  // a ceiling, which may be 0; a full context or KV budget ends a reply too
  std::optional<std::uint64_t> seed;
  std::vector<std::string> stop;
  Tokens extra_end_tokens;  // beside the model's own
  bool ignore_eos = false;
  bool starts_text = false;   // a chat reply: the decoder's leading space is dropped
  bool score_prompt = false;  // report log-probabilities for the prompt too
  text::ReplyForm reply;
  std::optional<text::ReplyGrammar> grammar;

  // Makes it the one prompt, with all that it says of the reply. Set `stop` first.
  void set_chat(runtime::ChatPrompt chat);
};

// Sets what the model's own table, or else its checkpoint, has a default for. The caller's own values go on top.
void apply_sampling_defaults(const runtime::TextModel& model, GenerationRequest& request);

enum class FinishReason { stop, length, cancelled, failed };

// What one choice produced since its last event.
struct GenerationEvent : text::ReplyParts {
  int choice = 0;
  std::vector<sampling::TokenReport> prompt;  // with score_prompt, in the choice's first event
  std::vector<sampling::TokenReport> tokens;  // the end token is among them, but adds no text
  // Set in the last event of each choice, which always comes.
  std::optional<FinishReason> finish;
  std::optional<Error> error;              // with FinishReason::failed
  std::optional<std::string> stop_string;  // with FinishReason::stop, if one of the request's was the cause
  bool called_tools = false;               // with `finish`
  int cached_tokens = 0;
};

// Called on the engine's thread, so it must only hand the event on.
using GenerationSink = std::function<void(GenerationEvent)>;

// Throws `invalid` when a prompt could never run.
void check_generation(const runtime::TextModel& model, const batch::Request& request,
                      const GenerationRequest& generation);

// Checks the request and queues its choices. When it throws, no event will come.
void generate(const runtime::TextModel& model, batch::Request& request, GenerationRequest generation,
              GenerationSink sink);

}  // namespace quire::tasks
