#pragma once

#include <memory>
#include <vector>

#include "audio/channels/channel_reader.h"
#include "audio/source.h"

// Speakers who have a channel each, as on a recorded call or with a microphone for each.
namespace quire::audio {

struct ChannelVoice {
  std::size_t channel;
  // [channel]: the share of another voice's power that this channel picks up.
  std::vector<float> bleed;
};

// Reads a track to learn which channels have a voice of their own, and not a copy of another's.
class VoiceSurvey {
 public:
  VoiceSurvey(Track track, VadModel model) : reader_(std::move(track), std::move(model)) {}

  // Reads up to 30 s more. False once it has ended.
  bool advance();
  double seconds() const { return seconds_of(samples_); }
  std::size_t channels() const { return tallies_.size(); }
  std::vector<ChannelVoice> voices() const;

 private:
  // Counts of the blocks in which one channel has speech.
  struct Tally {
    struct Listener {
      int quieter = 0;  // in which this other channel is the quieter
      int copies = 0;   // of those, in which it has the same sound
      float copy_decibels = 0;
    };
    int leading = 0;  // in which no louder channel has the same sound
    int own = 0;      // of those, in which no other has it nearly as loud
    std::vector<Listener> listeners;
  };

  void count(const ChannelBlock& block);

  ChannelReader reader_;
  std::uint64_t samples_ = 0;
  std::vector<Tally> tallies_;  // [channel]
};

// The voice's channel, silenced wherever it holds no more than it picks up of the others.
std::unique_ptr<Source> voice_source(Track track, ChannelVoice voice);

}  // namespace quire::audio
