#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "accel/backend.h"
#include "audio/samples.h"
#include "base/pages.h"
#include "runtime/service_options.h"
#include "runtime/whisper/whisper_format.h"

namespace quire::models {
struct Model;
}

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

// Whisper on one window, greedy and without timestamps. There is no engine, so each stage can be seen and timed alone.
class Trial {
 public:
  struct Loaded {
    std::string name;
    std::filesystem::path folder;
    Bytes device_bytes;
    std::unique_ptr<models::Model> model;
  };

  // Loads every model, as a server would, and runs the first that hears.
  explicit Trial(const runtime::ServiceOptions& options);
  ~Trial();

  static runtime::ModelChoice first_asr_model(const runtime::ServiceOptions& options);

  // At the speech model's precision.
  accel::Backend& backend();
  const std::vector<Loaded>& models() const { return models_; }
  const Loaded& asr_model() const { return models_[speech_]; }
  const runtime::WhisperFormat& format() const { return *format_; }

  // At most 30 s.
  std::vector<StageCost> encode(const audio::Samples& samples);
  // These need an encode() before them. The features are [1500][width].
  std::vector<float> features();
  // No language: detect it. No limit: until the context is full.
  TrialDecode decode(const std::optional<std::string>& language, std::optional<int> most_tokens);

 private:
  // Feeds the tokens from `position` and returns what `choose` makes of the scores after the last.
  template <typename Choose>
  auto step(const Tokens& tokens, int position, StageCost& layers, StageCost& scan, const Choose& choose);

  std::unique_ptr<accel::Backend> backend_;
  std::vector<Loaded> models_;
  std::size_t speech_ = 0;
  std::optional<text::Tokenizer> tokenizer_;
  std::optional<runtime::WhisperFormat> format_;
  Pages kv_;
  std::vector<std::byte*> blocks_;
  std::vector<std::byte*> cross_blocks_;
};

}  // namespace quire::diagnostics
