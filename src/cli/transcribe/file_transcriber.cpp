#include "cli/transcribe/file_transcriber.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>

#include "audio/codec/header_memory.h"
#include "base/log.h"
#include "cli/io/files.h"
#include "cli/io/mailbox.h"
#include "cli/io/terminal.h"
#include "tasks/asr/recording_memory.h"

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

class FileTranscriber {
 public:
  FileTranscriber(runtime::Service& service, const runtime::AsrModel& model, const std::vector<FileJob>& jobs,
                  const FileTranscriptionOptions& options)
      : service_(service), model_(model), jobs_(jobs), options_(options), texts_(jobs.size()) {}

  bool run() {
    const Bytes allowance = service_.request_allowance();
    const auto at_once = std::clamp<std::size_t>(allowance / tasks::transcription_bytes(model_, options_.transcription),
                                                 1, kMostFilesAtOnce);
    for (std::size_t started = 0; ended_ < jobs_.size();) {
      while (started < jobs_.size() && started - ended_ < at_once && held_by_headers() <= allowance / 4) {
        start(started);
        ++started;
      }
      const auto [file, event] = events_->take();
      if (event.ending) {
        conclude(file, event);
        print_in_order();
      } else {
        show_progress(file, event);
      }
    }
    return !failed_;
  }

 private:
  using Events = Mailbox<std::pair<std::size_t, tasks::TranscriptionEvent>>;

  Bytes held_by_headers() const {
    Bytes held = 0;
    for (const auto& [file, bytes] : header_bytes_) held += bytes;
    return held;
  }

  void start(std::size_t file) {
    try {
      const audio::Recording recording = open_recording(jobs_[file].input);
      header_bytes_[file] = audio::header_memory(recording, service_.request_allowance());
      tasks::transcribe(service_, model_, service_.engine().open_request(),
                        tasks::tracks_of(service_, {recording, options_.audio_track}, options_.transcription),
                        options_.transcription, [events = events_, file](tasks::TranscriptionEvent event) {
                          events->push({file, std::move(event)});
                        });
    } catch (const Error& error) {
      events_->push({file, {.ending = batch::Ending{batch::Ending::Cause::failed, error}}});
    }
  }

  void show_progress(std::size_t file, const tasks::TranscriptionEvent& event) const {
    if (!has_status_line()) return;
    const bool plausible = event.claimed_seconds && *event.claimed_seconds >= event.seconds_done;
    show_status(fmt::format("file {} of {}: {:.0f}{} s", file + 1, jobs_.size(), event.seconds_done,
                            plausible ? fmt::format(" of {:.0f}", *event.claimed_seconds) : ""));
  }

  void conclude(std::size_t file, const tasks::TranscriptionEvent& event) {
    show_status({});
    ++ended_;
    header_bytes_.erase(file);
    const FileJob& job = jobs_[file];
    std::string& text = texts_[file].emplace();
    try {
      if (event.ending->cause != batch::Ending::Cause::done)
        throw event.ending->error.value_or(Error(Fault::internal, "cancelled"));
      text = tasks::format_transcript(event.transcript, {options_.format.format, options_.transcription.translate,
                                                         options_.transcription.word_timestamps});
      if (!job.output.empty()) options_.outputs.write(job.output, std::exchange(text, {}));
      fmt::print(stderr, "[{}/{}] {}: {:.1f} s\n", ended_, jobs_.size(), printable(job.input),
                 event.transcript.duration);
      for (const std::string& warning : event.transcript.warnings.texts()) report_on_file(job.input, warning);
      failed_ = failed_ || event.transcript.warnings.has_damage();
    } catch (const Error& error) {
      failed_ = true;
      report_on_file(job.input, error.what());
    }
  }

  // Standard output keeps the order of the command line.
  void print_in_order() {
    for (; printed_ < texts_.size() && texts_[printed_]; ++printed_) {
      print_as_text(std::exchange(texts_[printed_], "").value_or(""));
      if (std::ferror(stdout) != 0)
        fail(Fault::internal, "cannot write to standard output: {}", std::generic_category().message(errno));
    }
  }

  runtime::Service& service_;
  const runtime::AsrModel& model_;
  const std::vector<FileJob>& jobs_;
  const FileTranscriptionOptions& options_;

  const std::shared_ptr<Events> events_ = std::make_shared<Events>();
  std::vector<std::optional<std::string>> texts_;  // [file], once it has ended: what is still to be printed
  std::map<std::size_t, Bytes> header_bytes_;      // of the files in progress
  std::size_t printed_ = 0;
  std::size_t ended_ = 0;
  bool failed_ = false;
};

}  // namespace

bool transcribe_files(runtime::Service& service, const runtime::AsrModel& model, const std::vector<FileJob>& jobs,
                      FileTranscriptionOptions options) {
  tasks::prepare_for_format(options.format.format, model, options.transcription);
  tasks::fit_to_allowance(model, options.transcription, service.request_allowance());
  return FileTranscriber(service, model, jobs, options).run();
}

}  // namespace quire::cli
