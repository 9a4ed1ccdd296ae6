#include "tasks/asr/tracks.h"

#include "audio/channels/voices.h"
#include "base/error.h"

namespace quire::tasks {
namespace {

class OneTrack : public Tracks {
 public:
  explicit OneTrack(std::unique_ptr<audio::Source> source) : source_(std::move(source)) {}

  bool has_more() const override { return source_ != nullptr; }
  std::unique_ptr<audio::Source> next() override { return std::move(source_); }

 private:
  std::unique_ptr<audio::Source> source_;
};

class SpeakerTracks : public Tracks {
 public:
  SpeakerTracks(audio::Track track, audio::VadModel model)
      : track_(std::move(track)), survey_(std::in_place, track_, std::move(model)) {}

  bool has_more() const override { return survey_ || given_ < voices_.size(); }

  std::unique_ptr<audio::Source> next() override {
    if (!survey_) {
      ++given_;
      return audio::voice_source(track_, voices_[given_ - 1]);
    }
    const bool goes_on = survey_->advance();
    check_recording_length(survey_->seconds());
    if (survey_->channels() < 2) refuse("has only one channel");
    if (goes_on) return nullptr;
    voices_ = survey_->voices();
    survey_.reset();
    if (voices_.size() < 2) refuse("does not have different voices on its channels");
    return nullptr;
  }

 private:
  [[noreturn]] static void refuse(std::string_view cause) {
    throw Error(Fault::invalid,
                fmt::format("diarized_json tells speakers apart by channel, as on a recorded call, and this audio {}: "
                            "use verbose_json, which has no speaker labels",
                            cause),
                "response_format");
  }

  audio::Track track_;
  std::optional<audio::VoiceSurvey> survey_;  // until it has ended
  std::vector<audio::ChannelVoice> voices_;
  std::size_t given_ = 0;
};

}  // namespace

void check_recording_length(double seconds) {
  if (seconds > kMaxRecordingHours * 3600) {
    fail(Fault::too_large, "the recording is longer than the limit of {} hours", kMaxRecordingHours);
  }
}

std::unique_ptr<Tracks> one_track(std::unique_ptr<audio::Source> source) {
  return std::make_unique<OneTrack>(std::move(source));
}

std::unique_ptr<Tracks> speaker_tracks(audio::Track track, audio::VadModel model) {
  return std::make_unique<SpeakerTracks>(std::move(track), std::move(model));
}

}  // namespace quire::tasks
