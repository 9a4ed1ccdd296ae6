#include "tasks/voice/voice_turn.h"

#include <algorithm>
#include <chrono>

#include "runtime/asr/asr_model.h"
#include "runtime/asr/language_names.h"
#include "runtime/service.h"
#include "text/chat/turns.h"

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

// Neighbours of one role are joined, since a pause may cut what someone says into several messages.
runtime::ChatPrompt prompt_of_turn(const runtime::TextModel& model, const AnswerOptions& options,
                                   std::span<const text::Message> conversation) {
  std::vector<text::Message> messages;
  if (!options.instructions.empty()) messages.push_back({text::Role::system, options.instructions});
  for (const text::Message& message : conversation) text::add_to_turn(messages, message);
  runtime::ChatOptions chat{.default_system_prompt = model.defaults.system_prompt,
                            .context = model.context,
                            .reserve = options.reserve,
                            .tenant = options.tenant};
  chat.prompt.reasoning_effort = "none";
  options.tools.apply_to(chat);
  runtime::ChatPrompt prompt = model.format.new_turn(messages, std::move(chat));
  // A fine-tune may reason although neither its template nor its tokenizer tells of it.
  if (!prompt.reply.reasoning) prompt.reply.reasoning.emplace();
  return prompt;
}

// The whole conversation if it takes at most `room` tokens. Else the longest recent part, from one of the user's
// messages on, that takes at most the share to be retained; at least the last.
std::pair<runtime::ChatPrompt, std::size_t> fit_conversation(const runtime::TextModel& model,
                                                             const AnswerOptions& options,
                                                             std::span<const text::Message> conversation, int room) {
  const std::string& instructions = options.instructions;
  const Truncation& truncation = options.truncation;
  runtime::ChatPrompt whole = prompt_of_turn(model, options, conversation);
  if (!truncation.allowed) return {std::move(whole), 0};
  const int instruction_tokens =
      truncation.retention_ratio ? static_cast<int>(model.tokenizer.encode(instructions, {.add_special = false}).size())
                                 : 0;
  room = instruction_tokens + std::min(room - instruction_tokens, truncation.most_tokens.value_or(room));
  const double retained = instruction_tokens + (room - instruction_tokens) * truncation.retention_ratio.value_or(1);
  std::vector<std::size_t> starts;
  for (std::size_t at = 1; at < conversation.size(); ++at) {
    if (conversation[at].role == text::Role::user) starts.push_back(at);
  }
  if (std::ssize(whole.tokens) <= room || starts.empty()) return {std::move(whole), 0};
  const std::size_t start = *std::partition_point(starts.begin(), starts.end() - 1, [&](std::size_t at) {
    return std::ssize(prompt_of_turn(model, options, conversation.subspan(at)).tokens) > retained;
  });
  return {prompt_of_turn(model, options, conversation.subspan(start)), start};
}

// The summary is written by the engine's thread, and read by the TTS engine's only after TtsStream::finish().
struct AnswerProgress {
  AnswerSink sink;
  AnswerSummary summary;
  TurnTimer timer;

  void take(GenerationEvent event, TtsStream* tts_stream) {
    if (summary.tokens.empty()) summary.first_token_seconds = timer.seconds();
    for (const sampling::TokenReport& report : event.tokens) summary.tokens.push_back(report.token);
    summary.text += event.text;
    summary.cached_tokens = std::max(summary.cached_tokens, event.cached_tokens);
    sink.text(event.text, static_cast<int>(event.tokens.size()));
    for (text::CallDelta& piece : event.calls) sink.call(std::move(piece));
    if (tts_stream != nullptr) tts_stream->add(event.text);
    if (!event.finish) return;
    summary.finish = *event.finish;
    summary.error = std::move(event.error);
    summary.seconds = timer.seconds();
    if (tts_stream != nullptr) {
      sink.written();
      tts_stream->finish();
    } else {
      sink.end(std::move(summary));
    }
  }

  void take(TtsChunk chunk) {
    const bool last = chunk.last;
    sink.tts(std::move(chunk));
    if (last) sink.end(std::move(summary));
  }
};

}  // namespace

std::string users_language(const runtime::AsrModel* model, const HearingOptions& options, const std::string& heard) {
  const std::string& set =
      options.languages.size() == 1 && options.language.empty() ? options.languages[0] : options.language;
  if (const std::string code = runtime::normal_language(set); !code.empty() && code != "auto") return set;
  if (!heard.empty() || model == nullptr) return heard;
  const std::vector<std::string> expected = model->languages().possible(options.language, options.languages);
  return expected.size() == 1 ? expected[0] : "";
}

Answer::~Answer() {
  request_->cancel();
  if (tts_stream_) tts_stream_->cancel();
}

std::unique_ptr<Answer> answer(runtime::Service& service, const runtime::TextModel& model, TtsEngine& tts,
                               const std::vector<text::Message>& conversation, const AnswerOptions& options,
                               AnswerSink sink) {
  const auto progress = std::make_shared<AnswerProgress>();
  progress->sink = std::move(sink);
  const std::shared_ptr<batch::Request> request = service.engine().open_request(options.tenant);
  const int longest = request->longest_sequence(model.index);
  const int reply_room = std::min(options.max_tokens.value_or(kUsualReplyTokens), longest / 2);
  auto [prompt, forgotten] = fit_conversation(model, options, conversation, longest - reply_room);

  GenerationRequest generation;
  generation.sampling.temperature = 0;
  generation.seed = 0;
  apply_sampling_defaults(model, generation);
  generation.max_tokens = options.max_tokens;
  generation.set_chat(std::move(prompt));

  std::shared_ptr<TtsStream> tts_stream;
  if (options.voice) {
    tts_stream = tts.open(*options.voice, [progress](TtsChunk chunk) { progress->take(std::move(chunk)); });
  }
  auto result = std::make_unique<Answer>(request, tts_stream);
  result->prompt = generation.prompts.front();
  result->forgotten = forgotten;
  generate(model, *request, std::move(generation),
           [progress, tts_stream](GenerationEvent event) { progress->take(std::move(event), tts_stream.get()); });
  return result;
}

}  // namespace quire::tasks
