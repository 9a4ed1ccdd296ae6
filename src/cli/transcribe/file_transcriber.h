#pragma once

#include <optional>
#include <vector>

#include "cli/transcribe/file_jobs.h"
#include "runtime/service.h"
#include "tasks/asr/formats/transcript_formats.h"
#include "tasks/asr/transcription.h"

namespace quire::cli {

struct FileTranscriptionOptions {
  tasks::TranscriptionOptions transcription;
  tasks::TranscriptFormatName format = tasks::transcript_format("text");
  std::optional<int> audio_track;
  Outputs outputs;
};

// Works on several files at once. A bad or damaged one is reported, the others go on, and the result is false.
bool transcribe_files(runtime::Service& service, const runtime::AsrModel& model, const std::vector<FileJob>& jobs,
                      FileTranscriptionOptions options);

}  // namespace quire::cli
