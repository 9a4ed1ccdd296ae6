#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/wyoming/context.h"
#include "server/wyoming/pcm.h"
#include "server/wyoming/request_log.h"
#include "tasks/asr/live/live_transcriber.h"

namespace quire::server::wyoming {

struct RecognitionSettings {
  runtime::ListedModelPtr model;
  tasks::HearingOptions hearing;
};

// From a `transcribe` event. One that names no model gets the first that knows its language, or else the default.
RecognitionSettings read_recognition_settings(const Fields& event, const runtime::Service& service);

// One stream of audio, from its first event to its transcript. Only for use in its session's steps. To destroy it
// cancels its work.
//
// Live text goes out in chunks, but the transcript is of all the audio heard afresh. Clients act on that alone, so it
// must not depend on timing, or keep a word that was misheard before the rest was known.
class Recognition {
 public:
  Recognition(const SessionContext& session, RecognitionSettings settings);

  // From audio-start, and from each audio-chunk before its payload.
  void set_format(const Fields& event);
  void add(std::string_view payload);
  void finish();

  bool has_all_input() const { return has_all_input_; }
  RequestLog& log() { return log_; }

 private:
  void start_transcriber();
  void keep(const std::vector<std::int16_t>& samples);
  void lease_for(std::size_t more_samples);
  void send_text(const std::string& piece);
  void end(const tasks::LiveEnding& ending);

  const SessionContext& session_;
  const RecognitionSettings settings_;
  RequestLog log_;
  Lease lease_;
  PcmFormat format_;
  std::optional<PcmConverter> converter_;
  std::deque<std::int16_t> samples_;
  std::size_t fed_ = 0;  // of them, for live text
  std::shared_ptr<tasks::LiveTranscriber> transcriber_;
  std::string text_;
  bool has_all_input_ = false;
};

}  // namespace quire::server::wyoming
