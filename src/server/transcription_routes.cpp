#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "audio/header_memory.h"
#include "base/ascii.h"
#include "server/app.h"
#include "server/routes.h"
#include "tasks/service.h"
#include "tasks/transcript_formats.h"
#include "tasks/transcription.h"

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
  std::string_view content_type;
  bool stream = false;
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

std::string language_field(const Form& form) {
  const std::vector<std::string> listed = form.values("languages");
  if (listed.size() > 1) refuse_form_field("languages", "may name only one; leave it out to detect the language");
  const std::string language = FormFields(form).word("language");
  return language.empty() && !listed.empty() ? listed.front() : language;
}

// Keywords are spellings to expect, which is what Whisper's prompt is for.
std::string prompt_field(const Form& form) {
  std::string prompt = form.value("prompt").value_or("");
  for (const std::string& keyword : form.values("keywords")) prompt += " " + keyword + ",";
  return prompt;
}

TranscriptionCall read_transcription_call(const Form& form, bool translate) {
  const FormFields fields(form);
  const std::string format_name = fields.word("response_format");
  const tasks::TranscriptFormatName& format = tasks::transcript_format(format_name.empty() ? "json" : format_name);
  const bool words = wants_word_times(form);
  if (words && format.format != tasks::TranscriptFormat::verbose_json) {
    refuse_form_field("timestamp_granularities", "word needs the response_format verbose_json");
  }
  if (const auto included = form.values("include"); std::ranges::count(included, "logprobs") > 0) {
    refuse_form_field("include", "cannot have logprobs; verbose_json gives each segment's avg_logprob");
  }
  const bool stream = fields.boolean("stream", false);
  if (stream && format.format != tasks::TranscriptFormat::json && format.format != tasks::TranscriptFormat::text) {
    refuse_form_field("stream", "sends text alone, so it needs the response_format json or text");
  }
  return {.options = {.language = language_field(form),
                      .translate = translate,
                      .prompt = prompt_field(form),
                      .temperature = fields.number("temperature", 0.0F, 1.0F, 0.0F),
                      .temperature_fallback = fields.boolean("temperature_fallback", true),
                      .beam_size = fields.number("beam_size", 1, tasks::kMaxBeamSize, 1),
                      .without_timestamps = fields.boolean("without_timestamps", false),
                      .condition_on_previous_text = fields.boolean("condition_on_previous_text", false),
                      .word_timestamps = words},
          .style = {format.format, translate, words, fields.boolean("return_token_ids", false)},
          .content_type = format.content_type,
          .stream = stream};
}

class TranscriptionReply {
 public:
  TranscriptionReply(ExchangePtr exchange, TranscriptionCall call)
      : exchange_(std::move(exchange)), call_(std::move(call)) {}

  void operator()(const tasks::TranscriptionEvent& event) {
    if (!event.text.empty()) exchange_->mark_output();
    if (!event.text.empty() && call_.stream) send({{"type", "transcript.text.delta"}, {"delta", event.text}});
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

  void finish(const tasks::Transcript& transcript) {
    const std::int64_t generated = std::ssize(transcript.tokens);
    exchange_->count({.prompt_tokens = transcript.prompt_tokens,
                      .generated_tokens = generated,
                      .audio_seconds = transcript.duration});
    if (!call_.stream) return exchange_->reply(call_.content_type, tasks::format_transcript(transcript, call_.style));
    const Json usage{{"type", "tokens"},
                     {"input_tokens", transcript.prompt_tokens},
                     {"output_tokens", generated},
                     {"total_tokens", transcript.prompt_tokens + generated}};
    send({{"type", "transcript.text.done"}, {"text", transcript.text}, {"usage", usage}});
    exchange_->send_event("[DONE]");
    exchange_->end();
  }

  ExchangePtr exchange_;
  TranscriptionCall call_;
  bool begun_ = false;
};

// Returns what it reserved: at most half of all requests' memory, since others must go on while a long file is read.
Bytes reserve_for_headers(Exchange& exchange, const audio::Recording& recording) {
  Bytes reserved = 0;
  audio::header_memory(recording, exchange.service().request_allowance(), [&](Bytes more) {
    more = std::min(more, exchange.app().allowance.total() / 2 - reserved);
    exchange.reserve(more);
    reserved += more;
  });
  return reserved;
}

void serve_transcription(const ExchangePtr& exchange, bool translate) {
  const Form form = exchange->take_form();
  const audio::Recording recording = audio::Recording::in_file(form.upload("file").file);
  const tasks::ServedModel& model = exchange->service().model(FormFields(form).word("model"), tasks::ModelKind::speech);
  exchange->set_model(model);
  TranscriptionCall call = read_transcription_call(form, translate);

  tasks::TranscriptionOptions& options = call.options;
  tasks::fit_to_allowance(model, options, exchange->app().allowance.total());
  exchange->reserve(tasks::transcription_bytes(model, options));
  exchange->keep_reserved(tasks::transcription_bytes(model, options) + reserve_for_headers(*exchange, recording));
  tasks::transcribe(exchange->service(), model, exchange->ticket(), audio::decoding_source(recording), options,
                    TranscriptionReply(exchange, call));
}

}  // namespace

void post_transcription(const ExchangePtr& exchange) { serve_transcription(exchange, /*translate=*/false); }

void post_translation(const ExchangePtr& exchange) { serve_transcription(exchange, /*translate=*/true); }

}  // namespace quire::server
