#pragma once

#include "runtime/parakeet/parakeet_model.h"
#include "tasks/asr/recogniser.h"

namespace quire::tasks {

void check_options(const runtime::ParakeetModel& model, const TranscriptionOptions& options);
std::unique_ptr<Recogniser> recogniser_for(const runtime::ParakeetModel& model, const TranscriptionOptions& options);
// The features.
Bytes bytes_to_decode(const runtime::ParakeetModel& model, const TranscriptionOptions& options, std::size_t samples);

}  // namespace quire::tasks
