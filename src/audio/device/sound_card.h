#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

struct _snd_pcm;

namespace quire::audio {

// An ALSA stream of mono 16-bit samples. Every failure is an Error that names the device.
class SoundStream {
 public:
  int rate() const { return rate_; }

 protected:
  SoundStream(const std::string& device, bool capture, int rate);
  void check(long code) const;
  _snd_pcm* pcm() const { return pcm_.get(); }

 private:
  std::string name_;
  int rate_;
  std::unique_ptr<_snd_pcm, int (*)(_snd_pcm*)> pcm_;
};

class Playback : public SoundStream {
 public:
  Playback(const std::string& device, int rate) : SoundStream(device, /*capture=*/false, rate) {}

  // Returns once the last sample is queued. A gap since the previous call is no error.
  void write(std::span<const std::int16_t> samples);
  // Returns once the last sample has been played.
  void drain();
};

// Records from start() until it is destroyed. Opening is the slow part, so it can be done ahead.
class Capture : public SoundStream {
 public:
  Capture(const std::string& device, int rate) : SoundStream(device, /*capture=*/true, rate) {}

  void start();
  void read(std::span<std::int16_t> samples);
  // How often samples were lost because nobody read them in time.
  int overruns() const { return overruns_; }

 private:
  int overruns_ = 0;
};

}  // namespace quire::audio
