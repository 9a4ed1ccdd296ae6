#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/http/exchange.h"
#include "server/realtime/channel.h"
#include "server/realtime/settings.h"
#include "tasks/asr/live/live_transcriber.h"

namespace quire::server::realtime {

// The transcription of one item of audio, and its events. It keeps the settings that it began with, so the deltas
// always join to the completed transcript. To let go of it cancels it. Only for use within the session's channel.
class ItemTranscript {
 public:
  struct Observer {
    std::function<void()> progressed;                     // there is more text, or room for more audio
    std::function<void(const tasks::LiveEnding&)> ended;  // it may let go of the transcript
  };

  // The settings must have a speech model.
  ItemTranscript(const ExchangePtr& exchange, std::shared_ptr<Channel> channel, const SessionSettings& settings,
                 std::string item_id, int rate, const Observer& observer);
  ItemTranscript(const ItemTranscript&) = delete;
  ItemTranscript& operator=(const ItemTranscript&) = delete;

  tasks::LiveTranscriber& transcriber() const { return *transcriber_; }
  // All that has been sent.
  const std::string& text() const { return text_; }
  // The memory that it takes beside its samples.
  Bytes bytes() const { return tasks::kLiveTranscriberBytes + text_.size(); }

 private:
  void send(const std::string& ending, Json fields) const;
  void take_piece(const std::string& piece);
  void report(const tasks::LiveEnding& ending) const;

  const ExchangePtr exchange_;
  const std::shared_ptr<Channel> channel_;
  const std::string item_id_;
  const int model_;
  const bool is_reported_;
  std::string text_;
  std::shared_ptr<tasks::LiveTranscriber> transcriber_;
};

}  // namespace quire::server::realtime
