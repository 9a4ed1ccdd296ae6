#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/service.h"
#include "tasks/asr/hearing.h"
#include "tasks/asr/live/live_text.h"
#include "tasks/voice/turn_memory.h"

namespace quire::tasks {

// What a transcriber takes beside its samples: mostly its speech detector.
inline constexpr Bytes kLiveTranscriberBytes = 256 * kKiB;

struct LiveOptions {
  int rate = audio::kAsrRate;  // of the samples
  HearingOptions hearing;
  LivePace pace = kUsualPace;
  float speech_threshold = audio::kSpeechStarts;  // as in TurnOptions
};

struct LiveEnding {
  std::string language;  // of most of the text; empty if the model does not say
  double seconds = 0;    // of all the audio
  std::optional<Error> error;
  std::vector<std::string> warnings;  // of the latest pass
};

// Each is called in a posted step, and never from within a call of the transcriber. Only `end` may destroy it.
struct LiveSink {
  // The pieces join to the transcript, and none is taken back. A piece that ends a phrase may be empty.
  std::function<void(const std::string& piece, bool ends_phrase)> text;
  // Once, after finish().
  std::function<void(const LiveEnding&)> end;
  // A partial pass was done, or else gave way to other work.
  std::function<void(bool done)> pass;
  // A partial pass failed, so no more text will come before finish().
  std::function<void(const Error&)> stalled;
  // There is room() again, after there was none.
  std::function<void()> room = [] {};
};

// Transcribes audio while it arrives, with any speech model. It has one pass in the engine at most, and holds the model
// and working memory only during a pass.
//
// A partial pass is spare work: it is left out unless the engine is idle and memory is free. Once a whole window of
// audio is held, the pass is an ordinary request, since the last pass would have to do that work anyway.
//
// Call it, and let go of it, only where the steps given to `post` cannot run meanwhile. To let go cancels its work.
class LiveTranscriber : public std::enable_shared_from_this<LiveTranscriber> {
 public:
  LiveTranscriber(runtime::Service& service, runtime::ListedModelPtr model, LiveOptions options, Post post,
                  LiveSink sink);
  LiveTranscriber(const LiveTranscriber&) = delete;
  LiveTranscriber& operator=(const LiveTranscriber&) = delete;
  ~LiveTranscriber();

  // Takes any amount, but has no use for more than room().
  void feed(std::span<const std::int16_t> samples);
  // The audio ends with `rest`. The last pass waits for the model and for memory like any request. With nothing fed
  // before, the text is that of hear().
  void finish(std::vector<std::int16_t> rest = {});

  // The caller accounts for these: 2 bytes each, and 2 more in the copy for a pass.
  std::size_t held_samples() const { return text_.held_samples(); }
  std::size_t room() const { return text_.room(); }

 private:
  using Model = std::shared_ptr<const runtime::AsrModel>;  // which holds the pass's memory too

  // The pass that is waiting or in the engine.
  struct Running {
    LivePass pass;
    audio::Clip audio;
    std::shared_ptr<TurnMemory> memory;  // unless it is spare work
    std::shared_ptr<batch::Request> request;
  };

  void post(std::function<void(LiveTranscriber&)> step);
  void advance();
  void start_last_pass();
  void start(const LivePass& pass);
  bool start_as_spare_work();
  void start_as_request();
  std::shared_ptr<batch::Request> open_request() const;
  bool model_is_loaded() const;
  HearingOptions options_for(const runtime::AsrModel& model) const;
  void submit(const Model& model, std::shared_ptr<batch::Request> request);
  void take(const Heard& heard);
  void take_failure(const Error& error);
  void send(const std::string& piece, bool ends_phrase) const;
  void end(std::optional<Error> error);
  void cancel_pass();

  runtime::Service& service_;
  const runtime::ListedModelPtr model_;
  const LiveOptions options_;
  const Post post_;
  const LiveSink sink_;
  LiveText text_;
  std::shared_ptr<Running> running_;
  std::vector<std::string> warnings_;
  bool has_started_a_pass_ = false;
  bool stalled_ = false;
  bool finishing_ = false;
};

}  // namespace quire::tasks
