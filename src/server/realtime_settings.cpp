#include "server/realtime_settings.h"

#include <algorithm>
#include <limits>

#include "tasks/speech_format.h"

namespace quire::server::realtime {
namespace {

const tasks::ServedModel* first_model(const tasks::Service& service, tasks::ModelKind kind) {
  const auto models = service.models();
  const auto found = std::ranges::find(models, kind, &tasks::ServedModel::kind);
  return found == models.end() ? nullptr : &*found;
}

const tasks::ServedModel* served_as(const tasks::Service& service, const std::string& name) {
  for (const tasks::ServedModel& model : service.models()) {
    if (model.answers_to(name)) return &model;
  }
  return nullptr;
}

// Realtime clients come with names such as gpt-realtime and gpt-4o-transcribe built in. They mean the first model.
const tasks::ServedModel* named_model(const tasks::Service& service, const std::string& name, tasks::ModelKind kind) {
  const bool is_openais =
      name.starts_with("gpt-") && (name.find("realtime") != name.npos || name.find("transcribe") != name.npos);
  const bool any = name.empty() || (is_openais && served_as(service, name) == nullptr);
  return any ? first_model(service, kind) : &service.model(name, kind);
}

void update_text(const Fields& fields, std::string_view name, std::string& text) {
  text = fields.text(name).value_or(text);
  if (text.size() > kMaxTextBytes) fields.refuse(name, "is longer than " + format_bytes(kMaxTextBytes));
}

void update_format(const Fields& parent, AudioFormat& format) {
  const auto fields = parent.object("format");
  if (!fields) return;
  const std::string type = fields->text("type").value_or("audio/pcm");
  using enum audio::Encoding;
  for (const audio::Encoding encoding : {pcm, mulaw, alaw}) {
    if (type != media_type(encoding)) continue;
    format.encoding = encoding;
    if (fields->integer("rate", 0, std::numeric_limits<int>::max()).value_or(format.rate()) != format.rate()) {
      fields->refuse("rate", fmt::format("must be {}", format.rate()));
    }
    return;
  }
  fields->refuse("type", "must be audio/pcm, audio/pcmu or audio/pcma");
}

// Here null differs from absent: it turns detection off.
void update_turn_detection(const Fields& input, std::optional<TurnDetection>& detection) {
  if (!input.json().contains("turn_detection")) return;
  detection.reset();
  const auto fields = input.object("turn_detection");
  if (!fields) return;
  const std::string type = fields->text("type").value_or("server_vad");
  if (type != "server_vad" && type != "semantic_vad") fields->refuse("type", "must be server_vad or semantic_vad");
  TurnDetection& wanted = detection.emplace();
  wanted.threshold = fields->number("threshold", 0, 1).value_or(wanted.threshold);
  wanted.prefix_padding_ms = fields->integer("prefix_padding_ms", 0, 10'000).value_or(wanted.prefix_padding_ms);
  wanted.silence_duration_ms = fields->integer("silence_duration_ms", 0, 10'000).value_or(wanted.silence_duration_ms);
  wanted.create_response = fields->boolean("create_response").value_or(true);
  wanted.interrupt_response = fields->boolean("interrupt_response").value_or(true);
}

// Ignoring one of these would have audio read in the wrong format, or a turn committed unasked.
void refuse_beta_fields(const Fields& fields) {
  for (const char* name :
       {"modalities", "input_audio_format", "output_audio_format", "input_audio_transcription", "turn_detection"}) {
    if (fields.json().contains(name))
      fields.refuse(name, "belongs to the beta API: use `output_modalities` and `audio`");
  }
}

std::optional<Fields> audio_side(const Fields& fields, std::string_view side) {
  const auto audio = fields.object("audio");
  return audio ? audio->object(side) : std::nullopt;
}

}  // namespace

Json AudioFormat::describe() const {
  Json format{{"type", media_type(encoding)}};
  if (encoding == audio::Encoding::pcm) format["rate"] = rate();
  return format;
}

void ResponseSettings::update(const Fields& fields, const tasks::Speaker& speaker) {
  refuse_beta_fields(fields);
  update_text(fields, "instructions", instructions);
  if (!fields.objects("tools").empty()) fields.refuse("tools", "are not supported over Realtime: use chat completions");
  if (const Json* modalities = fields.find("output_modalities")) {
    const auto count = [&](const char* name) { return std::count(modalities->begin(), modalities->end(), name); };
    if (!modalities->is_array() || modalities->empty() || count("audio") + count("text") != std::ssize(*modalities)) {
      fields.refuse("output_modalities", R"(must be ["audio"] or ["text"])");
    }
    spoken = count("audio") > 0;
  }
  if (const Json* cap = fields.find("max_output_tokens")) {
    max_tokens = *cap == "inf" ? std::nullopt : fields.integer("max_output_tokens", 1, std::numeric_limits<int>::max());
  }
  if (const auto output = audio_side(fields, "output")) {
    update_format(*output, format);
    const auto speed = static_cast<float>(read_speed(*output).value_or(voice.speed));
    voice_name = read_voice_name(*output).value_or(voice_name);
    voice = speaker.voice_named(voice_name);
    voice.speed = speed;
  }
}

Json ResponseSettings::describe() const {
  return {{"output_modalities", Json::array({spoken ? "audio" : "text"})},
          {"max_output_tokens", max_tokens ? Json(*max_tokens) : Json("inf")},
          {"audio", {{"output", {{"format", format.describe()}, {"voice", voice_name}, {"speed", voice.speed}}}}}};
}

Settings::Settings(const RequestHead& head, const tasks::Service& service) {
  const std::string name = head.query_value("model").value_or("");
  const tasks::ServedModel* served = served_as(service, name);
  const bool names_speech = served != nullptr ? served->kind == tasks::ModelKind::speech
                                              : name == "whisper-1" || name.find("transcribe") != name.npos;
  speech_model = named_model(service, names_speech ? name : "", tasks::ModelKind::speech);
  text_model = named_model(service, names_speech ? "" : name, tasks::ModelKind::text);
  transcription_only = names_speech || text_model == nullptr || head.query_value("intent") == "transcription";
}

void Settings::update(const Fields& session, const tasks::Service& service, const tasks::Speaker& speaker) {
  if (const auto type = session.text("type")) {
    if (*type != "realtime" && *type != "transcription") session.refuse("type", "must be realtime or transcription");
    transcription_only = *type == "transcription";
  }
  if (const auto name = session.text("model")) text_model = named_model(service, *name, tasks::ModelKind::text);
  response.update(session, speaker);
  const auto input = audio_side(session, "input");
  if (!input) return;
  update_format(*input, input_format);
  update_turn_detection(*input, turn_detection);
  if (const auto transcription = input->object("transcription")) {
    if (const auto name = transcription->text("model"))
      speech_model = named_model(service, *name, tasks::ModelKind::speech);
    update_text(*transcription, "language", hearing.language);
    update_text(*transcription, "prompt", hearing.prompt);
    if (speech_model != nullptr) speech_model->speech->language_code(hearing.language);
  }
}

Json Settings::describe(const std::string& id) const {
  Json input{{"format", input_format.describe()}, {"transcription", nullptr}, {"turn_detection", nullptr}};
  if (speech_model != nullptr) {
    input["transcription"] = {{"model", speech_model->name}, {"prompt", hearing.prompt}};
    if (!hearing.language.empty()) input["transcription"]["language"] = hearing.language;
  }
  if (turn_detection) {
    input["turn_detection"] = {{"type", "server_vad"},
                               {"threshold", turn_detection->threshold},
                               {"prefix_padding_ms", turn_detection->prefix_padding_ms},
                               {"silence_duration_ms", turn_detection->silence_duration_ms},
                               {"create_response", turn_detection->create_response},
                               {"interrupt_response", turn_detection->interrupt_response}};
  }
  Json session{{"id", id}, {"object", "realtime.transcription_session"}, {"type", "transcription"}};
  if (!transcription_only) {
    session.update({{"object", "realtime.session"}, {"type", "realtime"}, {"instructions", response.instructions}});
    if (text_model != nullptr) session["model"] = text_model->name;
    session.update(response.describe());
  }
  session["audio"]["input"] = std::move(input);
  return session;
}

}  // namespace quire::server::realtime
