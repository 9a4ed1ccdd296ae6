#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audio/clip.h"
#include "runtime/asr/asr_model.h"
#include "runtime/service.h"
#include "tasks/asr/transcript.h"

// Transcribing a clip that is in memory, such as a spoken question.
namespace quire::tasks {

struct HearingOptions {
  // As in TranscriptionOptions.
  std::string language;
  std::vector<std::string> languages;
  std::string prompt;
  std::vector<std::string> keywords;
  bool word_timestamps = false;
  float noise_reduction_decibels = 0;
};

struct Heard {
  Transcript transcript;
  std::optional<Error> error;
  double seconds = 0;  // that recognition took
};

// Transcribes greedily. `done` is called once, on a worker thread, unless this throws. Cancel it through the result,
// which is `request`, or else a new one.
std::shared_ptr<batch::Request> hear(runtime::Service& service, const runtime::AsrModel& model,
                                     const audio::Clip& question, const HearingOptions& options,
                                     std::function<void(Heard)> done, std::shared_ptr<batch::Request> request = {});

}  // namespace quire::tasks
