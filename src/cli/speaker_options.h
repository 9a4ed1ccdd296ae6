#pragma once

#include "cli/options.h"
#include "tasks/speaker.h"

namespace quire::cli {

// For whatever speaks.
struct SpeakerFlags {
  void declare(Options& options) {
    options.value("voice-file", "FILE", "Open JTalk's voice, a .htsvoice (default: one under /usr/share/hts-voice)",
                  text_into(chosen_.synthesiser.voice_file));
    options.value("voice-dictionary", "FOLDER", "Open JTalk's dictionary (default: Debian's naist-jdic)",
                  text_into(chosen_.synthesiser.dictionary));
    options.flag("no-speech-stream", "Start synthesis only when the whole reply is written", no_stream_);
    options.value("speech-jobs", "N", "Sentences synthesised at once (default 2)", integer_into(chosen_.jobs, 1, 16));
  }

  tasks::SpeakerOptions options() const { return {chosen_.synthesiser, chosen_.jobs, !no_stream_}; }

 private:
  tasks::SpeakerOptions chosen_;
  bool no_stream_ = false;
};

}  // namespace quire::cli
