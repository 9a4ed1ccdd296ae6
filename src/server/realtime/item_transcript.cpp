#include "server/realtime/item_transcript.h"

#include <algorithm>
#include <utility>

#include "server/app.h"

namespace quire::server::realtime {

ItemTranscript::ItemTranscript(const ExchangePtr& exchange, std::shared_ptr<Channel> channel,
                               const SessionSettings& settings, std::string item_id, int rate, const Observer& observer)
    : exchange_(exchange),
      channel_(std::move(channel)),
      item_id_(std::move(item_id)),
      model_(settings.asr_model->index),
      is_reported_(settings.sends_transcripts()) {
  tasks::LiveSink sink;
  sink.text = [this, progressed = observer.progressed](const std::string& piece, bool /*ends_phrase*/) {
    take_piece(piece);
    progressed();
  };
  sink.pass = [this, progressed = observer.progressed](bool done) {
    exchange_->app().metrics.count_live_pass(model_, done);
    if (done) progressed();
  };
  sink.room = observer.progressed;
  sink.stalled = [this](const Error& error) { channel_->send_error(error); };
  sink.end = [this, ended = observer.ended](const tasks::LiveEnding& ending) {
    report(ending);
    ended(ending);
  };
  tasks::LiveOptions options{rate, settings.hearing, settings.delay.value_or(tasks::kUsualPace)};
  // All that a turn was detected by must be heard.
  if (const auto& detection = settings.turn_detection) {
    options.speech_threshold = std::min(options.speech_threshold, static_cast<float>(detection->threshold));
  }
  transcriber_ = std::make_shared<tasks::LiveTranscriber>(exchange->service(), settings.asr_model, std::move(options),
                                                          channel_->poster(), std::move(sink));
}

void ItemTranscript::send(const std::string& ending, Json fields) const {
  fields.update({{"item_id", item_id_}, {"content_index", 0}});
  channel_->send("conversation.item.input_audio_transcription." + ending, fields);
}

void ItemTranscript::take_piece(const std::string& piece) {
  text_ += piece;
  if (is_reported_ && !piece.empty()) send("delta", {{"delta", piece}});
}

void ItemTranscript::report(const tasks::LiveEnding& ending) const {
  if (ending.error) return send("failed", {{"error", describe_error(*ending.error)}});
  exchange_->app().metrics.count(model_, {.audio_seconds = ending.seconds});
  if (!is_reported_) return;
  Json languages = Json::array();
  if (!text_.empty() && !ending.language.empty()) languages.push_back({{"code", ending.language}});
  Json fields{
      {"transcript", text_}, {"languages", languages}, {"usage", {{"type", "duration"}, {"seconds", ending.seconds}}}};
  if (!ending.warnings.empty()) fields["warnings"] = ending.warnings;
  send("completed", std::move(fields));
}

}  // namespace quire::server::realtime
