#include "tasks/voice_turn.h"

#include <algorithm>
#include <chrono>

#include "audio/resampler.h"
#include "tasks/service.h"
#include "tasks/transcription.h"

namespace quire::tasks {
namespace {

// The room that old messages must leave for a reply that has no cap.
constexpr int kUsualReplyTokens = 512;

class TurnTimer {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Neighbours of one role are joined, since many templates insist that roles alternate.
ChatPrompt prompt_of_turn(const ServedModel& model, const std::string& instructions,
                          std::span<const ChatMessage> conversation) {
  std::vector<ChatMessage> messages;
  if (!instructions.empty()) messages.push_back({"system", instructions});
  for (const ChatMessage& message : conversation) {
    if (!messages.empty() && messages.back().role == message.role) {
      messages.back().content += "\n" + message.content;
    } else {
      messages.push_back(message);
    }
  }
  return model.text->chat(messages);
}

// The longest recent part, from one of the user's messages on, that takes at most `room` tokens; at least the last.
std::pair<ChatPrompt, std::size_t> fit_conversation(const ServedModel& model, const std::string& instructions,
                                                    std::span<const ChatMessage> conversation, int room) {
  ChatPrompt whole = prompt_of_turn(model, instructions, conversation);
  std::vector<std::size_t> starts;
  for (std::size_t at = 1; at < conversation.size(); ++at) {
    if (conversation[at].role == "user") starts.push_back(at);
  }
  if (std::ssize(whole.tokens) <= room || starts.empty()) return {std::move(whole), 0};
  const std::size_t start = *std::partition_point(starts.begin(), starts.end() - 1, [&](std::size_t at) {
    return std::ssize(prompt_of_turn(model, instructions, conversation.subspan(at)).tokens) > room;
  });
  return {prompt_of_turn(model, instructions, conversation.subspan(start)), start};
}

// The summary is written by the engine's thread, and read by the speaker's only after Utterance::finish().
struct AnswerProgress {
  AnswerSink sink;
  AnswerSummary summary;
  TurnTimer timer;

  void take(GenerationEvent event, Utterance* utterance) {
    if (summary.tokens.empty()) summary.first_token_seconds = timer.seconds();
    for (const TokenReport& report : event.tokens) summary.tokens.push_back(report.token);
    summary.text += event.text;
    summary.cached_tokens = std::max(summary.cached_tokens, event.cached_tokens);
    sink.text(event.text, static_cast<int>(event.tokens.size()));
    if (utterance != nullptr) utterance->add(event.text);
    if (!event.finish) return;
    summary.finish = *event.finish;
    summary.error = std::move(event.error);
    summary.seconds = timer.seconds();
    if (utterance != nullptr) {
      utterance->finish();
    } else {
      sink.end(std::move(summary));
    }
  }

  void take(SpeechChunk chunk) {
    const bool last = chunk.last;
    sink.speech(std::move(chunk));
    if (last) sink.end(std::move(summary));
  }
};

}  // namespace

std::shared_ptr<batch::Request> hear(Service& service, const ServedModel& model, const audio::Clip& question,
                                     const HearingOptions& options, std::function<void(Heard)> done) {
  const TurnTimer timer;
  audio::Samples samples = audio::resample(audio::to_floats(question.samples), question.rate, audio::kSpeechRate);
  // Timestamps cost steps, and are needed only to carry on from one window to the next.
  const TranscriptionOptions transcription{.language = options.language,
                                           .prompt = options.prompt,
                                           .without_timestamps = samples.size() <= audio::kWindowSamples};
  std::shared_ptr<batch::Request> request = service.engine().open_request();
  transcribe(service, model, request, audio::memory_source(std::move(samples)), transcription,
             [timer, done = std::move(done)](TranscriptionEvent event) {
               if (!event.ending) return;
               Heard heard{std::move(event.transcript), event.ending->error, timer.seconds()};
               if (!heard.error && event.ending->cause != batch::Ending::Cause::done) {
                 heard.error = Error(Fault::unavailable, "the transcription was cancelled");
               }
               done(std::move(heard));
             });
  return request;
}

Answer::~Answer() {
  request_->cancel();
  if (utterance_) utterance_->cancel();
}

std::unique_ptr<Answer> answer(Service& service, const ServedModel& model, Speaker& speaker,
                               const std::vector<ChatMessage>& conversation, const AnswerOptions& options,
                               AnswerSink sink) {
  const auto progress = std::make_shared<AnswerProgress>();
  progress->sink = std::move(sink);
  const std::shared_ptr<batch::Request> request = service.engine().open_request();
  const int longest = std::min(model.context, request->longest_sequence(model.index));
  const int reply_room = std::min(options.max_tokens.value_or(kUsualReplyTokens), longest / 2);
  auto [prompt, forgotten] = fit_conversation(model, options.instructions, conversation, longest - reply_room);

  GenerationRequest generation{.prompts = {prompt.tokens}, .sampling = {.temperature = 0}};
  if (options.max_tokens && *options.max_tokens <= longest - std::ssize(prompt.tokens)) {
    generation.max_tokens = options.max_tokens;
  }
  generation.stop = std::move(prompt.stop);
  generation.starts_text = true;

  std::shared_ptr<Utterance> utterance;
  if (options.voice) {
    utterance = speaker.open(*options.voice, [progress](SpeechChunk chunk) { progress->take(std::move(chunk)); });
  }
  auto result = std::make_unique<Answer>(request, utterance);
  result->prompt = std::move(prompt.tokens);
  result->forgotten = forgotten;
  generate(model, *request, std::move(generation),
           [progress, utterance](GenerationEvent event) { progress->take(std::move(event), utterance.get()); });
  return result;
}

}  // namespace quire::tasks
