#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

#include "audio/codec/header_memory.h"
#include "cli/command.h"
#include "cli/io/files.h"
#include "cli/io/output_file.h"
#include "cli/live/live_printer.h"
#include "cli/options/service_options.h"
#include "runtime/service.h"
#include "tasks/asr/formats/transcript_formats.h"
#include "tasks/asr/recording_memory.h"
#include "tasks/asr/transcription.h"

namespace quire::cli {
namespace {

constexpr std::size_t kMostFilesAtOnce = 8;

// A pipe is copied to disk first, because containers such as MP4 need seeking.
audio::Recording open_recording(const std::string& name) {
  File input = open_input(name);
  if (name != "-" && std::filesystem::is_regular_file(name)) return audio::Recording::in_file(std::move(input));
  File copy = File::temporary();
  std::array<char, 64 * kKiB> chunk;
  while (const ssize_t got = TEMP_FAILURE_RETRY(read(input.descriptor(), chunk.data(), chunk.size()))) {
    if (got < 0) reject("cannot read {}: {}", input.name(), std::generic_category().message(errno));
    copy.append({chunk.data(), static_cast<std::size_t>(got)});
  }
  return audio::Recording::in_file(std::move(copy));
}

// The events of all files, handed from the workers to the main thread.
struct FileEvents {
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<std::pair<std::size_t, tasks::TranscriptionEvent>> queue;

  void push(std::size_t file, tasks::TranscriptionEvent event) {
    const std::scoped_lock lock(mutex);
    queue.emplace_back(file, std::move(event));
    arrived.notify_one();
  }

  auto take() {
    std::unique_lock lock(mutex);
    arrived.wait(lock, [&] { return !queue.empty(); });
    return std::exchange(queue, {});
  }
};

class TranscribeCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.arguments("FILE", "Audio or video files. None, or -, is standard input", append_to(names_));
    add_service_options(options, service_options_);
    options.value("language", "LANGUAGE", "A code or a name (default: follow the speakers)",
                  text_into(options_.language));
    options.value("audio-track", "N", "Counted from 0 (default: the file's default track)",
                  integer_into(audio_track_, 0, audio::kLastTrack));
    options.value("format", "FORMAT", "text (default), json, verbose_json, diarized_json, srt or vtt",
                  [this](const std::string& name) {
                    if (std::ranges::count(tasks::kTranscriptFormats, name, &tasks::TranscriptFormatName::name) == 0) {
                      reject_choice(name, {"text", "json", "verbose_json", "diarized_json", "srt", "vtt"});
                    }
                    format_ = tasks::transcript_format(name);
                  });
    options.value("output-dir", "FOLDER", "Write a file for each input here, and nothing to standard output",
                  text_into(output_dir_));
    outputs_.declare(options);
    options.flag("translate", "Translate into English", options_.translate);
    options.value("prompt", "TEXT", "Names and spellings to expect", text_into(options_.prompt));
    options.value("beam-size", "N", "Default 1, which is greedy",
                  integer_into(options_.beam_size, 1, tasks::kMaxBeamSize));
    options.flag("word-timestamps", "List each word with its time in verbose_json", options_.word_timestamps);
    options.flag("condition-on-previous-text", "Show each window the text before it, one window at a time",
                 options_.condition_on_previous_text);
    options.flag("live", "Print words as they are spoken: from the microphone, or from a pipe or FILE", live_);
    std::vector<std::pair<std::string_view, tasks::LivePace>> paces;
    paces.reserve(tasks::kLivePaces.size());
    for (const tasks::LivePace& pace : tasks::kLivePaces) paces.emplace_back(pace.name, pace);
    options.value("delay", "LEVEL", "With --live: minimal, low, medium (default), high or xhigh",
                  choice_into<tasks::LivePace>(pace_, paces));
    options.value("capture-device", "NAME", "With --live: ALSA's name for the microphone (default: default)",
                  text_into(capture_device_));
  }

  int run() override {
    if (live_) return run_live();
    if (names_.empty() && isatty(STDIN_FILENO) != 0) fail(Fault::usage, "name a file to transcribe, or pipe one in");
    if (names_.empty()) names_.emplace_back("-");
    if (std::ranges::count(names_, "-") > 1) fail(Fault::usage, "standard input can be read only once");
    if (output_dir_) {
      choose_output_paths(*output_dir_);
      drop_files_without_an_output();
      if (names_.empty()) return 1;
    }
    const auto service = load_service(service_options_, {kDefaultAsrModel});
    const runtime::AsrModel& model = service->model<runtime::AsrModel>("");
    checked_as_option([&] { tasks::check_transcription(model, options_); });
    tasks::prepare_for_format(format_.format, model, options_);

    const Bytes allowance = service->request_allowance();
    tasks::fit_to_allowance(model, options_, allowance);
    const auto at_once =
        std::clamp<std::size_t>(allowance / tasks::transcription_bytes(model, options_), 1, kMostFilesAtOnce);

    printable_.resize(names_.size());
    for (std::size_t started = 0; ended_ < names_.size();) {
      while (started < names_.size() && started - ended_ < at_once && held_by_headers() <= allowance / 4) {
        start(*service, model, started);
        ++started;
      }
      for (const auto& [file, event] : events_->take()) {
        if (on_terminal_) fmt::print(stderr, "\r\033[K");
        if (event.ending) {
          conclude(file, event);
        } else {
          show_progress(file, event);
        }
      }
    }
    return failed_ ? 1 : 0;
  }

 private:
  void check_live_options() const {
    const std::pair<const char*, bool> unsupported[] = {
        {"--format", format_.format != tasks::TranscriptFormat::text},
        {"--output-dir", output_dir_.has_value()},
        {"--translate", options_.translate},
        {"--beam-size", options_.beam_size > 1},
        {"--word-timestamps", options_.word_timestamps},
        {"--condition-on-previous-text", options_.condition_on_previous_text},
        {"a second FILE", names_.size() > 1}};
    for (const auto& [option, is_given] : unsupported) {
      if (is_given) fail(Fault::usage, "--live prints the plain words of one input, and cannot take {}", option);
    }
  }

  std::unique_ptr<LiveInput> open_live_input() const {
    if (!names_.empty()) return open_stream(names_.front(), audio_track_);
    // A terminal, or the /dev/null that a service has, brings no audio.
    std::error_code ignored;
    const bool is_piped = !std::filesystem::is_character_file("/dev/stdin", ignored);
    return is_piped && !capture_device_ ? open_stream("-", audio_track_)
                                        : open_microphone(capture_device_.value_or("default"));
  }

  int run_live() {
    check_live_options();
    const std::unique_ptr<LiveInput> input = open_live_input();
    const auto service = load_service(service_options_, {kDefaultAsrModel});
    const runtime::AsrModel& model = service->model<runtime::AsrModel>("");
    checked_as_option([&] { tasks::check_transcription(model, options_); });
    if (!options_.prompt.empty() && !model.takes_prompt()) fail(Fault::usage, "{} takes no --prompt", model.name);
    print_live_text(*service, *input,
                    {.hearing = {.language = options_.language, .prompt = options_.prompt}, .pace = pace_});
    const std::optional<std::string> damage = input->damage();
    if (damage) fmt::print(stderr, "quire: {}\n", *damage);
    return damage ? 1 : 0;
  }

  // a.wav gives a.txt. Beside another a, it gives a.wav.txt, and then a.wav-2.txt.
  void choose_output_paths(const std::filesystem::path& folder) {
    make_folder(folder);
    std::multiset<std::filesystem::path> stems;
    for (const std::filesystem::path input : names_) stems.insert(input.stem());
    std::set<std::string> taken;
    for (const std::filesystem::path input : names_) {
      const std::string base = input == "-" ? "stdin" : stems.count(input.stem()) > 1 ? input.filename() : input.stem();
      std::string name = base;
      for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}-{}", base, copy);
      output_paths_.push_back(folder / name.append(format_.extension));
    }
  }

  void drop_files_without_an_output() {
    outputs_.protect_inputs(names_);
    const std::vector<std::string> names = std::exchange(names_, {});
    const std::vector<std::filesystem::path> paths = std::exchange(output_paths_, {});
    for (std::size_t file = 0; file < names.size(); ++file) {
      try {
        outputs_.check(paths[file]);
        names_.push_back(names[file]);
        output_paths_.push_back(paths[file]);
      } catch (const Error& error) {
        report_failure(names[file], error);
      }
    }
  }

  void report_failure(const std::string& name, const Error& error) {
    failed_ = true;
    fmt::print(stderr, "quire: {}: {}\n", name, error.what());
  }

  Bytes held_by_headers() const {
    Bytes held = 0;
    for (const auto& [file, bytes] : header_bytes_) held += bytes;
    return held;
  }

  void start(runtime::Service& service, const runtime::AsrModel& model, std::size_t file) {
    try {
      const audio::Recording recording = open_recording(names_[file]);
      header_bytes_[file] = audio::header_memory(recording, service.request_allowance());
      tasks::transcribe(
          service, model, service.engine().open_request(),
          tasks::tracks_of(service, {recording, audio_track_}, options_), options_,
          [events = events_, file](tasks::TranscriptionEvent event) { events->push(file, std::move(event)); });
    } catch (const Error& error) {
      events_->push(file, {.ending = batch::Ending{batch::Ending::Cause::failed, error}});
    }
  }

  void show_progress(std::size_t file, const tasks::TranscriptionEvent& event) const {
    if (!on_terminal_) return;
    const bool plausible = event.claimed_seconds && *event.claimed_seconds >= event.seconds_done;
    fmt::print(stderr, "file {} of {}: {:.0f}{} s", file + 1, names_.size(), event.seconds_done,
               plausible ? fmt::format(" of {:.0f}", *event.claimed_seconds) : "");
  }

  void conclude(std::size_t file, const tasks::TranscriptionEvent& event) {
    ++ended_;
    header_bytes_.erase(file);
    std::string& printable = printable_[file].emplace();
    try {
      if (event.ending->cause != batch::Ending::Cause::done)
        throw event.ending->error.value_or(Error(Fault::internal, "cancelled"));
      printable =
          tasks::format_transcript(event.transcript, {format_.format, options_.translate, options_.word_timestamps});
      if (output_dir_) outputs_.write(output_paths_[file], std::exchange(printable, {}));
      fmt::print(stderr, "[{}/{}] {}: {:.1f} s\n", ended_, names_.size(), names_[file], event.transcript.duration);
      for (const std::string& warning : event.transcript.warnings.texts()) {
        fmt::print(stderr, "quire: {}: {}\n", names_[file], warning);
      }
      failed_ = failed_ || event.transcript.warnings.has_damage();
    } catch (const Error& error) {
      report_failure(names_[file], error);
    }
    // Standard output keeps the order of the command line.
    for (; printed_ < printable_.size() && printable_[printed_]; ++printed_) {
      fmt::print("{}", std::exchange(printable_[printed_], "").value_or(""));
    }
    if (std::fflush(stdout) != 0)
      fail(Fault::internal, "cannot write to standard output: {}", std::generic_category().message(errno));
  }

  std::vector<std::string> names_;
  runtime::ServiceOptions service_options_;
  tasks::TranscriptionOptions options_;
  tasks::TranscriptFormatName format_ = tasks::transcript_format("text");
  std::optional<int> audio_track_;
  std::optional<std::filesystem::path> output_dir_;
  Outputs outputs_;
  bool live_ = false;
  tasks::LivePace pace_ = tasks::kUsualPace;
  std::optional<std::string> capture_device_;

  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::shared_ptr<FileEvents> events_ = std::make_shared<FileEvents>();
  std::vector<std::filesystem::path> output_paths_;
  std::vector<std::optional<std::string>> printable_;  // [file], once it has ended
  std::map<std::size_t, Bytes> header_bytes_;          // of the files in progress
  std::size_t printed_ = 0;
  std::size_t ended_ = 0;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<Command> make_transcribe_command() { return std::make_unique<TranscribeCommand>(); }

}  // namespace quire::cli
