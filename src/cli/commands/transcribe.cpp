#include <unistd.h>

#include <algorithm>

#include "cli/command.h"
#include "cli/loading/load_service.h"
#include "cli/options/service_options.h"
#include "cli/transcribe/file_transcriber.h"
#include "cli/transcribe/live_printer.h"

namespace quire::cli {
namespace {

class TranscribeCommand final : public Command {
 public:
  Guide guide() const override {
    return {
        .name = "transcribe",
        .summary = "Turn recordings into text or subtitles",
        .description =
            "Up to eight files are transcribed at once. A bad or damaged one is reported, the others go on, and the "
            "exit status is 1.",
        .examples = {{"Print a transcript", "quire transcribe talk.mp3"},
                     {"Make subtitles for each video", "quire transcribe --format srt --output-dir subtitles *.mp4"},
                     {"Print words as they come from a pipe",
                      "ffmpeg -v error -re -i talk.mp3 -f wav - | quire transcribe --live"}}};
  }

  void declare(Options& options) override {
    tasks::TranscriptionOptions& transcription = options_.transcription;
    options.arguments("FILE",
                      "Audio or video files, each of up to 24 hours. With none, or for -, standard input is read.",
                      append_to(names_));
    add_model_option(options, service_options_.models,
                     fmt::format("The speech model: a Whisper or a Parakeet. Default: {}.", kDefaultAsrModel));
    options.value("format", "FORMAT",
                  "What to write: text, srt or vtt subtitles, json, verbose_json with times, or diarized_json with "
                  "speakers told apart by their channels. Default: text.",
                  entry_into(options_.format, tasks::kTranscriptFormats));
    options.value("language", "LANGUAGE",
                  "The language that is spoken, as a code or a name. Default: the model's, or else it is detected as "
                  "the recording goes.",
                  text_into(transcription.language));
    options.value("output-dir", "FOLDER",
                  "Write a file for each input in this folder, so that a.wav gives a.txt. Default: standard output, in "
                  "the order of the inputs.",
                  text_into(output_dir_));
    options_.outputs.declare(options);
    options.flag("live",
                 "Print words as they are spoken, until the input ends or Ctrl-C is pressed. They come from the "
                 "microphone, or from a pipe or one FILE in a format that needs no seeking.",
                 live_);

    options.group("Recognition");
    options.flag("translate",
                 "Translate the speech into English. English-only Whispers, large-v3-turbo and Parakeet cannot.",
                 transcription.translate);
    options.value("prompt", "TEXT", "Names and spellings for Whisper to expect.", text_into(transcription.prompt));
    options.value(
        "audio-track", "N",
        "The audio track to transcribe, counted from 0. Default: the file's default track, or else its first.",
        integer_into(options_.audio_track, 0, audio::kLastTrack));
    options.value("beam-size", "N", "The number of readings that Whisper's search keeps. Default: 1, which is greedy.",
                  integer_into(transcription.beam_size, 1, tasks::kMaxBeamSize));
    options.flag("word-timestamps", "List each word with its times in verbose_json.", transcription.word_timestamps);
    options.flag("condition-on-previous-text",
                 "Show Whisper the text that came before each window. The windows then run one at a time.",
                 transcription.condition_on_previous_text);

    options.group("With --live");
    options.value("delay", "LEVEL",
                  "How long words wait before they are final: minimal, low, medium, high or xhigh. A longer wait gives "
                  "the model more to go by. Default: medium.",
                  entry_into(pace_, tasks::kLivePaces));
    options.value("capture-device", "NAME",
                  "ALSA's name for the microphone, such as plughw:1. Default: ALSA's default device.",
                  text_into(capture_device_));
    add_service_options(options, service_options_);
  }

  int run() override { return live_ ? run_live() : run_on_files(); }

 private:
  const runtime::AsrModel& load_model() {
    service_ = load_service(service_options_, {kDefaultAsrModel});
    const auto& model = service_->model<runtime::AsrModel>("");
    checked_as_option([&] { tasks::check_transcription(model, options_.transcription); });
    return model;
  }

  std::vector<FileJob> plan_jobs() {
    if (output_dir_) return jobs_into_folder(names_, *output_dir_, options_.format.extension, options_.outputs);
    std::vector<FileJob> jobs;
    jobs.reserve(names_.size());
    for (const std::string& name : names_) jobs.push_back({.input = name});
    return jobs;
  }

  int run_on_files() {
    if (names_.empty() && isatty(STDIN_FILENO) != 0) fail(Fault::usage, "name a file to transcribe, or pipe one in");
    if (names_.empty()) names_.emplace_back("-");
    if (std::ranges::count(names_, "-") > 1) fail(Fault::usage, "standard input can be read only once");
    const std::vector<FileJob> jobs = plan_jobs();
    if (jobs.empty()) return 1;
    const runtime::AsrModel& model = load_model();
    const bool succeeded = transcribe_files(*service_, model, jobs, options_);
    return succeeded && jobs.size() == names_.size() ? 0 : 1;
  }

  void check_live_options() const {
    const std::pair<const char*, bool> unsupported[] = {
        {"--format", options_.format.format != tasks::TranscriptFormat::text},
        {"--output-dir", output_dir_.has_value()},
        {"--translate", options_.transcription.translate},
        {"--beam-size", options_.transcription.beam_size > 1},
        {"--word-timestamps", options_.transcription.word_timestamps},
        {"--condition-on-previous-text", options_.transcription.condition_on_previous_text},
        {"a second FILE", names_.size() > 1}};
    for (const auto& [option, is_given] : unsupported) {
      if (is_given) fail(Fault::usage, "--live prints the plain words of one input, and cannot take {}", option);
    }
  }

  std::unique_ptr<LiveInput> open_live_input() const {
    if (!names_.empty()) return open_stream(names_.front(), options_.audio_track);
    // A terminal, or the /dev/null that a service has, brings no audio.
    std::error_code ignored;
    const bool is_piped = !std::filesystem::is_character_file("/dev/stdin", ignored);
    return is_piped && !capture_device_ ? open_stream("-", options_.audio_track)
                                        : open_microphone(capture_device_.value_or("default"));
  }

  int run_live() {
    check_live_options();
    const tasks::TranscriptionOptions& asked = options_.transcription;
    const std::unique_ptr<LiveInput> input = open_live_input();
    const runtime::AsrModel& model = load_model();
    if (!asked.prompt.empty() && !model.takes_prompt()) fail(Fault::usage, "{} takes no --prompt", model.name);
    print_live_text(*service_, *input,
                    {.hearing = {.language = asked.language, .prompt = asked.prompt}, .pace = pace_});
    const std::optional<std::string> damage = input->damage();
    if (damage) fmt::print(stderr, "quire: {}\n", *damage);
    return damage ? 1 : 0;
  }

  std::vector<std::string> names_;
  runtime::ServiceOptions service_options_;
  FileTranscriptionOptions options_;
  std::optional<std::filesystem::path> output_dir_;
  bool live_ = false;
  tasks::LivePace pace_ = tasks::kUsualPace;
  std::optional<std::string> capture_device_;
  std::unique_ptr<runtime::Service> service_;
};

}  // namespace

std::unique_ptr<Command> make_transcribe_command() { return std::make_unique<TranscribeCommand>(); }

}  // namespace quire::cli
