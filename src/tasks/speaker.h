#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "audio/synthesiser.h"
#include "base/error.h"

namespace quire::tasks {

struct SpeakerOptions {
  audio::SynthesiserOptions synthesiser;
  int jobs = 2;        // children at once, in the whole process
  bool stream = true;  // false: synthesis waits for the whole text
};

struct Voice {
  std::optional<std::string> language;  // empty: each sentence's script decides
  std::string likely_language;          // where the script does not: what the user spoke, or empty for English
  std::string variant;                  // espeak-ng's
  float speed = 1;
};

struct SpeechChunk {
  std::string text;    // the chunks' texts join to exactly what was added
  std::string spoken;  // what is read aloud of it
  audio::Clip audio;   // at the synthesiser's own rate; empty with nothing to say, or with an error
  std::optional<Error> error;
  double synthesis_seconds = 0;
  bool last = false;
};

// Called in order and one at a time, on the speaker's threads. It must not throw.
using SpeechSink = std::function<void(SpeechChunk)>;

// One text on its way to speech. No call waits for synthesis. Safe from any thread.
class Utterance {
 public:
  virtual ~Utterance() = default;
  virtual void add(std::string_view text) = 0;
  // A chunk marked `last` will come.
  virtual void finish() = 0;
  // The listener is done with one chunk. Synthesis runs only a few ahead of that, which bounds the audio in memory.
  virtual void acknowledge() = 0;
  // Kills its children and drops its chunks, but for one that the sink may be taking now.
  virtual void cancel() = 0;
};

class SpeechQueue;

// Speaks sentences as they are finished. Utterances take turns, a sentence at a time.
class Speaker {
 public:
  explicit Speaker(const SpeakerOptions& options);
  ~Speaker() { stop(); }

  // One of OpenAI's stock names, or a language code such as "ja" or "fr". Throws `invalid`.
  Voice voice_named(std::string_view name) const;
  void require_japanese_voice() const { synthesiser_.require_japanese_voice(); }

  // The speaker holds the utterance until its last chunk, or until it is cancelled.
  std::shared_ptr<Utterance> open(Voice voice, SpeechSink sink);
  // Cancels every utterance and joins the threads, so no sink runs afterwards. open() then throws `unavailable`.
  void stop();

 private:
  audio::Synthesiser synthesiser_;
  std::shared_ptr<SpeechQueue> queue_;
  std::vector<std::jthread> workers_;
};

}  // namespace quire::tasks
