#pragma once

#include "runtime/whisper/whisper_model.h"
#include "tasks/asr/recogniser.h"

namespace quire::tasks {

void check_options(const runtime::WhisperModel& model, const TranscriptionOptions& options);
std::unique_ptr<Recogniser> recogniser_for(const runtime::WhisperModel& model, const TranscriptionOptions& options);
// The features and, with word times, the attention weights.
Bytes bytes_to_decode(const runtime::WhisperModel& model, const TranscriptionOptions& options, std::size_t samples);

}  // namespace quire::tasks
