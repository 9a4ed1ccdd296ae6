#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace quire::cli {

// Where `quire transcribe --live` gets its audio: mono, at kAsrRate. It ends when the process is interrupted.
class LiveInput {
 public:
  virtual ~LiveInput() = default;

  // Waits for the next few samples. None at the end.
  virtual std::vector<std::int16_t> read() = 0;
  // What went wrong with the audio so far, if anything.
  virtual std::optional<std::string> damage() const = 0;
};

// It records from the first read().
std::unique_ptr<LiveInput> open_microphone(const std::string& device);
// A file, a named pipe, or "-" for standard input.
std::unique_ptr<LiveInput> open_stream(const std::string& name, std::optional<int> track);

}  // namespace quire::cli
