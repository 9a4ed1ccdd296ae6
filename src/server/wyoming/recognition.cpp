#include "server/wyoming/recognition.h"

#include <algorithm>

#include "base/ascii.h"
#include "runtime/asr/language_names.h"
#include "runtime/asr/listed_languages.h"
#include "server/wyoming/info.h"
#include "server/wyoming/limits.h"

namespace quire::server::wyoming {
namespace {

// The speech detector, a piece of audio on its way through the converter, and the text.
constexpr Bytes kRecognitionBytes = 256 * kKiB;
constexpr Bytes kBytesPerKeptSample = 4;  // as it is held, and its copy for a pass

// Names count before terms. Whisper keeps the end of a prompt that is too long, so the first is put last.
std::vector<std::string> read_keywords(const Fields& event) {
  std::vector<std::string> keywords;
  Bytes bytes = 0;
  for (const char* name : {"transcript_names", "transcript_terms"}) {
    const Json* list = event.find(name);
    if (list == nullptr) continue;
    if (!list->is_array()) event.refuse(name, "must be an array of strings");
    for (const Json& item : *list) {
      if (!item.is_string()) event.refuse(name, "must be an array of strings");
      const std::string_view keyword = trim(item.get_ref<const std::string&>());
      bytes += keyword.size() + 1;
      if (!keyword.empty() && bytes <= kMaxKeywordBytes) keywords.emplace_back(keyword);
    }
  }
  std::ranges::reverse(keywords);
  return keywords;
}

}  // namespace

RecognitionSettings read_recognition_settings(const Fields& event, const runtime::Service& service) {
  const std::string name = event.text("name").value_or("");
  const std::string language = runtime::normal_language(event.text("language").value_or(""));
  // Home Assistant offers the languages of all models together, and never names a model.
  runtime::ListedModelPtr model = name.empty() && !language.empty() ? model_that_knows(service, language) : nullptr;
  if (!model) model = service.find(name, runtime::ModelKind::asr);
  // It throws now, before the user has spoken, what the first pass would.
  if (!language.empty()) runtime::languages_of(service, *model).code_of(language);
  return {.model = std::move(model), .hearing = {.language = language, .keywords = read_keywords(event)}};
}

Recognition::Recognition(const SessionContext& session, RecognitionSettings settings)
    : session_(session),
      settings_(std::move(settings)),
      log_(session.app, "transcribe"),
      lease_(session.app.ledger, Account::clients) {
  log_.set_model(settings_.model->index, settings_.model->name());
  start_transcriber();
  WyomingEvent start{"transcript-start"};
  const std::string& language = settings_.hearing.language;
  if (!language.empty() && language != "auto") start.data["language"] = language;
  session_.send(start);
}

void Recognition::start_transcriber() {
  // The transcriber is this object's own, so these cannot outlive it.
  tasks::LiveSink sink{
      .text = [this](const std::string& piece, bool /*ends_phrase*/) { send_text(piece); },
      .end = [this](const tasks::LiveEnding& ending) { end(ending); },
      .pass = [this](bool done) { session_.app.metrics.count_live_pass(settings_.model->index, done); },
      // The last pass tries again, and its failure is the request's.
      .stalled = [](const Error& /*error*/) {}};
  transcriber_ = std::make_shared<tasks::LiveTranscriber>(*session_.app.service, settings_.model,
                                                          tasks::LiveOptions{.hearing = settings_.hearing},
                                                          session_.post, std::move(sink));
  text_.clear();
}

void Recognition::set_format(const Fields& event) {
  const PcmFormat format = read_pcm_format(event, format_);
  if (converter_ && format != format_) reject("'rate', 'width' and 'channels' cannot change once the audio has begun");
  format_ = format;
}

void Recognition::add(std::string_view payload) {
  if (payload.empty()) return;
  if (!converter_) {
    lease_for(0);
    converter_.emplace(format_);
  }
  keep(converter_->convert(payload));
  const std::size_t count = std::min(samples_.size() - fed_, transcriber_->room());
  if (count == 0) return;
  lease_for(count);
  transcriber_->feed(std::vector(samples_.begin() + fed_, samples_.begin() + fed_ + count));
  fed_ += count;
}

void Recognition::keep(const std::vector<std::int16_t>& samples) {
  if (audio::seconds_of(samples_.size() + samples.size()) > kMaxAudioSeconds) {
    fail(Fault::too_large, "the audio is longer than {} s: send a long recording to /v1/audio/transcriptions",
         kMaxAudioSeconds);
  }
  lease_for(samples.size());
  samples_.insert(samples_.end(), samples.begin(), samples.end());
}

void Recognition::lease_for(std::size_t more_samples) {
  const std::size_t samples = samples_.size() + transcriber_->held_samples() + more_samples;
  session_.hold(lease_, kRecognitionBytes + PcmConverter::bytes_for(format_) + samples * kBytesPerKeptSample,
                "more audio");
}

void Recognition::finish() {
  if (converter_) keep(converter_->finish());
  has_all_input_ = true;
  log_.restart_clock();
  start_transcriber();
  std::vector<std::int16_t> whole(samples_.begin(), samples_.end());
  samples_.clear();
  transcriber_->finish(std::move(whole));
}

// Each chunk holds all the text so far, and replaces the one before it.
void Recognition::send_text(const std::string& piece) {
  text_ += piece;
  if (!trim(piece).empty()) session_.send({"transcript-chunk", {{"text", trim(text_)}}});
}

void Recognition::end(const tasks::LiveEnding& ending) {
  if (ending.error) throw Error(*ending.error);
  log_.count({.audio_seconds = ending.seconds});
  log_.end();
  WyomingEvent transcript{"transcript", {{"text", trim(text_)}}};
  if (!ending.language.empty()) transcript.data["language"] = ending.language;
  session_.send(transcript);
  session_.send({"transcript-stop"});
}

}  // namespace quire::server::wyoming
