#include "audio/device/sound_card.h"

#include <alsa/asoundlib.h>

#include "base/error.h"

namespace quire::audio {
namespace {

// ALSA makes four periods of this. Draining pads to a period, and the cue is a whole number of them.
constexpr unsigned kSoundBufferMicroseconds = 200'000;

void ignore_alsa_message(const char*, int, const char*, int, const char*, ...) {}

}  // namespace

SoundStream::SoundStream(const std::string& device, bool capture, int rate)
    : name_(fmt::format("{} device '{}'", capture ? "capture" : "playback", device)),
      rate_(rate),
      pcm_(nullptr, snd_pcm_close) {
  // The library would print several lines of its own for each failure.
  snd_lib_error_set_handler(ignore_alsa_message);
  snd_pcm_t* opened = nullptr;
  // Opened without blocking, so that a device in use is an error and not a wait.
  check(snd_pcm_open(&opened, device.c_str(), capture ? SND_PCM_STREAM_CAPTURE : SND_PCM_STREAM_PLAYBACK,
                     SND_PCM_NONBLOCK));
  pcm_.reset(opened);
  check(snd_pcm_nonblock(opened, 0));
  check(snd_pcm_set_params(opened, SND_PCM_FORMAT_S16, SND_PCM_ACCESS_RW_INTERLEAVED, /*channels=*/1, rate,
                           /*soft_resample=*/1, kSoundBufferMicroseconds));
}

void SoundStream::check(long code) const {
  if (code < 0) fail(Fault::unavailable, "cannot use the ALSA {}: {}", name_, snd_strerror(static_cast<int>(code)));
}

void Playback::write(std::span<const std::int16_t> samples) {
  while (!samples.empty()) {
    const snd_pcm_sframes_t count = snd_pcm_writei(pcm(), samples.data(), samples.size());
    if (count < 0) {
      check(snd_pcm_recover(pcm(), static_cast<int>(count), /*silent=*/1));
    } else {
      samples = samples.subspan(count);
    }
  }
}

void Playback::drain() {
  // An underrun means that everything has been played already.
  if (const int code = snd_pcm_drain(pcm()); code != -EPIPE && code != -EINTR) check(code);
  check(snd_pcm_drop(pcm()));
  check(snd_pcm_prepare(pcm()));
}

void Capture::start() { check(snd_pcm_start(pcm())); }

void Capture::read(std::span<std::int16_t> samples) {
  while (!samples.empty()) {
    const snd_pcm_sframes_t count = snd_pcm_readi(pcm(), samples.data(), samples.size());
    if (count >= 0) {
      samples = samples.subspan(count);
    } else if (count != -EINTR) {
      ++overruns_;
      check(snd_pcm_recover(pcm(), static_cast<int>(count), /*silent=*/1));
      // A read smaller than the start threshold would wait for ever on a stream that is only prepared.
      if (snd_pcm_state(pcm()) == SND_PCM_STATE_PREPARED) start();
    }
  }
}

}  // namespace quire::audio
