#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audio/tts/synthesiser.h"
#include "base/error.h"
#include "runtime/registry/listed_model.h"

namespace quire::runtime {
class ModelUse;
class Service;
}  // namespace quire::runtime

namespace quire::tasks {

struct TtsOptions {
  audio::SynthesiserOptions synthesiser;
  int jobs = 2;        // sentences at once, in the whole process
  bool stream = true;  // false: synthesis waits for the whole text
};

struct Voice {
  // Each is used for the scripts that it is written in. Other scripts get a voice of their own.
  std::optional<std::string> language;  // the one that was asked for
  std::string likely_language;          // without that: what the user spoke, which may have no voice
  std::string variant;                  // espeak-ng's
  float speed = 1;
  std::string han_language;       // "ja" or "zh" when the whole text is known and shows which
  runtime::ListedModelPtr model;  // the Piper voice that was asked for, which speaks its own language
  // Set by a listener that waits for the first sound. A Piper voice then sends its first sentence in pieces, at this
  // rate.
  std::optional<int> early_rate;
};

// One entry of a list from which users choose.
struct OfferedVoice {
  enum class Maker { piper, open_jtalk, espeak };

  std::string name;      // as voice_named() takes it
  std::string language;  // a lower-case code, with its region if it has one: "en-us", "de"
  Maker maker;
};

struct TtsChunk {
  std::string text;    // the chunks' texts join to exactly what was added
  std::string spoken;  // what is read aloud of it
  audio::Clip audio;   // at the synthesiser's own rate; empty with nothing to say, or with an error
  std::optional<Error> error;
  double synthesis_seconds = 0;
  bool last = false;
  // Only with Voice::early_rate: the next chunk goes on with the same sentence, and this one is not to be acknowledged.
  bool is_piece = false;
};

// Called in order and one at a time, on the TTS engine's threads. It must not throw.
using TtsSink = std::function<void(TtsChunk)>;

// One text on its way to speech. No call waits for synthesis. Safe from any thread.
class TtsStream {
 public:
  virtual ~TtsStream() = default;
  virtual void add(std::string_view text) = 0;
  // A chunk marked `last` will come.
  virtual void finish() = 0;
  // The listener is done with one chunk. Synthesis runs only a few ahead of that, which bounds the audio in memory.
  virtual void acknowledge() = 0;
  // Kills its children and drops its chunks, but for one that the sink may be taking now.
  virtual void cancel() = 0;
};

// What a text will need.
struct Rehearsal {
  bool has_japanese = false;
  runtime::ListedModels models;  // the Piper voices
};

class TtsQueue;

// Speaks sentences as they are finished. Streams take turns, a sentence at a time.
class TtsEngine {
 public:
  explicit TtsEngine(const TtsOptions& options);
  ~TtsEngine() { stop(); }

  // Its Piper voices speak from now on, and a stream waits for one that must be loaded. Call it before any stream is
  // opened. The service must last until stop().
  void use_voices_of(runtime::Service& service);

  // The most natural first. It may run a child and read the downloads, so it is for worker threads.
  std::vector<OfferedVoice> voices() const;
  // A Piper voice's name, one of OpenAI's stock names, or a language code such as "ja" or "fr". Throws `invalid`.
  Voice voice_named(std::string_view name) const;
  // Has the Piper voice of that name speak its language, unless `voice` was named for another. Clients send models'
  // names unasked, so any other name changes nothing, but for one that is spelled as a voice's: that throws
  // `not_found`.
  void prefer_model(Voice& voice, const std::string& name) const;
  // Makes `voice` speak a language: a code, a regional code or a name. Empty or "auto" leaves it as it is. Throws
  // `invalid` when no voice speaks the language, or `voice` was named for another.
  void set_language(Voice& voice, std::string_view typed) const;
  // For a text that is known whole: throws what any of its sentences would be refused for, and lets all of it decide
  // between Chinese and Japanese.
  Rehearsal rehearse(Voice& voice, std::string_view text) const;

  // The TTS engine holds the stream until its last chunk, or until it is cancelled. A caller that holds the text's one
  // Piper voice must give its `use`: a second one could wait for the first to end.
  std::shared_ptr<TtsStream> open(Voice voice, TtsSink sink, std::shared_ptr<runtime::ModelUse> use = {});
  // Cancels every stream and joins the threads, so no sink runs afterwards. open() then throws `unavailable`.
  void stop();

 private:
  std::optional<std::string> spoken_language(const std::string& code) const;

  audio::Synthesiser synthesiser_;
  std::shared_ptr<TtsQueue> queue_;
};

}  // namespace quire::tasks
