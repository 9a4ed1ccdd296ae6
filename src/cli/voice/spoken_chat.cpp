#include "cli/voice/spoken_chat.h"

#include <spdlog/spdlog.h>

#include <variant>

#include "cli/io/interruption.h"
#include "cli/io/mailbox.h"
#include "cli/io/terminal.h"
#include "cli/options/options.h"

namespace quire::cli {
namespace {

using TurnEvent = std::variant<tasks::Heard, TurnReport::Chunk, tasks::AnswerSummary>;
using TurnEvents = Mailbox<TurnEvent>;

double seconds_after(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

SpokenChat::SpokenChat(runtime::Service& service, tasks::TtsEngine& tts, audio::Playback* playback,
                       SpokenChatOptions options)
    : service_(service),
      asr_model_(service.model<runtime::AsrModel>("")),
      chat_model_(service.model<runtime::TextModel>("")),
      tts_(tts),
      playback_(playback),
      options_(std::move(options)),
      voice_(checked_as_option([&] { return tts.voice_named(options_.voice_name); })) {
  voice_.early_rate = kPlaybackRate;
  checked_as_option([&] { asr_model_.languages().code_of(options_.hearing.language); });
  chat_model_.format.new_turn({{text::Role::user, "Hello"}});
}

void SpokenChat::take_turn(RecordedQuestion question) {
  if (Interruption::interrupted()) return;
  TurnReport report{asr_model_.name,         chat_model_.name,     options_.tts,
                    options_.max_new_tokens, playback_ != nullptr, std::move(question)};
  const std::filesystem::path file =
      options_.output_folder ? save_question(*options_.output_folder, report.question.audio) : "";
  try {
    if (hear(report)) answer(report);
  } catch (const Error& error) {
    report.error = error;
  }
  report.finished_at = seconds_after(report.question.ended);
  if (report.error) spdlog::error("{}", report.error->what());
  failed_ |= report.error.has_value();
  if (Interruption::interrupted()) report.error = Error(Fault::unavailable, "the turn was interrupted");
  if (options_.output_folder) save_report(file, report);
}

bool SpokenChat::hear(TurnReport& report) {
  const auto events = std::make_shared<TurnEvents>();
  const auto request = tasks::hear(service_, asr_model_, report.question.audio, options_.hearing,
                                   [events](tasks::Heard heard) { events->push(std::move(heard)); });
  std::optional<TurnEvent> event = events->take_unless(Interruption::interrupted);
  if (!event) {
    request->cancel();
    return false;
  }
  report.heard = std::get<tasks::Heard>(std::move(*event));
  if (report.heard.error) throw Error(*report.heard.error);
  const std::string& text = report.heard.transcript.text;
  if (text.empty()) {
    fmt::print(stderr, "Nothing was heard.\n");
  } else {
    print_as_text("You: " + text + "\n");
  }
  return !text.empty();
}

void SpokenChat::answer(TurnReport& report) {
  const auto events = std::make_shared<TurnEvents>();
  const auto take_tts_chunk = [events, start = report.question.ended](tasks::TtsChunk chunk) {
    const double seconds = chunk.audio.seconds();
    events->push(TurnReport::Chunk{std::move(chunk), seconds, seconds_after(start)});
  };
  std::vector<text::Message> messages = conversation_;
  messages.push_back({text::Role::user, report.heard.transcript.text});
  voice_.likely_language = tasks::users_language(&asr_model_, options_.hearing, report.heard.transcript.language);
  const auto answer =
      tasks::answer(service_, chat_model_, tts_, messages, {options_.instructions, options_.max_new_tokens, voice_},
                    {[](const std::string&, int) {}, take_tts_chunk,
                     [events](tasks::AnswerSummary end) { events->push(std::move(end)); }});
  report.prompt = answer->prompt;
  report.forgotten_messages = answer->forgotten;

  print_as_text("quire: ");
  while (std::optional<TurnEvent> event = events->take_unless(Interruption::interrupted)) {
    if (auto* summary = std::get_if<tasks::AnswerSummary>(&*event)) {
      report.answer = std::move(*summary);
      break;
    }
    say(std::get<TurnReport::Chunk>(std::move(*event)), report);
    if (!report.chunks.back().tts.is_piece) answer->acknowledge();
  }
  print_as_text("\n");
  if (playback_) playback_->drain();
  if (!report.answer) return;
  if (report.answer->error) throw Error(*report.answer->error);
  if (report.answer->finish == tasks::FinishReason::length) fmt::print(stderr, "The reply reached its token limit.\n");
  messages.push_back({text::Role::assistant, report.answer->text});
  conversation_.assign(messages.begin() + static_cast<std::ptrdiff_t>(answer->forgotten), messages.end());
}

void SpokenChat::say(TurnReport::Chunk chunk, TurnReport& report) {
  print_as_text(chunk.tts.text);
  if (const std::optional<Error>& error = chunk.tts.error) {
    spdlog::error("a sentence was not spoken: {}", error->what());
    report.error = Error(error->fault(), "part of the reply was not spoken");
  }
  const audio::Clip clip = resampled(std::exchange(chunk.tts.audio, {}), kPlaybackRate);
  // A report has one entry for a sentence, however it came.
  if (!report.chunks.empty() && report.chunks.back().tts.is_piece) {
    chunk.tts.text.insert(0, report.chunks.back().tts.text);
    chunk.audio_seconds += report.chunks.back().audio_seconds;
    report.chunks.pop_back();
  }
  report.chunks.push_back(std::move(chunk));
  if (!report.first_audio_at && !clip.samples.empty()) report.first_audio_at = seconds_after(report.question.ended);
  for (std::span rest = clip.samples; playback_ && !rest.empty() && !Interruption::interrupted();) {
    const std::size_t count = std::min<std::size_t>(rest.size(), kPlaybackRate / 10);
    playback_->write(rest.first(count));
    rest = rest.subspan(count);
  }
}

}  // namespace quire::cli
