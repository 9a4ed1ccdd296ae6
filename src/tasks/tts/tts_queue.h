#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "base/executor.h"
#include "tasks/tts/speaking_plan.h"

namespace quire::tasks {

class QueuedTtsStream;

using VoiceUses = std::vector<std::shared_ptr<runtime::ModelUse>>;

// Chunks that may be ready and unheard, beside one for each job.
constexpr int kSpareChunks = 2;

// One mutex guards the queue and the state of every stream. It is never held during synthesis or in a sink.
class TtsQueue : public std::enable_shared_from_this<TtsQueue> {
 public:
  TtsQueue(const TtsOptions& options, const audio::Synthesiser& synthesiser)
      : stream(options.stream),
        lookahead(options.jobs + kSpareChunks),
        synthesiser_(synthesiser),
        idle_workers_(options.jobs),
        workers_(options.jobs) {}

  // With the mutex held. Gives each idle worker a sentence of the stream that was served longest ago.
  void start_ready_jobs();
  // Both are as in TtsEngine. The stream keeps `uses` until it ends.
  std::shared_ptr<TtsStream> open(SpeakingPlan plan, TtsSink sink, VoiceUses uses);
  void stop();

  const bool stream;
  const int lookahead;                  // chunks started and not yet acknowledged, per stream
  runtime::Service* service = nullptr;  // that has the Piper voices
  std::mutex mutex;
  std::list<std::shared_ptr<QueuedTtsStream>> tts_streams;  // the one served longest ago is first

 private:
  const audio::Synthesiser& synthesiser_;
  int idle_workers_;
  bool stopped_ = false;
  Executor workers_;
};

}  // namespace quire::tasks
