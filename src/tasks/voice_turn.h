#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audio/clip.h"
#include "tasks/generation.h"
#include "tasks/speaker.h"
#include "tasks/text_format.h"
#include "tasks/transcript.h"

// A turn of a spoken conversation is hear(), then answer(). They are two calls because a Realtime client decides for
// itself whether and when to ask for the second.
namespace quire::tasks {

class Service;

struct HearingOptions {
  std::string language;  // empty to detect it
  std::string prompt;
};

struct Heard {
  Transcript transcript;
  std::optional<Error> error;
  double seconds = 0;  // that recognition took
};

// Transcribes greedily. `done` is called once, on a worker thread, unless this throws. Cancel it through the result.
std::shared_ptr<batch::Request> hear(Service& service, const ServedModel& model, const audio::Clip& question,
                                     const HearingOptions& options, std::function<void(Heard)> done);

struct AnswerOptions {
  std::string instructions;
  std::optional<int> max_tokens;  // empty: until the context is full
  std::optional<Voice> voice;     // empty: text only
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

// Each must only hand its event on. `text` runs on the engine's thread, possibly during a call of `speech`.
struct AnswerSink {
  std::function<void(std::string piece, int tokens)> text;
  SpeechSink speech;
  std::function<void(AnswerSummary)> end;  // last of all, but it may not come after a cancel
};

// An answer under way. Letting go of it cancels it.
class Answer {
 public:
  Answer(std::shared_ptr<batch::Request> request, std::shared_ptr<Utterance> utterance)
      : request_(std::move(request)), utterance_(std::move(utterance)) {}
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer();

  // The listener is done with one chunk of speech.
  void acknowledge() { utterance_->acknowledge(); }

  Tokens prompt;
  std::size_t forgotten = 0;  // of the oldest messages, which no longer fit in the context

 private:
  std::shared_ptr<batch::Request> request_;
  std::shared_ptr<Utterance> utterance_;  // null for text only
};

// Generates greedily, and speaks each sentence as it is finished. When it throws, no event will come.
std::unique_ptr<Answer> answer(Service& service, const ServedModel& model, Speaker& speaker,
                               const std::vector<ChatMessage>& conversation, const AnswerOptions& options,
                               AnswerSink sink);

}  // namespace quire::tasks
