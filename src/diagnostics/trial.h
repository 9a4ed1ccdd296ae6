#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audio/samples.h"
#include "runtime/loader.h"
#include "runtime/whisper/whisper_model.h"

namespace quire::diagnostics {

struct StageCost {
  std::string name;
  double seconds = 0;
  accel::DeviceTraffic traffic;
};

struct TrialDecode {
  std::string language;
  Tokens tokens;               // with the end token, if it came
  std::vector<float> margins;  // between the two best scores, at each token
  std::string text;
  std::vector<StageCost> stages;
};

struct TrialRequest {
  std::optional<std::string> language;  // empty: detect it
  std::optional<int> most_tokens;       // empty: until the context is full
  int decodes = 1;                      // over the one encoding
};

struct TrialResult {
  std::vector<StageCost> encoding;
  std::vector<float> encoder_output;  // [1500][width]
  std::vector<TrialDecode> decodes;
};

// Whisper on one window, greedy and without timestamps, with each stage timed. The loader, the engine, the runner and
// the search are those that serve requests.
class Trial {
 public:
  // Loads every model, as a server would, and runs the first that is for recognition.
  explicit Trial(const runtime::ServiceOptions& options);

  static runtime::ModelChoice first_whisper_model(const runtime::ServiceOptions& options);

  const std::vector<runtime::LoadedModel>& loaded() const { return loaded_; }
  const runtime::WhisperModel& model() const { return model_; }
  // The one that holds that model.
  accel::Backend& backend() const { return *loaded_[model_.index].backend; }

  // At most 30 s.
  TrialResult run(const audio::Samples& samples, const TrialRequest& request) const;

 private:
  const std::vector<runtime::LoadedModel> loaded_;
  const runtime::WhisperModel& model_;
};

}  // namespace quire::diagnostics
