#include "server/realtime/settings.h"

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include "runtime/asr/asr_model.h"
#include "runtime/openai_model_names.h"
#include "runtime/registry/model_names.h"
#include "server/chat/tools.h"

namespace quire::server::realtime {
namespace {

// OpenAI's model of this name has no turn detection, so its clients commit by hand without turning that off.
constexpr std::string_view kUndetectedModelName = "gpt-live-transcribe";

// Null if it asks for the default, and there is none.
runtime::ListedModelPtr named_model(const runtime::Service& service, const runtime::ListedModels& offered,
                                    const std::string& name, runtime::ModelKind kind) {
  const bool is_openais = runtime::is_openai_conversation_name(name) || runtime::is_openai_recognition_name(name);
  const bool any = name.empty() || (is_openais && runtime::model_called(offered, name) == nullptr);
  return any ? runtime::default_model_of(offered, kind) : service.find(name, kind);
}

void update_text(const Fields& fields, std::string_view name, std::string& text) {
  text = fields.text(name).value_or(text);
  if (text.size() > kMaxTextBytes) fields.refuse(name, "is longer than " + format_bytes(kMaxTextBytes));
}

// Null empties the list.
void update_texts(const Fields& fields, const char* name, std::vector<std::string>& texts) {
  constexpr std::size_t kMostTexts = 1024;
  if (!fields.json().contains(name)) return;
  texts.clear();
  const Json* list = fields.find(name);
  if (list == nullptr) return;
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), [](const Json& one) { return one.is_string(); })) {
    fields.refuse(name, "must be an array of strings");
  }
  if (list->size() > kMostTexts || to_text(*list).size() > kMaxTextBytes) {
    fields.refuse(name, fmt::format("may hold {} strings, of {} in all", kMostTexts, format_bytes(kMaxTextBytes)));
  }
  texts = list->get<std::vector<std::string>>();
}

void update_format(const Fields& parent, AudioFormat& format) {
  const auto fields = parent.object("format");
  if (!fields || fields->json().empty()) return;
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

// Turns are found by sound and never by meaning, so eagerness is how short a pause ends one.
void update_pause(const Fields& fields, TurnDetection& detection) {
  static const std::map<std::string, int> kPausesMs{{"low", 1500}, {"medium", 500}, {"auto", 500}, {"high", 300}};
  if (const auto eagerness = fields.text("eagerness")) {
    if (!kPausesMs.contains(*eagerness)) fields.refuse("eagerness", "must be low, medium, high or auto");
    detection.eagerness = eagerness;
    detection.silence_duration_ms = kPausesMs.at(*eagerness);
  }
  const auto pause = fields.integer("silence_duration_ms", 0, 10'000);
  if (!pause || *pause == detection.silence_duration_ms) return;
  detection.eagerness.reset();
  detection.silence_duration_ms = static_cast<int>(*pause);
}

// In this and the updates below, null differs from absent: it turns a thing off.
void update_turn_detection(const Fields& input, std::optional<TurnDetection>& detection) {
  if (!input.json().contains("turn_detection")) return;
  const auto fields = input.object("turn_detection");
  if (!fields) return detection.reset();
  const std::string type = fields->text("type").value_or("server_vad");
  if (type != "server_vad" && type != "semantic_vad") fields->refuse("type", "must be server_vad or semantic_vad");
  TurnDetection wanted = detection.value_or(TurnDetection{});
  wanted.threshold = fields->number("threshold", 0, 1).value_or(wanted.threshold);
  wanted.prefix_padding_ms = fields->integer("prefix_padding_ms", 0, 10'000).value_or(wanted.prefix_padding_ms);
  update_pause(*fields, wanted);
  wanted.create_response = fields->boolean("create_response").value_or(wanted.create_response);
  wanted.interrupt_response = fields->boolean("interrupt_response").value_or(wanted.interrupt_response);
  if (fields->json().contains("idle_timeout_ms"))
    wanted.idle_timeout_ms = fields->integer("idle_timeout_ms", 100, 600'000);
  detection = std::move(wanted);
}

void update_delay(const Fields& transcription, std::optional<tasks::LivePace>& delay) {
  if (!transcription.json().contains("delay")) return;
  const auto name = transcription.text("delay");
  if (!name) return delay.reset();
  const auto pace = std::ranges::find(tasks::kLivePaces, *name, &tasks::LivePace::name);
  if (pace == tasks::kLivePaces.end()) transcription.refuse("delay", "must be minimal, low, medium, high or xhigh");
  delay = *pace;
}

void update_noise_reduction(const Fields& input, std::optional<NoiseReduction>& reduction) {
  if (!input.json().contains("noise_reduction")) return;
  const auto fields = input.object("noise_reduction");
  if (!fields) return reduction.reset();
  NoiseReduction wanted = reduction.value_or(NoiseReduction{});
  wanted.type = fields->text("type").value_or(wanted.type);
  if (wanted.type != "near_field" && wanted.type != "far_field")
    fields->refuse("type", "must be near_field or far_field");
  wanted.strength = fields->number("strength", 0, 10).value_or(wanted.strength);
  reduction = std::move(wanted);
}

void update_truncation(const Fields& session, tasks::Truncation& truncation) {
  const Json* value = session.find("truncation");
  if (value == nullptr) return;
  if (!value->is_object()) {
    if (*value != "auto" && *value != "disabled") session.refuse("truncation", "must be auto, disabled or an object");
    truncation = {.allowed = *value == "auto"};
    return;
  }
  const Fields fields = session.required_object("truncation");
  if (fields.required_text("type") != "retention_ratio") fields.refuse("type", "must be retention_ratio");
  fields.required("retention_ratio");
  truncation.allowed = true;
  truncation.retention_ratio = fields.number("retention_ratio", 0, 1);
  if (const auto limits = fields.object("token_limits")) {
    truncation.most_tokens = limits->integer("post_instructions", 0, std::numeric_limits<int>::max());
  }
}

Json describe_truncation(const tasks::Truncation& truncation) {
  if (!truncation.retention_ratio) return truncation.allowed ? "auto" : "disabled";
  Json described{{"type", "retention_ratio"}, {"retention_ratio", *truncation.retention_ratio}};
  if (truncation.most_tokens) described["token_limits"]["post_instructions"] = *truncation.most_tokens;
  return described;
}

// Ignoring one of these would have audio read in the wrong format, a turn committed unasked, or another voice speak.
void refuse_beta_fields(const Fields& fields) {
  constexpr std::string_view kComplaint =
      "belongs to the beta API: use `output_modalities`, `max_output_tokens` and `audio`";
  for (const char* name :
       {"modalities", "input_audio_format", "output_audio_format", "input_audio_transcription", "turn_detection"}) {
    if (fields.json().contains(name)) fields.refuse(name, kComplaint);
  }
  for (const char* name : {"voice", "speed", "max_response_output_tokens", "input_audio_noise_reduction"}) {
    if (fields.find(name) != nullptr) fields.refuse(name, kComplaint);
  }
  if (fields.find("temperature") != nullptr) {
    fields.refuse("temperature", "belongs to the beta API: replies follow the model's defaults");
  }
}

// The values that ask for nothing pass, since clients send them unasked.
void refuse_unsupported_fields(const Fields& fields) {
  if (fields.find("prompt") != nullptr)
    fields.refuse("prompt", "names a stored prompt, and this server has none: use `instructions`");
  if (const auto reasoning = fields.object("reasoning")) {
    const std::string effort = reasoning->text("effort").value_or("none");
    if (effort != "none" && effort != "minimal")
      reasoning->refuse("effort", "must be minimal: reasoning is off over Realtime");
  }
  if (const Json* included = fields.find("include"); included != nullptr && !included->empty()) {
    fields.refuse("include", "must be empty: transcripts have no logprobs");
  }
}

void update_tools(const Fields& fields, ResponseSettings& settings) {
  const Json* tools = fields.find("tools");
  if (tools == nullptr) return;
  const std::string text = to_text(*tools);
  if (text.size() > kMaxTextBytes) fields.refuse("tools", "is longer than " + format_bytes(kMaxTextBytes));
  settings.tool_text_bytes = text.size();
  settings.tool_tree_bytes = measure_json(text) + text.size();
  settings.tools.tools.clear();
  for (const Fields& tool : fields.objects("tools")) {
    if (tool.text("type").value_or("function") != "function") {
      tool.refuse("type", "must be function: this server runs no tools of its own");
    }
    add_tool(settings.tools, read_function(tool), tool);
  }
}

void update_tool_choice(const Fields& fields, tasks::ToolOffer& offer) {
  const Json* choice = fields.find("tool_choice");
  if (choice == nullptr) return;
  if (const auto named = tool_choice_named(*choice)) {
    offer.choice = *named;
    offer.allowed.clear();
  } else if (choice->is_object() && fields.required_object("tool_choice").text("type") == "function") {
    offer.choice = runtime::ToolChoice::required;
    offer.allowed = {fields.required_object("tool_choice").required_text("name")};
  } else {
    fields.refuse("tool_choice", R"(must be "none", "auto", "required" or an object of type function)");
  }
}

Json describe_tool_choice(const tasks::ToolOffer& offer) {
  if (!offer.allowed.empty()) return {{"type", "function"}, {"name", offer.allowed.front()}};
  if (offer.choice == runtime::ToolChoice::required) return "required";
  return offer.choice == runtime::ToolChoice::none ? "none" : "auto";
}

Json describe_tool_offer(const tasks::ToolOffer& offer) {
  Json tools = Json::array();
  for (const text::Tool& tool : offer.tools) {
    tools.push_back({{"type", "function"}});
    tools.back().update(tool.function);
  }
  return {{"tools", tools}, {"tool_choice", describe_tool_choice(offer)}, {"parallel_tool_calls", offer.parallel}};
}

std::optional<Fields> audio_side(const Fields& fields, std::string_view side) {
  const auto audio = fields.object("audio");
  return audio ? audio->object(side) : std::nullopt;
}

}  // namespace

// Stronger filtering takes more from the speech than from the noise.
float NoiseReduction::decibels() const { return static_cast<float>(strength * (type == "far_field" ? 6 : 3)); }

Json AudioFormat::describe() const {
  Json format{{"type", media_type(encoding)}};
  if (encoding == audio::Encoding::pcm) format["rate"] = rate();
  return format;
}

void ResponseSettings::update(const Fields& fields, const tasks::TtsEngine& tts) {
  refuse_beta_fields(fields);
  refuse_unsupported_fields(fields);
  update_text(fields, "instructions", instructions);
  update_tools(fields, *this);
  update_tool_choice(fields, tools);
  check_tool_choice(tools, fields);
  tools.parallel = fields.boolean("parallel_tool_calls").value_or(tools.parallel);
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
    voice = tts.voice_named(voice_name);
    voice.speed = speed;
  }
}

Json ResponseSettings::describe() const {
  return {{"output_modalities", Json::array({spoken ? "audio" : "text"})},
          {"max_output_tokens", max_tokens ? Json(*max_tokens) : Json("inf")},
          {"audio", {{"output", {{"format", format.describe()}, {"voice", voice_name}, {"speed", voice.speed}}}}}};
}

SessionSettings::SessionSettings(const RequestHead& head, const runtime::Service& service) {
  if (head.query_value("call_id"))
    throw Error(Fault::invalid, "'call_id' names a call, and this server has none", "call_id");
  const std::string name = head.query_value("model").value_or("");
  const runtime::ListedModels offered = service.offered();
  const runtime::ListedModelPtr served = runtime::model_called(offered, name);
  const bool names_asr_model =
      served != nullptr ? served->needs.kind == runtime::ModelKind::asr : runtime::is_openai_recognition_name(name);
  asr_model = named_model(service, offered, names_asr_model ? name : "", runtime::ModelKind::asr);
  text_model = named_model(service, offered, names_asr_model ? "" : name, runtime::ModelKind::text);
  transcription_only = names_asr_model || text_model == nullptr || head.query_value("intent") == "transcription";
  if (name == kUndetectedModelName) turn_detection.reset();
}

void SessionSettings::update(const Fields& session, const runtime::Service& service, const tasks::TtsEngine& tts) {
  if (const auto type = session.text("type")) {
    if (*type != "realtime" && *type != "transcription") session.refuse("type", "must be realtime or transcription");
    transcription_only = *type == "transcription";
  }
  if (const auto name = session.text("model"))
    text_model = named_model(service, service.offered(), *name, runtime::ModelKind::text);
  response.update(session, tts);
  update_truncation(session, truncation);
  const auto input = audio_side(session, "input");
  if (!input) return;
  update_format(*input, input_format);
  update_turn_detection(*input, turn_detection);
  client_set_turn_detection_ |= input->json().contains("turn_detection");
  update_noise_reduction(*input, noise_reduction);
  hearing.noise_reduction_decibels = noise_reduction ? noise_reduction->decibels() : 0;
  update_transcription(*input, service);
}

void SessionSettings::update_transcription(const Fields& input, const runtime::Service& service) {
  if (!input.json().contains("transcription")) return;
  const auto fields = input.object("transcription");
  reports_transcripts = fields.has_value();
  if (!fields) return;
  if (const auto name = fields->text("model"))
    asr_model = named_model(service, service.offered(), *name, runtime::ModelKind::asr);
  if (fields->text("model") == kUndetectedModelName && !client_set_turn_detection_) turn_detection.reset();
  update_delay(*fields, delay);
  // These are two ways to say one thing, so either replaces the other.
  if (fields->json().contains("language") || fields->find("languages") != nullptr) hearing.language.clear();
  if (fields->find("language") != nullptr) hearing.languages.clear();
  update_text(*fields, "language", hearing.language);
  update_texts(*fields, "languages", hearing.languages);
  update_text(*fields, "prompt", hearing.prompt);
  update_texts(*fields, "keywords", hearing.keywords);
  // Otherwise a language that the model lacks fails the first transcription.
  const auto model = loaded_asr_model(service);
  if (!model) return;
  model->languages().possible(hearing.language, hearing.languages);
  if (!model->takes_prompt() && !(hearing.prompt.empty() && hearing.keywords.empty())) {
    fields->refuse(hearing.prompt.empty() ? "keywords" : "prompt",
                   fmt::format("must be empty: {} takes no prompt or keywords, as a Whisper model does", model->name));
  }
}

std::shared_ptr<const runtime::AsrModel> SessionSettings::loaded_asr_model(const runtime::Service& service) const {
  return asr_model ? service.if_loaded<runtime::AsrModel>(*asr_model) : nullptr;
}

Bytes SessionSettings::text_bytes() const {
  Bytes bytes =
      response.instructions.size() + response.tool_tree_bytes + hearing.prompt.size() + hearing.language.size();
  for (const auto* list : {&hearing.keywords, &hearing.languages}) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return bytes;
}

Json SessionSettings::describe_input() const {
  Json input{{"format", input_format.describe()},
             {"noise_reduction", nullptr},
             {"transcription", nullptr},
             {"turn_detection", nullptr}};
  if (noise_reduction)
    input["noise_reduction"] = {{"type", noise_reduction->type}, {"strength", noise_reduction->strength}};
  if (sends_transcripts()) {
    Json& transcription = input["transcription"] = {{"model", asr_model->name()}, {"prompt", hearing.prompt}};
    if (!hearing.language.empty()) transcription["language"] = hearing.language;
    if (!hearing.languages.empty()) transcription["languages"] = hearing.languages;
    if (!hearing.keywords.empty()) transcription["keywords"] = hearing.keywords;
    if (delay) transcription["delay"] = delay->name;
  }
  if (turn_detection) {
    Json& detection = input["turn_detection"] = {{"type", "server_vad"},
                                                 {"threshold", turn_detection->threshold},
                                                 {"prefix_padding_ms", turn_detection->prefix_padding_ms},
                                                 {"silence_duration_ms", turn_detection->silence_duration_ms},
                                                 {"create_response", turn_detection->create_response},
                                                 {"interrupt_response", turn_detection->interrupt_response},
                                                 {"idle_timeout_ms", nullptr}};
    if (turn_detection->idle_timeout_ms) detection["idle_timeout_ms"] = *turn_detection->idle_timeout_ms;
    if (turn_detection->eagerness) detection["eagerness"] = *turn_detection->eagerness;
  }
  return input;
}

Json SessionSettings::describe(const std::string& id) const {
  Json session{{"id", id}, {"object", "realtime.transcription_session"}, {"type", "transcription"}};
  if (!transcription_only) {
    session.update({{"object", "realtime.session"}, {"type", "realtime"}, {"instructions", response.instructions}});
    if (text_model != nullptr) session["model"] = text_model->name();
    session["truncation"] = describe_truncation(truncation);
    session.update(response.describe());
    session.update(describe_tool_offer(response.tools));
  }
  session["audio"]["input"] = describe_input();
  return session;
}

}  // namespace quire::server::realtime
