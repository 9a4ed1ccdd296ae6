#include "cli/transcribe/live_input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "audio/clip.h"
#include "audio/codec/stream_decoder.h"
#include "audio/device/sound_card.h"
#include "base/error.h"
#include "cli/io/files.h"
#include "cli/io/interruption.h"

namespace quire::cli {
namespace {

class MicrophoneInput final : public LiveInput {
 public:
  explicit MicrophoneInput(const std::string& device) : capture_(device, audio::kAsrRate) {}

  std::vector<std::int16_t> read() override {
    if (Interruption::interrupted()) return {};
    if (!std::exchange(started_, true)) {
      capture_.start();
      fmt::print(stderr, "Listening. Press Ctrl-C to stop.\n");
    }
    std::vector<std::int16_t> block(audio::kAsrRate / 50);
    capture_.read(block);
    return block;
  }

  std::optional<std::string> damage() const override {
    if (capture_.overruns() == 0) return std::nullopt;
    return fmt::format("the sound card dropped samples {} times", capture_.overruns());
  }

 private:
  audio::Capture capture_;
  bool started_ = false;
};

class StreamInput final : public LiveInput {
 public:
  StreamInput(File file, std::optional<int> track) : file_(std::move(file)), track_(track) {
    // A recorder goes on while the model loads, and loses what the pipe cannot hold. This is the most that Linux allows
    // by default. It fails harmlessly for what is not a pipe.
    fcntl(file_.descriptor(), F_SETPIPE_SZ, static_cast<int>(kMiB));
  }

  std::vector<std::int16_t> read() override try {
    if (!decoder_) decoder_.emplace(std::bind_front(&StreamInput::read_bytes, this), track_);
    return audio::to_clip(decoder_->read(), audio::kAsrRate).samples;
  } catch (const Error& error) {
    if (Interruption::interrupted()) return {};
    const char* advice = decoder_ ? "" : ". Raw samples need a WAV header, as from `ffmpeg -f wav` or `arecord -t wav`";
    fail(error.fault(), "{}: {}{}", file_.name(), error.what(), advice);
  }

  std::optional<std::string> damage() const override {
    if (!decoder_ || decoder_->damaged_packets() == 0) return std::nullopt;
    return fmt::format("{} packets of {} could not be decoded", decoder_->damaged_packets(), file_.name());
  }

 private:
  std::size_t read_bytes(void* out, std::size_t most) const {
    constexpr int kInterruptionCheckMs = 100;
    while (!Interruption::interrupted()) {
      pollfd input{file_.descriptor(), POLLIN, 0};
      if (poll(&input, 1, kInterruptionCheckMs) <= 0) continue;
      const ssize_t count = ::read(file_.descriptor(), out, most);
      if (count >= 0) return count;
      if (errno != EINTR && errno != EAGAIN) reject("cannot read it: {}", std::generic_category().message(errno));
    }
    return 0;
  }

  const File file_;
  const std::optional<int> track_;
  std::optional<audio::StreamDecoder> decoder_;
};

}  // namespace

std::unique_ptr<LiveInput> open_microphone(const std::string& device) {
  return std::make_unique<MicrophoneInput>(device);
}

std::unique_ptr<LiveInput> open_stream(const std::string& name, std::optional<int> track) {
  return std::make_unique<StreamInput>(open_input(name), track);
}

}  // namespace quire::cli
