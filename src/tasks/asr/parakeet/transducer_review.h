#pragma once

#include "runtime/parakeet/parakeet_model.h"
#include "runtime/parakeet/transducer_policy.h"
#include "tasks/asr/recogniser.h"

namespace quire::tasks {

struct TransducerReview {
  WindowReview review;                      // whose segments have no language yet
  std::vector<audio::FrameRange> doubtful;  // speech whose words are guesses, or that will never have any
};

TransducerReview review_emissions(const runtime::ParakeetModel& model, const TranscriptionOptions& options,
                                  const WindowTask& task, std::vector<runtime::Emission> emissions);

}  // namespace quire::tasks
