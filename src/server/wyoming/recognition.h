#pragma once

#include <chrono>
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

// From a `transcribe` event. One that names no model gets the default, or else the first that knows its language.
RecognitionSettings read_recognition_settings(const Fields& event, const runtime::Service& service);

// One stream of audio, from its first event to its transcript. Only for use in its session's steps. To destroy it
// cancels its work.
class Recognition {
 public:
  Recognition(const SessionContext& session, RecognitionSettings settings);

  // From audio-start, and from each audio-chunk before its payload.
  void set_format(const Fields& event);
  void add(std::string_view payload);
  // Starts live text once that is due. Call it now and then, since the client may pause.
  void keep_up();
  void finish();

  bool has_all_input() const { return has_all_input_; }
  RequestLog& log() { return log_; }

 private:
  void keep(const std::vector<std::int16_t>& samples);
  void lease_for(std::size_t more_samples);
  void send_text(const std::string& piece);
  void end(const tasks::LiveEnding& ending);

  const SessionContext& session_;
  RequestLog log_;
  Lease lease_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  PcmFormat format_;
  std::optional<PcmConverter> converter_;
  std::size_t received_samples_ = 0;
  std::vector<std::int16_t> unfed_;
  std::shared_ptr<tasks::LiveTranscriber> transcriber_;
  std::string text_;
  bool is_live_ = false;
  bool has_all_input_ = false;
};

}  // namespace quire::server::wyoming
