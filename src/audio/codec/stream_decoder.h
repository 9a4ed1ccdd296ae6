#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "audio/samples.h"

namespace quire::audio {

// Bytes that can be read only once. It waits for at least one and gives how many it put in `out`, or 0 at the end.
using ByteStream = std::function<std::size_t(void* out, std::size_t most)>;

// Decodes audio as it comes through a pipe, for any length of time, whatever length its header claims.
class StreamDecoder {
 public:
  // Waits for the header. Throws `invalid`, with the cause, when that is not of audio. `track` is as in Track.
  StreamDecoder(ByteStream bytes, std::optional<int> track);
  ~StreamDecoder();

  // The next few samples, as the mean of the channels at kAsrRate. None only at the end.
  Samples read();
  // That were left out because they could not be decoded.
  int damaged_packets() const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace quire::audio
