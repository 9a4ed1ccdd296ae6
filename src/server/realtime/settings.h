#pragma once

#include <optional>
#include <string>

#include "audio/codec/encoder.h"
#include "runtime/service.h"
#include "server/http/http.h"
#include "server/openai/voice_fields.h"
#include "tasks/asr/live/live_pace.h"
#include "tasks/voice/voice_turn.h"

namespace quire::server::realtime {

// Of instructions, of the tools, of one item, and of all the items that a session remembers.
inline constexpr Bytes kMaxTextBytes = 256 * kKiB;

struct AudioFormat {
  audio::Encoding encoding = audio::Encoding::pcm;

  int rate() const { return encoding == audio::Encoding::pcm ? kPcmRate : 8'000; }
  int sample_bytes() const { return encoding == audio::Encoding::pcm ? 2 : 1; }
  Json describe() const;
  bool operator==(const AudioFormat&) const = default;
};

struct TurnDetection {
  double threshold = 0.5;
  int prefix_padding_ms = 300;
  int silence_duration_ms = 500;
  bool create_response = true;
  bool interrupt_response = true;
  std::optional<int> idle_timeout_ms;
  std::optional<std::string> eagerness;  // that silence_duration_ms was chosen by
};

struct NoiseReduction {
  std::string type;  // near_field or far_field
  double strength = 1;

  float decibels() const;
};

// What a session sets for all its responses, and response.create for one.
struct ResponseSettings {
  std::string instructions;
  bool spoken = true;
  std::optional<int> max_tokens;
  AudioFormat format;
  std::string voice_name = "alloy";
  tasks::Voice voice;
  tasks::ToolOffer tools;
  Bytes tool_text_bytes = 0;  // of the tools as JSON text
  Bytes tool_tree_bytes = 0;  // and once that is parsed

  // Takes the fields that are present.
  void update(const Fields& fields, const tasks::TtsEngine& tts);
  // The fields that a session and a response both show.
  Json describe() const;
};

struct SessionSettings {
  // From the handshake's `model` and `intent`.
  SessionSettings(const RequestHead& head, const runtime::Service& service);

  // Takes the fields that are present. After an error it is half changed, so update a copy.
  void update(const Fields& session, const runtime::Service& service, const tasks::TtsEngine& tts);
  Json describe(const std::string& id) const;
  // Null unless it happens to be loaded. Let go of it soon.
  std::shared_ptr<const runtime::AsrModel> loaded_asr_model(const runtime::Service& service) const;
  // The memory that a client's texts take.
  Bytes text_bytes() const;
  bool sends_transcripts() const { return asr_model != nullptr && (reports_transcripts || transcription_only); }

  bool transcription_only = false;
  runtime::ListedModelPtr text_model;  // either is null when the server has none
  runtime::ListedModelPtr asr_model;
  AudioFormat input_format;
  tasks::HearingOptions hearing;
  std::optional<tasks::LivePace> delay;
  bool reports_transcripts = true;
  std::optional<NoiseReduction> noise_reduction;
  tasks::Truncation truncation;
  std::optional<TurnDetection> turn_detection = TurnDetection{};
  ResponseSettings response;

 private:
  void update_transcription(const Fields& input, const runtime::Service& service);
  Json describe_input() const;

  bool client_set_turn_detection_ = false;
};

}  // namespace quire::server::realtime
