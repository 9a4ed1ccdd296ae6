#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/asr/asr_model.h"
#include "runtime/service.h"
#include "runtime/text/text_model.h"
#include "tasks/asr/hearing.h"
#include "tasks/generate/generation.h"
#include "tasks/generate/tool_offer.h"
#include "tasks/tts/tts_engine.h"

// A turn of a spoken conversation is hear(), then answer(). They are two calls because a Realtime client decides for
// itself whether and when to ask for the second.
namespace quire::tasks {

// The language to answer in: the one that was set, with its region, or else the one last `heard`, or else the one that
// is expected. Empty when nothing is known. `model` may be null.
std::string users_language(const runtime::AsrModel* model, const HearingOptions& options, const std::string& heard);

// What happens to the oldest messages of a conversation that has outgrown its room.
struct Truncation {
  bool allowed = true;
  std::optional<double> retention_ratio;  // the share of the room that it is then cut down to; empty: all of it
  std::optional<int> most_tokens;         // a smaller room than the context's, not counting the instructions
};

struct AnswerOptions {
  std::string instructions;
  std::optional<int> max_tokens;  // empty: until the context is full
  std::optional<Voice> voice;     // empty: text only
  Truncation truncation;
  int tenant = 0;  // whose cached prompts it may use
  ToolOffer tools;
  Reserver reserve;  // for compiling the tools' schemas
};

struct AnswerSummary {
  std::string text;
  Tokens tokens;
  FinishReason finish = FinishReason::stop;
  std::optional<Error> error;  // with FinishReason::failed
  int cached_tokens = 0;
  double first_token_seconds = 0;
  double seconds = 0;  // until the last token
};

// Each must only hand its event on. `text` and `call` run on the engine's thread, possibly during a call of `tts`.
struct AnswerSink {
  std::function<void(std::string piece, int tokens)> text;
  TtsSink tts;
  std::function<void(AnswerSummary)> end;     // last of all, but it may not come after a cancel
  std::function<void(text::CallDelta)> call;  // needed only with tools
  std::function<void()> written = [] {};      // the chat model is no longer needed, though speech is still to come
};

// An answer under way. Letting go of it cancels it.
class Answer {
 public:
  Answer(std::shared_ptr<batch::Request> request, std::shared_ptr<TtsStream> tts_stream)
      : request_(std::move(request)), tts_stream_(std::move(tts_stream)) {}
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer();

  // The listener is done with one chunk of speech.
  void acknowledge() { tts_stream_->acknowledge(); }

  Tokens prompt;
  std::size_t forgotten = 0;  // of the oldest messages, which no longer fit in the context

 private:
  std::shared_ptr<batch::Request> request_;
  std::shared_ptr<TtsStream> tts_stream_;  // null for text only
};

// Speaks each sentence as it is finished, and never the model's reasoning or its calls. It samples by the model's
// defaults, or else greedily, with a fixed seed, so that a turn can be repeated. When it throws, no event will come.
std::unique_ptr<Answer> answer(runtime::Service& service, const runtime::TextModel& model, TtsEngine& tts,
                               const std::vector<text::Message>& conversation, const AnswerOptions& options,
                               AnswerSink sink);

}  // namespace quire::tasks
