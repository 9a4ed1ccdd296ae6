#include "server/wyoming/info.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>

#include "runtime/asr/language_names.h"
#include "runtime/asr/listed_languages.h"
#include "runtime/service.h"
#include "tasks/tts/tts_engine.h"

namespace quire::server::wyoming {
namespace {

// The fields that programs, models and voices share. Clients require an attribution, though none uses its address.
Json artifact(std::string_view name, std::string_view description, std::string_view maker) {
  return {{"name", name},
          {"description", description},
          {"attribution", {{"name", maker}, {"url", ""}}},
          {"installed", true}};
}

// None for a model of another kind, or for one whose files are damaged, which must not hide the others.
std::set<std::string> heard_languages(const runtime::Service& service, const runtime::ListedModel& model) try {
  if (model.needs.kind != runtime::ModelKind::asr) return {};
  return runtime::languages_of(service, model).codes();
} catch (const Error& error) {
  spdlog::warn("Wyoming clients are not offered a model: {}", error.what());
  return {};
}

Json asr_programs(const runtime::Service& service) {
  Json models = Json::array();
  for (const runtime::ListedModelPtr& listed : service.offered()) {
    const std::set<std::string> languages = heard_languages(service, *listed);
    if (languages.empty()) continue;
    Json model = artifact(listed->name(), listed->name(), listed->name());
    model["languages"] = languages;
    models.push_back(std::move(model));
  }
  if (models.empty()) return Json::array();
  Json program = artifact("quire", "Speech recognition", "quire");
  program["models"] = std::move(models);
  program["supports_transcript_streaming"] = true;
  return Json::array({std::move(program)});
}

std::string_view name_of_maker(tasks::OfferedVoice::Maker maker) {
  switch (maker) {
    case tasks::OfferedVoice::Maker::piper:
      return "Piper";
    case tasks::OfferedVoice::Maker::open_jtalk:
      return "Open JTalk";
    case tasks::OfferedVoice::Maker::espeak:
      break;
  }
  return "espeak-ng";
}

// Home Assistant offers the voices of the one code that matches its language best. So "en-gb" is listed under "en",
// with every English voice, and under "en-GB".
Json languages_of_voice(const std::string& code) {
  const std::string base = runtime::normal_language(code);
  Json languages = Json::array({base});
  const std::size_t hyphen = code.find('-');
  if (hyphen == std::string::npos || hyphen + 3 != code.size()) return languages;
  std::string region = code.substr(hyphen);
  std::ranges::transform(region, region.begin(), [](unsigned char letter) { return std::toupper(letter); });
  languages.push_back(base + region);
  return languages;
}

Json tts_programs(const tasks::TtsEngine& tts) try {
  Json voices = Json::array();
  for (const tasks::OfferedVoice& offered : tts.voices()) {
    const std::string_view maker = name_of_maker(offered.maker);
    Json voice = artifact(offered.name, fmt::format("{}: {}", maker, offered.name), maker);
    voice["languages"] = languages_of_voice(offered.language);
    voices.push_back(std::move(voice));
  }
  Json program = artifact("quire", "Speech synthesis", "quire");
  program["voices"] = std::move(voices);
  program["supports_synthesize_streaming"] = true;
  return Json::array({std::move(program)});
} catch (const Error& error) {
  // Recognition is of use without it.
  spdlog::warn("Wyoming clients are offered no voices: {}", error.what());
  return Json::array();
}

}  // namespace

WyomingEvent info_event(const App& app) {
  WyomingEvent info{"info"};
  info.data["asr"] = asr_programs(*app.service);
  info.data["tts"] = tts_programs(*app.tts);
  return info;
}

runtime::ListedModelPtr model_that_knows(const runtime::Service& service, const std::string& language) {
  for (const runtime::ListedModelPtr& model : service.offered()) {
    if (heard_languages(service, *model).contains(language)) return model;
  }
  return nullptr;
}

}  // namespace quire::server::wyoming
