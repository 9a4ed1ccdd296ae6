#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "audio/tts/synthesiser.h"
#include "runtime/registry/listed_model.h"

namespace quire::batch {
class Engine;
}

namespace quire::runtime {
class Service;
struct ServedModel;
}  // namespace quire::runtime

namespace quire::tasks {

// The models of the kind `voice` that a request may use, at one moment.
class PiperVoices {
 public:
  // With no service there are none.
  explicit PiperVoices(const runtime::Service* service);

  // Those that the options name come first.
  const runtime::ListedModels& all() const { return voices_; }
  // By a model's name or alias, or by Piper's own name for it, such as en_US-john-medium. Null if there is none.
  runtime::ListedModelPtr called(std::string_view name) const;
  // The first that speaks the language in that region, or else the first that speaks it. Null if there is none.
  runtime::ListedModelPtr speaking(std::string_view language) const;
  // That of the first one that the options name. Else empty.
  std::string usual_language() const;

 private:
  runtime::ListedModels voices_;
};

// Whether two codes are of one language, in any region.
bool is_same_language(std::string_view one, std::string_view other);

// As Synthesiser::speak(), with a loaded voice. `listener` is as in say_phonemes().
audio::Clip speak_with_piper(const runtime::ServedModel& voice, batch::Engine& engine,
                             const audio::Synthesiser& synthesiser, std::string_view text, int most_seconds,
                             const std::stop_token& stop, const std::function<void(const audio::Clip&)>& listener);

}  // namespace quire::tasks
