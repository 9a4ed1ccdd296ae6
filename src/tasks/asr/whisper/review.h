#pragma once

#include "tasks/asr/whisper/window_decoder.h"

namespace quire::tasks {

WindowReview review_window(const runtime::WhisperModel& model, const TranscriptionOptions& options,
                           const WindowTask& task, WindowResult result);

}  // namespace quire::tasks
