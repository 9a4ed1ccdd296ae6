#include <spdlog/spdlog.h>

#include <set>

#include "audio/device/card_mixer.h"
#include "cli/command.h"
#include "cli/io/files.h"
#include "cli/loading/default_voice.h"
#include "cli/loading/load_service.h"
#include "cli/options/service_options.h"
#include "cli/options/tts_options.h"
#include "cli/voice/spoken_chat.h"
#include "runtime/loader.h"
#include "runtime/sources/model_source.h"
#include "runtime/vad_model.h"

namespace quire::cli {
namespace {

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

class VoiceCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "voice",
            .summary = "Hold a spoken conversation",
            .description =
                "Press Enter, and speak after the tones. A question ends when you pause or press Enter again, after 10 "
                "seconds without speech, or at 120 seconds. The reply is printed and spoken, and /quit leaves. The "
                "oldest exchanges are forgotten when the context is full.",
            .examples = {{"Talk with the default models", "quire voice"},
                         {"Answer a saved question with no sound card, and keep the report",
                          "quire voice --wav question.wav --no-playback --output-dir turns"}}};
  }

  void declare(Options& options) override {
    add_model_option(
        options, service_options_.models,
        fmt::format("A chat model, a speech model or a voice; repeat it for each. A kind that is not named keeps its "
                    "default, but if the first two are named and no voice, espeak-ng speaks. Default: {}, {} and {}.",
                    kDefaultTextModel, kDefaultAsrModel, kDefaultVoiceModel));
    options.value("system", "TEXT", "A system prompt for the chat model.", text_into(chat_options_.instructions));
    options.value("language", "LANGUAGE",
                  "The language that you speak, and that the reply is read in. Default: the speech model's, or else it "
                  "is detected.",
                  text_into(chat_options_.hearing.language));
    options.value("voice", "NAME",
                  "Who speaks: a loaded voice model, one of OpenAI's voice names such as nova, or a language code such "
                  "as fr. Default: a voice for the reply's language.",
                  text_into(chat_options_.voice_name));
    options.value("max-new-tokens", "N", "The longest reply, in tokens. Default: 256.",
                  integer_into(chat_options_.max_new_tokens, 1, 1 << 30));
    options.group("Saved turns");
    options.list("wav", "FILE", "Answer a saved question of up to 120 seconds, and exit. Repeat it for a conversation.",
                 append_to(question_files_));
    options.flag("no-playback",
                 "With --wav, synthesise the reply and do not play it. This also happens, with a warning, where there "
                 "is no default sound device.",
                 no_playback_);
    options.value(
        "output-dir", "FOLDER",
        "Keep each question and its report in this folder, as turn-NNN.wav and turn-NNN.json. No file is replaced.",
        text_into(chat_options_.output_folder));
    declare_sound(options);
    tts_flags_.declare(options);
    add_service_options(options, service_options_);
  }

  int run() override {
    if (no_playback_ && question_files_.empty()) fail(Fault::usage, "--no-playback needs --wav");
    tts_flags_.reserve_in(service_options_);
    chat_options_.tts = tts_flags_.options();
    tts_.emplace(chat_options_.tts);
    std::vector<RecordedQuestion> saved;
    saved.reserve(question_files_.size());
    const audio::VadModel detector = runtime::vad_model(service_options_.backend.isa);
    for (const std::string& file : question_files_) saved.push_back(load_question(file, turn_, detector));
    if (chat_options_.output_folder) make_folder(*chat_options_.output_folder);
    open_playback();
    add_missing_models(service_options_);
    service_ = load_service(service_options_, {kDefaultTextModel, kDefaultAsrModel});
    tts_->use_voices_of(*service_);
    SpokenChat chat(*service_, *tts_, playback_.get(), chat_options_);

    VoiceConsole console;
    const auto mixer = playback_ && !no_mixer_ ? audio::open_alsa_mixer(mixer_device_) : nullptr;
    std::optional<audio::MixerLevels> levels;
    if (mixer) levels.emplace(*mixer, speaker_volume_, capture_volume_);
    if (saved.empty()) converse(chat, console);
    for (RecordedQuestion& question : saved) {
      question.ended = std::chrono::steady_clock::now();
      chat.take_turn(std::move(question));
    }
    return chat.a_turn_failed() && !saved.empty() ? 1 : 0;
  }

 private:
  void declare_sound(Options& options) {
    options.group("Microphone and speaker");
    options.value("silence-ms", "N", "The pause that ends a question, in milliseconds. Default: 700.",
                  integer_into(turn_.silence_ms, 100, 10'000));
    options.value("speech-threshold", "X", "How sure the detector must be that a sound is speech. Default: 0.5.",
                  number_into(turn_.threshold, 0, 1));
    options.value("capture-device", "NAME",
                  "ALSA's name for the microphone. Use plughw:1 rather than hw:1. Default: ALSA's default device.",
                  text_into(capture_device_));
    options.value("playback-device", "NAME", "ALSA's name for the speaker. Default: ALSA's default device.",
                  text_into(playback_device_));
    options.value("mixer-device", "NAME", "ALSA's name for the mixer. Default: ALSA's default device.",
                  text_into(mixer_device_));
    options.value("speaker-volume", "PERCENT", "The speaker's volume, which is restored on exit. Default: 75.",
                  integer_into(speaker_volume_, 0, 100));
    options.value("capture-volume", "PERCENT", "The microphone's volume, which is restored on exit. Default: 85.",
                  integer_into(capture_volume_, 0, 100));
    options.flag("no-mixer", "Leave the mixer's volumes and switches as they are.", no_mixer_);
  }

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

  void converse(SpokenChat& chat, VoiceConsole& console) {
    while (!VoiceConsole::interrupted()) {
      fmt::print(stderr, "Press Enter and speak after the tones, or type /quit.\n");
      const std::optional<std::string> line = console.next_line();
      if (!line || *line == "/quit") return;
      if (line->empty())
        chat.take_turn(record_question(capture_device_, *playback_, console, turn_, service_->vad_model()));
    }
  }

  runtime::ServiceOptions service_options_;
  TtsFlags tts_flags_;
  SpokenChatOptions chat_options_;
  std::vector<std::string> question_files_;
  std::string capture_device_ = "default";
  std::string playback_device_;
  std::string mixer_device_ = "default";
  int speaker_volume_ = 75;
  int capture_volume_ = 85;
  bool no_playback_ = false;
  bool no_mixer_ = false;
  audio::TurnOptions turn_{.silence_ms = 700};

  std::unique_ptr<runtime::Service> service_;
  std::optional<tasks::TtsEngine> tts_;
  std::unique_ptr<audio::Playback> playback_;
};

}  // namespace

std::unique_ptr<Command> make_voice_command() { return std::make_unique<VoiceCommand>(); }

}  // namespace quire::cli
