#pragma once

#include "cli/options/options.h"
#include "runtime/service_options.h"
#include "tasks/tts/tts_engine.h"

namespace quire::cli {

// The memory plan sets a synthesiser's share aside for each job.
struct TtsJobsFlag {
  void declare(Options& options) {
    options.value("speech-jobs", "N",
                  "The number of sentences that are synthesised at once. Each sets 32MiB aside. Default: 2, or 1 under "
                  "a --memory-limit below 512MiB.",
                  integer_into(asked_, 1, 16));
  }

  int reserve_in(runtime::ServiceOptions& service) const {
    // Below this, a second share would take much of the KV pool.
    constexpr Bytes kTightLimit = 512 * kMiB;
    service.tts_jobs = asked_.value_or(service.memory_limit.value_or(kTightLimit) < kTightLimit ? 1 : 2);
    return service.tts_jobs;
  }

 private:
  std::optional<int> asked_;
};

// For whatever speaks.
struct TtsFlags {
  void declare(Options& options) {
    options.group("Speech synthesis");
    options.value("voice-file", "FILE",
                  "Open JTalk's .htsvoice file, for Japanese. Default: the first under /usr/share/hts-voice.",
                  text_into(chosen_.synthesiser.voice_file));
    options.value("voice-dictionary", "FOLDER", "Open JTalk's dictionary, for Japanese. Default: Debian's naist-jdic.",
                  text_into(chosen_.synthesiser.dictionary));
    options.flag("no-speech-stream",
                 "Start to speak only when the whole reply is written, and not after its first sentence.", no_stream_);
    jobs_.declare(options);
  }

  // Call it before options(), and before the service is loaded.
  void reserve_in(runtime::ServiceOptions& service) { chosen_.jobs = jobs_.reserve_in(service); }

  tasks::TtsOptions options() const { return {chosen_.synthesiser, chosen_.jobs, !no_stream_}; }

 private:
  tasks::TtsOptions chosen_;
  TtsJobsFlag jobs_;
  bool no_stream_ = false;
};

}  // namespace quire::cli
