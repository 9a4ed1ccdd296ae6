#include <spdlog/spdlog.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <variant>

#include "audio/device/card_mixer.h"
#include "cli/command.h"
#include "cli/io/files.h"
#include "cli/io/terminal.h"
#include "cli/options/default_voice.h"
#include "cli/options/service_options.h"
#include "cli/options/tts_options.h"
#include "cli/voice/report.h"
#include "runtime/asr/asr_model.h"
#include "runtime/loader.h"
#include "runtime/service.h"
#include "runtime/sources/model_source.h"
#include "runtime/vad_model.h"

namespace quire::cli {
namespace {

constexpr int kPlaybackRate = 48'000;  // Open JTalk's, so that Japanese is played as it was made

using TurnEvent = std::variant<tasks::Heard, TurnReport::Chunk, tasks::AnswerSummary>;

// Brings a turn's events to the main thread.
class TurnEvents {
 public:
  void push(TurnEvent event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
    arrived_.notify_one();
  }

  // Empty once interrupted.
  std::optional<TurnEvent> next() {
    std::unique_lock lock(mutex_);
    while (events_.empty() && !VoiceConsole::interrupted()) arrived_.wait_for(lock, std::chrono::milliseconds(100));
    if (VoiceConsole::interrupted()) return std::nullopt;
    TurnEvent event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<TurnEvent> events_;
};

double seconds_after(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Whoever names both a chat model and a recognition model gets no other. Else each kind that is not named has its
// default.
void add_missing_models(runtime::ServiceOptions& options) {
  using enum runtime::ModelKind;
  std::set<runtime::ModelKind> named;
  for (const runtime::ModelChoice& model : options.models)
    named.insert(runtime::kind_of(runtime::read_model_outline(model.source).blueprint()));
  if (named.contains(text) && named.contains(asr)) return;
  if (!named.contains(text)) options.models.push_back(default_model(options, kDefaultTextModel));
  if (!named.contains(asr)) options.models.push_back(default_model(options, kDefaultAsrModel));
  complete_service_options(options, {});
  if (!named.contains(voice)) add_default_voice(options);
}

class VoiceCommand : public Command {
 public:
  void declare(Options& options) override {
    add_service_options(options, service_options_);
    tts_flags_.declare(options);
    options.value("max-new-tokens", "N", "Longest reply (default 256)", integer_into(max_new_tokens_, 1, 1 << 30));
    options.value("system", "TEXT", "A system prompt", text_into(instructions_));
    options.value("language", "CODE", "The language that you speak (default: the model's, or detected)",
                  text_into(hearing_.language));
    options.value("voice", "NAME", "A voice model, one of OpenAI's voices, or the language code to speak in",
                  text_into(voice_name_));
    options.list("wav", "FILE", "Answer a saved question and exit; repeat for a conversation",
                 append_to(question_files_));
    options.value("output-dir", "FOLDER", "Keep each turn's WAV and JSON report", text_into(output_folder_));
    options.value("capture-device", "NAME", "ALSA's name for the microphone (default: default)",
                  text_into(capture_device_));
    options.value("playback-device", "NAME", "ALSA's name for the speaker (default: default)",
                  text_into(playback_device_));
    options.flag("no-playback", "With --wav: synthesise the reply without playing it", no_playback_);
    options.value("mixer-device", "NAME", "ALSA's name for the mixer (default: default)", text_into(mixer_device_));
    options.value("speaker-volume", "PERCENT", "Set until exit (default 75)", integer_into(speaker_volume_, 0, 100));
    options.value("capture-volume", "PERCENT", "Set until exit (default 85)", integer_into(capture_volume_, 0, 100));
    options.flag("no-mixer", "Leave the mixer as it is", no_mixer_);
    options.value("silence-ms", "N", "The pause that ends a question (default 700)",
                  integer_into(turn_.silence_ms, 100, 10'000));
    options.value("speech-threshold", "X", "How sure of speech the detector must be, 0 to 1 (default 0.5)",
                  number_into(turn_.threshold, 0, 1));
  }

  int run() override {
    if (no_playback_ && question_files_.empty()) fail(Fault::usage, "--no-playback needs --wav");
    tts_flags_.reserve_in(service_options_);
    tts_.emplace(tts_flags_.options());
    std::vector<RecordedQuestion> saved;
    saved.reserve(question_files_.size());
    const audio::VadModel detector = runtime::vad_model(service_options_.backend.isa);
    for (const std::string& file : question_files_) saved.push_back(load_question(file, turn_, detector));
    if (output_folder_) make_folder(*output_folder_);
    open_playback();
    load_models();

    VoiceConsole console;
    const auto mixer = playback_ && !no_mixer_ ? audio::open_alsa_mixer(mixer_device_) : nullptr;
    std::optional<audio::MixerLevels> levels;
    if (mixer) levels.emplace(*mixer, speaker_volume_, capture_volume_);
    if (saved.empty()) converse(console);
    for (RecordedQuestion& question : saved) {
      question.ended = std::chrono::steady_clock::now();
      take_turn(std::move(question));
    }
    return failed_ && !saved.empty() ? 1 : 0;
  }

 private:
  void open_playback() {
    if (no_playback_) return;
    try {
      playback_ =
          std::make_unique<audio::Playback>(playback_device_.empty() ? "default" : playback_device_, kPlaybackRate);
    } catch (const Error& error) {
      // A saved question is still worth answering on a machine with no sound card.
      if (question_files_.empty() || !playback_device_.empty()) throw;
      spdlog::warn("{}; replies will not be played", error.what());
    }
  }

  void load_models() {
    add_missing_models(service_options_);
    service_ = load_service(service_options_, {kDefaultTextModel, kDefaultAsrModel});
    asr_model_ = &service_->model<runtime::AsrModel>("");
    chat_model_ = &service_->model<runtime::TextModel>("");
    tts_->use_voices_of(*service_);
    // What would fail in every turn fails now, before anybody has spoken.
    voice_ = checked_as_option([&] { return tts_->voice_named(voice_name_); });
    voice_.early_rate = kPlaybackRate;
    checked_as_option([&] { asr_model_->languages().code_of(hearing_.language); });
    chat_model_->format.new_turn({{text::Role::user, "Hello"}});
  }

  void converse(VoiceConsole& console) {
    while (!VoiceConsole::interrupted()) {
      fmt::print(stderr, "Press Enter and speak after the tones, or type /quit.\n");
      const std::optional<std::string> line = console.next_line();
      if (!line || *line == "/quit") return;
      if (line->empty()) take_turn(record_question(capture_device_, *playback_, console, turn_, service_->vad_model()));
    }
  }

  // Returns once the reply has been played, so the microphone, which only record_question opens, never hears it.
  void take_turn(RecordedQuestion question) {
    if (VoiceConsole::interrupted()) return;
    TurnReport report{asr_model_->name, chat_model_->name,    tts_flags_.options(),
                      max_new_tokens_,  playback_ != nullptr, std::move(question)};
    const std::filesystem::path file = output_folder_ ? save_question(*output_folder_, report.question.audio) : "";
    try {
      if (hear(report)) answer(report);
    } catch (const Error& error) {
      report.error = error;
    }
    report.finished_at = seconds_after(report.question.ended);
    if (report.error) spdlog::error("{}", report.error->what());
    failed_ |= report.error.has_value();
    if (VoiceConsole::interrupted()) report.error = Error(Fault::unavailable, "the turn was interrupted");
    if (output_folder_) save_report(file, report);
  }

  // False when there is nothing to answer.
  bool hear(TurnReport& report) {
    const auto events = std::make_shared<TurnEvents>();
    const auto request = tasks::hear(*service_, *asr_model_, report.question.audio, hearing_,
                                     [events](tasks::Heard heard) { events->push(std::move(heard)); });
    std::optional<TurnEvent> event = events->next();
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
      print_reply_text("You: " + text + "\n");
    }
    return !text.empty();
  }

  void answer(TurnReport& report) {
    const auto events = std::make_shared<TurnEvents>();
    const auto take_tts_chunk = [events, start = report.question.ended](tasks::TtsChunk chunk) {
      const double seconds = chunk.audio.seconds();
      events->push(TurnReport::Chunk{std::move(chunk), seconds, seconds_after(start)});
    };
    std::vector<text::Message> messages = conversation_;
    messages.push_back({text::Role::user, report.heard.transcript.text});
    voice_.likely_language = tasks::users_language(asr_model_, hearing_, report.heard.transcript.language);
    const auto answer =
        tasks::answer(*service_, *chat_model_, *tts_, messages, {instructions_, max_new_tokens_, voice_},
                      {[](const std::string&, int) {}, take_tts_chunk,
                       [events](tasks::AnswerSummary end) { events->push(std::move(end)); }});
    report.prompt = answer->prompt;
    report.forgotten_messages = answer->forgotten;

    print_reply_text("quire: ");
    while (std::optional<TurnEvent> event = events->next()) {
      if (auto* summary = std::get_if<tasks::AnswerSummary>(&*event)) {
        report.answer = std::move(*summary);
        break;
      }
      say(std::get<TurnReport::Chunk>(std::move(*event)), report);
      if (!report.chunks.back().tts.is_piece) answer->acknowledge();
    }
    print_reply_text("\n");
    if (playback_) playback_->drain();
    if (!report.answer) return;
    if (report.answer->error) throw Error(*report.answer->error);
    if (report.answer->finish == tasks::FinishReason::length)
      fmt::print(stderr, "The reply reached its token limit.\n");
    messages.push_back({text::Role::assistant, report.answer->text});
    conversation_.assign(messages.begin() + static_cast<std::ptrdiff_t>(answer->forgotten), messages.end());
  }

  void say(TurnReport::Chunk chunk, TurnReport& report) {
    print_reply_text(chunk.tts.text);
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
    for (std::span rest = clip.samples; playback_ && !rest.empty() && !VoiceConsole::interrupted();) {
      const std::size_t count = std::min<std::size_t>(rest.size(), kPlaybackRate / 10);
      playback_->write(rest.first(count));
      rest = rest.subspan(count);
    }
  }

  runtime::ServiceOptions service_options_;
  TtsFlags tts_flags_;
  int max_new_tokens_ = 256;
  std::string instructions_;
  tasks::HearingOptions hearing_;
  std::string voice_name_;
  std::vector<std::string> question_files_;
  std::optional<std::filesystem::path> output_folder_;
  std::string capture_device_ = "default";
  std::string playback_device_;
  std::string mixer_device_ = "default";
  int speaker_volume_ = 75;
  int capture_volume_ = 85;
  bool no_playback_ = false;
  bool no_mixer_ = false;
  audio::TurnOptions turn_{.silence_ms = 700};

  std::unique_ptr<runtime::Service> service_;
  const runtime::AsrModel* asr_model_ = nullptr;
  const runtime::TextModel* chat_model_ = nullptr;
  std::optional<tasks::TtsEngine> tts_;
  tasks::Voice voice_;
  std::unique_ptr<audio::Playback> playback_;
  std::vector<text::Message> conversation_;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<Command> make_voice_command() { return std::make_unique<VoiceCommand>(); }

}  // namespace quire::cli
