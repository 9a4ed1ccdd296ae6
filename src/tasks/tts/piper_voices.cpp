#include "tasks/tts/piper_voices.h"

#include <algorithm>

#include "base/ascii.h"
#include "runtime/asr/language_names.h"
#include "runtime/registry/model_names.h"
#include "runtime/service.h"
#include "runtime/voice/piper_names.h"
#include "runtime/voice/saying.h"
#include "tasks/tts/clauses.h"

namespace quire::tasks {

PiperVoices::PiperVoices(const runtime::Service* service) {
  if (service != nullptr) voices_ = service->offered();
  std::erase_if(voices_, [](const auto& model) { return model->needs.kind != runtime::ModelKind::voice; });
}

runtime::ListedModelPtr PiperVoices::called(std::string_view name) const {
  if (runtime::ListedModelPtr model = runtime::model_called(voices_, name)) return model;
  const auto has_own_name = [wanted = lower_case(name)](const runtime::ListedModelPtr& model) {
    return !wanted.empty() && lower_case(runtime::piper_name_in(model->choice.source)) == wanted;
  };
  const auto found = std::ranges::find_if(voices_, has_own_name);
  return found == voices_.end() ? nullptr : *found;
}

runtime::ListedModelPtr PiperVoices::speaking(std::string_view language) const {
  runtime::ListedModelPtr best;
  for (const runtime::ListedModelPtr& model : voices_) {
    if (model->needs.language == language) return model;
    if (!best && is_same_language(model->needs.language, language)) best = model;
  }
  return best;
}

std::string PiperVoices::usual_language() const {
  return !voices_.empty() && voices_.front()->was_named ? voices_.front()->needs.language : "";
}

bool is_same_language(std::string_view one, std::string_view other) {
  // espeak-ng has its own codes for Mandarin and for the two written forms of Norwegian.
  const auto base_of = [](std::string_view code) {
    const std::string base = runtime::normal_language(code);
    return base == "cmn" ? "zh" : base == "nb" || base == "nn" ? "no" : base;
  };
  return base_of(one) == base_of(other);
}

audio::Clip speak_with_piper(const runtime::ServedModel& voice, batch::Engine& engine,
                             const audio::Synthesiser& synthesiser, std::string_view text, int most_seconds,
                             const std::stop_token& stop, const runtime::PassageSink& listener) {
  const auto& model = static_cast<const runtime::VoiceModel&>(voice);
  const std::vector<Clause> clauses = clauses_of(text);
  std::vector<std::string> texts(clauses.size());
  std::ranges::transform(clauses, texts.begin(), &Clause::text);
  const std::vector<std::string> read = synthesiser.phonemes(texts, model.settings.espeak_voice, stop);

  std::string phonemes;
  for (std::size_t index = 0; index < clauses.size(); ++index) {
    if (!phonemes.empty()) phonemes += ' ';
    phonemes += read[index];
    phonemes += clauses[index].mark;
  }
  audio::Clip clip = runtime::say_phonemes(model, engine, phonemes, most_seconds, stop, listener);
  if (clip.samples.empty())
    throw Error(Fault::invalid, fmt::format("the voice {} cannot read \"{}\"", voice.name, text), "input");
  return clip;
}

}  // namespace quire::tasks
