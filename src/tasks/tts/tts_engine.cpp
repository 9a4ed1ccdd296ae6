#include "tasks/tts/tts_engine.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "base/ascii.h"
#include "runtime/asr/language_names.h"
#include "runtime/service.h"
#include "runtime/voice/piper_names.h"
#include "tasks/tts/speakable.h"
#include "tasks/tts/tts_queue.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 14> kStockVoices{{
    {"", ""},
    {"alloy", ""},
    {"ash", "m2"},
    {"ballad", "m4"},
    {"cedar", "m7"},
    {"coral", "f2"},
    {"echo", "m3"},
    {"fable", "m5"},
    {"marin", "f5"},
    {"nova", "f3"},
    {"onyx", "m1"},
    {"sage", "f1"},
    {"shimmer", "f4"},
    {"verse", "m6"},
}};

// For the end of a message.
std::string listing_of(const PiperVoices& voices) {
  std::string names;
  for (const runtime::ListedModelPtr& model : voices.all()) {
    names += names.empty() ? "; the voice models are: " : ", ";
    names += model->name();
  }
  return names;
}

std::string folded_voice_name(std::string_view name) {
  std::string code = lower_case(trim(name).substr(0, 64));
  std::ranges::replace(code, '_', '-');
  return code;
}

// "pt-br" for "pt_BR", and "de" for "German". Plain English is American, as the stock voices are.
std::string regional_language(std::string_view typed) {
  const std::string code = folded_voice_name(typed);
  const std::string base = runtime::normal_language(code);
  if (base == audio::kJapanese) return std::string(audio::kJapanese);
  const std::string regional = base + code.substr(std::min(code.find('-'), code.size()));
  return regional == "en" ? std::string(audio::kEnglish) : regional;
}

// Text in no known language is for the voice that was asked for, or else for the first one.
void assume_language(Voice& voice, const PiperVoices& voices) {
  const std::string usual = voice.model ? voice.model->needs.language : voices.usual_language();
  voice.likely_language = regional_language(voice.likely_language.empty() ? usual : voice.likely_language);
}

}  // namespace

TtsEngine::TtsEngine(const TtsOptions& options)
    : synthesiser_(options.synthesiser), queue_(std::make_shared<TtsQueue>(options, synthesiser_)) {}

void TtsEngine::use_voices_of(runtime::Service& service) { queue_->service = &service; }

void TtsEngine::stop() { queue_->stop(); }

std::optional<std::string> TtsEngine::spoken_language(const std::string& code) const {
  if (runtime::normal_language(code) != audio::kJapanese) {
    if (std::optional<std::string> language = espeak_language(synthesiser_, code)) return language;
    return PiperVoices(queue_->service).speaking(code) ? std::optional(code) : std::nullopt;
  }
  synthesiser_.require_japanese_voice();
  return std::string(audio::kJapanese);
}

std::vector<OfferedVoice> TtsEngine::voices() const {
  using enum OfferedVoice::Maker;
  const std::string japanese(audio::kJapanese);
  std::vector<OfferedVoice> voices;
  const PiperVoices piper_voices(queue_->service);
  for (const auto& model : piper_voices.all()) voices.push_back({model->name(), model->needs.language, piper});
  if (synthesiser_.has_japanese_voice()) voices.push_back({japanese, japanese, open_jtalk});
  for (const std::string& language : synthesiser_.espeak_languages()) {
    if (language != japanese && !piper_voices.speaking(language)) voices.push_back({language, language, espeak});
  }
  return voices;
}

Voice TtsEngine::voice_named(std::string_view name) const {
  const PiperVoices piper_voices(queue_->service);
  if (const runtime::ListedModelPtr model = piper_voices.called(name))
    return {.language = model->needs.language, .model = model};
  const std::string code = folded_voice_name(name);
  for (const auto& [stock, variant] : kStockVoices) {
    if (code == stock) return {.variant = std::string(variant)};
  }
  // As in de-AT and zh-Hans, but not my-voice.
  const bool regional = code.rfind('-') + 3 == code.size() || code.starts_with("zh-han");
  if (regional || code.find('-') == std::string::npos || synthesiser_.espeak_speaks(code)) {
    if (std::optional<std::string> language = spoken_language(code)) return {.language = std::move(language)};
  }
  throw Error(Fault::invalid,
              "unknown voice: use one of OpenAI's names, such as alloy, or a language code, such as ja, fr or en-gb" +
                  listing_of(piper_voices),
              "voice");
}

void TtsEngine::prefer_model(Voice& voice, const std::string& name) const {
  const PiperVoices piper_voices(queue_->service);
  const runtime::ListedModelPtr model = piper_voices.called(name);
  if (!model && runtime::is_spelled_as_piper_voice(name)) {
    throw Error(Fault::not_found, fmt::format("the server has no voice \"{:.200}\"{}", name, listing_of(piper_voices)),
                "model", "model_not_found");
  }
  if (!voice.model) voice.model = model;
}

void TtsEngine::set_language(Voice& voice, std::string_view typed) const {
  const std::string code = folded_voice_name(typed);
  if (code.empty() || code == "auto") return;
  const std::optional<std::string> language = spoken_language(code);
  if (!language) {
    throw Error(Fault::invalid,
                fmt::format("'language' is '{}', which no voice speaks: give a code such as de or pt-BR, or a name",
                            text::valid_utf8(code)),
                "language");
  }
  if (voice.language && !is_same_language(*voice.language, *language)) {
    throw Error(Fault::invalid,
                fmt::format("'language' is '{}', but the voice is '{}': give one of OpenAI's voices, such as alloy",
                            *language, *voice.language),
                "language");
  }
  // espeak-ng's own "en" is British.
  if (!voice.language) voice.language = language == "en" ? std::string(audio::kEnglish) : *language;
}

Rehearsal TtsEngine::rehearse(Voice& voice, std::string_view text) const {
  const PiperVoices piper_voices(queue_->service);
  assume_language(voice, piper_voices);
  voice.han_language = evident_han_language(text).value_or("");
  SpeakingPlan plan(voice, piper_voices, synthesiser_);
  std::vector<std::string> sentences = plan.sentences.add(text);
  std::ranges::move(plan.sentences.finish(), std::back_inserter(sentences));
  Rehearsal needs;
  for (const std::string& sentence : sentences) {
    for (const auto& [run, model] : plan.runs_of(speakable(sentence))) {
      if (model) {
        if (std::ranges::count(needs.models, model) == 0) needs.models.push_back(model);
      } else if (run.language == audio::kJapanese) {
        needs.has_japanese = true;
      } else if (!synthesiser_.espeak_speaks(run.language)) {
        throw Error(Fault::invalid, fmt::format("espeak-ng has no voice for the language {}", run.language), "input");
      }
    }
  }
  if (needs.has_japanese) synthesiser_.require_japanese_voice();
  return needs;
}

std::shared_ptr<TtsStream> TtsEngine::open(Voice voice, TtsSink sink, std::shared_ptr<runtime::ModelUse> use) {
  VoiceUses uses;
  if (use) {
    uses.push_back(std::move(use));
  } else if (queue_->service != nullptr) {
    // Before the voices are listed, so that none in the list can be gone when its sentence comes.
    uses = queue_->service->keep_loaded(runtime::ModelKind::voice);
  }
  PiperVoices piper_voices(queue_->service);
  assume_language(voice, piper_voices);
  SpeakingPlan plan(std::move(voice), std::move(piper_voices), synthesiser_);
  return queue_->open(std::move(plan), std::move(sink), std::move(uses));
}

}  // namespace quire::tasks
