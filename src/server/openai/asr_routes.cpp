#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "runtime/service.h"
#include "server/openai/routes.h"
#include "tasks/asr/formats/transcript_formats.h"
#include "tasks/asr/recording_memory.h"
#include "tasks/asr/transcription.h"

namespace quire::server {
namespace {

// Reads a form's text fields. One that is empty or null is absent, and every refusal names its field.
class FormFields {
 public:
  explicit FormFields(const Form& form) : form_(form) {}

  std::string word(std::string_view name) const {
    const std::string text(trim(form_.value(name).value_or("")));
    return text == "null" ? "" : text;
  }

  bool boolean(std::string_view name, bool otherwise) const {
    const std::string text = lower_case(word(name));
    if (text.empty()) return otherwise;
    if (text == "true" || text == "1") return true;
    if (text == "false" || text == "0") return false;
    refuse_form_field(name, "must be true or false");
  }

  template <typename Number>
  Number number(std::string_view name, Number least, Number most, Number otherwise) const {
    const std::string text = word(name);
    if (text.empty()) return otherwise;
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size() && value >= least && value <= most) return value;
    refuse_form_field(name, fmt::format("must be {} from {} to {}",
                                        std::is_integral_v<Number> ? "an integer" : "a number", least, most));
  }

 private:
  const Form& form_;
};

struct TranscriptionCall {
  tasks::TranscriptionOptions options;
  tasks::TranscriptStyle style;
  tasks::TranscriptFormatName format;
  std::optional<int> audio_track;
  bool stream = false;
  bool progress = false;
};

bool wants_word_times(const Form& form) {
  bool words = false;
  for (const std::string& granularity : form.values("timestamp_granularities")) {
    if (granularity != "word" && granularity != "segment" && !granularity.empty()) {
      refuse_form_field("timestamp_granularities", "must be word or segment, in one field each");
    }
    words = words || granularity == "word";
  }
  return words;
}

// chunking_strategy may be auto or server_vad, since a recording is always cut in its pauses.
void refuse_unsupported_form_fields(const Form& form) {
  if (const auto included = form.values("include"); std::ranges::count(included, "logprobs") > 0) {
    refuse_form_field("include", "cannot have logprobs; verbose_json gives each segment's avg_logprob");
  }
  const auto is_given = [](const std::string& value) { return !value.empty() && value != "null"; };
  for (const char* name : {"known_speaker_names", "known_speaker_references"}) {
    if (std::ranges::any_of(form.values(name), is_given))
      refuse_form_field(name, "cannot be used: speakers are told apart by channel, not by voice");
  }
  for (const char* setting : {"threshold", "prefix_padding_ms", "silence_duration_ms"}) {
    const std::string name = fmt::format("chunking_strategy[{}]", setting);
    if (!FormFields(form).word(name).empty()) refuse_form_field(name, "cannot be set: use the chunking_strategy auto");
  }
}

std::optional<int> read_audio_track(const FormFields& fields) {
  if (fields.word("audio_track").empty()) return std::nullopt;
  return fields.number("audio_track", 0, audio::kLastTrack, 0);
}

TranscriptionCall read_transcription_call(const Form& form, bool translate) {
  const FormFields fields(form);
  const std::string format_name = fields.word("response_format");
  const tasks::TranscriptFormatName& format = tasks::transcript_format(format_name.empty() ? "json" : format_name);
  const bool words = wants_word_times(form);
  if (words && format.format != tasks::TranscriptFormat::verbose_json) {
    refuse_form_field("timestamp_granularities", "word needs the response_format verbose_json");
  }
  refuse_unsupported_form_fields(form);
  const bool stream = fields.boolean("stream", false);
  using enum tasks::TranscriptFormat;
  if (stream && format.format != json && format.format != text && format.format != diarized_json) {
    refuse_form_field("stream", "needs the response_format json, text or diarized_json");
  }
  const bool progress = fields.boolean("progress", false);
  if (progress && !stream) refuse_form_field("progress", "needs stream=true");
  return {.options = {.language = fields.word("language"),
                      .languages = form.values("languages"),
                      .translate = translate,
                      .prompt = form.value("prompt").value_or(""),
                      .keywords = form.values("keywords"),
                      .temperature = fields.number("temperature", 0.0F, 1.0F, 0.0F),
                      .temperature_fallback = fields.boolean("temperature_fallback", true),
                      .beam_size = fields.number("beam_size", 1, tasks::kMaxBeamSize, 1),
                      .without_timestamps = fields.boolean("without_timestamps", false),
                      .condition_on_previous_text = fields.boolean("condition_on_previous_text", false),
                      .word_timestamps = words},
          .style = {format.format, translate, words, fields.boolean("return_token_ids", false)},
          .format = format,
          .audio_track = read_audio_track(fields),
          .stream = stream,
          .progress = progress};
}

class TranscriptionReply {
 public:
  TranscriptionReply(ExchangePtr exchange, TranscriptionCall call)
      : exchange_(std::move(exchange)), call_(std::move(call)) {}

  void operator()(const tasks::TranscriptionEvent& event) {
    if (!event.text.empty()) exchange_->mark_output();
    if (call_.stream) send_text(event);
    if (call_.progress && !event.ending) send(tasks::progress_event(event, call_.options.diarize));
    if (!event.ending) return;
    if (event.ending->cause == batch::Ending::Cause::done) return finish(event.transcript);
    exchange_->fail(event.ending->error.value_or(Error(Fault::unavailable, "the transcription was cancelled")));
  }

 private:
  // The stream starts with its first event, so that a file that cannot be decoded still gets its 400.
  void send(const Json& event) {
    if (!std::exchange(begun_, true)) exchange_->begin_events();
    exchange_->send_event(to_text(event));
  }

  void send_text(const tasks::TranscriptionEvent& event) {
    if (call_.options.diarize) {
      for (const tasks::Segment& segment : event.segments) send(tasks::diarized_segment(segment, segments_sent_++));
    } else if (!event.text.empty()) {
      send({{"type", "transcript.text.delta"}, {"delta", event.text}});
    }
  }

  void finish(const tasks::Transcript& transcript) {
    const std::int64_t generated = std::ssize(transcript.tokens);
    exchange_->count({.prompt_tokens = transcript.prompt_tokens,
                      .generated_tokens = generated,
                      .audio_seconds = transcript.duration});
    const std::vector<std::string> warnings = transcript.warnings.texts();
    if (!call_.stream) {
      if (!warnings.empty() && !call_.format.is_json()) {
        exchange_->add_header("x-quire-warnings", fmt::to_string(fmt::join(warnings, "; ")));
      }
      return exchange_->reply(call_.format.content_type, tasks::format_transcript(transcript, call_.style));
    }
    const Json usage{{"type", "tokens"},
                     {"input_tokens", transcript.prompt_tokens},
                     {"output_tokens", generated},
                     {"total_tokens", transcript.prompt_tokens + generated}};
    Json done{{"type", "transcript.text.done"}, {"text", transcript.text}, {"usage", usage}};
    if (!warnings.empty()) done["warnings"] = warnings;
    send(done);
    exchange_->send_event("[DONE]");
    exchange_->end();
  }

  ExchangePtr exchange_;
  TranscriptionCall call_;
  bool begun_ = false;
  int segments_sent_ = 0;
};

Prepared prepare_recording(Call& call, bool translate) {
  const Form form = call.form();
  const audio::Recording recording = audio::Recording::in_file(form.upload("file").file);
  const runtime::AsrModel& model = call.model<runtime::AsrModel>(FormFields(form).word("model"));
  call.set_model(model);
  TranscriptionCall asked = read_transcription_call(form, translate);
  tasks::check_transcription(model, asked.options);
  // A window holds the blocks for its whole context from the start.
  call.claim_kv(model.context, 0, asked.options.beam_size);
  tasks::prepare_for_format(asked.format.format, model, asked.options);

  const auto measured = std::make_shared<tasks::MeasuredRecording>(
      tasks::measure_recording(call.service(), model, {recording, asked.audio_track}, asked.options, call.reserver()));
  const auto start = [&model, asked, measured](const ExchangePtr& exchange) {
    exchange->on_abandoned(tasks::transcribe(exchange->service(), model, exchange->engine_request(),
                                             std::move(measured->tracks), asked.options,
                                             TranscriptionReply(exchange, asked)));
  };
  // Measuring has reserved its own peak, which the work's memory replaces.
  call.release_reserved();
  return {.cost = measured->cost, .start = start};
}

}  // namespace

Prepared prepare_transcription(Call& call) { return prepare_recording(call, /*translate=*/false); }

Prepared prepare_translation(Call& call) { return prepare_recording(call, /*translate=*/true); }

}  // namespace quire::server
