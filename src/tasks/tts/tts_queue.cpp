#include "tasks/tts/tts_queue.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <map>

#include "runtime/service.h"
#include "tasks/tts/early_sound.h"
#include "tasks/tts/speakable.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// Bounds the memory of a chunk. Slow speech is cut shorter, so only a run of symbols that are spelled out gets here.
constexpr int kLongestChunkSeconds = 120;

// A Piper voice ends a sentence with hardly any silence.
constexpr double kSentencePauseSeconds = 0.2;

struct TtsJob {
  int index;
  TtsChunk chunk;
  std::deque<VoicedRun> runs;  // that are yet to be spoken
  bool is_opening = false;     // the first with something to say
  bool follows_sentence = false;
  bool uses_piper = false;
  std::shared_ptr<runtime::ModelUse> use;  // of the voice that speaks now, or that spoke last
};

// As against a chunk that was cut between two words of a long sentence.
bool ends_in_pause(const TtsChunk& chunk) {
  return chunk.text.ends_with('\n') || !text::is_letter_or_digit(text::last_character(chunk.spoken).code);
}

// Since `start`, which becomes now.
double lap_seconds(std::chrono::steady_clock::time_point& start) {
  const auto earlier = std::exchange(start, std::chrono::steady_clock::now());
  return std::chrono::duration<double>(start - earlier).count();
}

}  // namespace

class QueuedTtsStream : public TtsStream, public std::enable_shared_from_this<QueuedTtsStream> {
 public:
  QueuedTtsStream(std::shared_ptr<TtsQueue> queue, SpeakingPlan plan, TtsSink sink, VoiceUses uses)
      : queue_(std::move(queue)),
        plan_(std::move(plan)),
        sink_(std::make_shared<TtsSink>(std::move(sink))),
        kept_uses_(std::move(uses)) {}

  void add(std::string_view text) override {
    const std::lock_guard lock(queue_->mutex);
    if (finished_) return;
    enqueue(plan_.sentences.add(text));
    queue_->start_ready_jobs();
  }

  void finish() override {
    const std::lock_guard lock(queue_->mutex);
    if (std::exchange(finished_, true)) return;
    enqueue(plan_.sentences.finish());
    waiting_.back().chunk.last = true;
    queue_->start_ready_jobs();
  }

  void acknowledge() override {
    const std::lock_guard lock(queue_->mutex);
    ++acknowledged_;
    queue_->start_ready_jobs();
  }

  void cancel() override {
    // Released after the lock: the sink may own whatever owns this stream.
    std::shared_ptr<TtsSink> sink;
    VoiceUses uses;
    std::deque<TtsJob> dropped;
    const std::lock_guard lock(queue_->mutex);
    sink.swap(sink_);
    uses.swap(kept_uses_);
    finished_ = true;
    stop_.request_stop();
    dropped.swap(waiting_);
    queue_->tts_streams.remove_if([this](const auto& one) { return one.get() == this; });
  }

  // These two are called with the mutex held.
  bool has_job() const {
    if (waiting_.empty() || awaits_model_ || (waiting_[0].uses_piper && is_in_engine_)) return false;
    return (queue_->stream || finished_) && waiting_[0].index < acknowledged_ + queue_->lookahead;
  }

  TtsJob take_job() {
    TtsJob job = std::move(waiting_.front());
    waiting_.pop_front();
    is_in_engine_ |= job.uses_piper;
    return job;
  }

  void run(TtsJob job, const audio::Synthesiser& synthesiser) {
    TtsChunk& chunk = job.chunk;
    auto start = std::chrono::steady_clock::now();
    const bool has_words = !job.runs.empty();
    try {
      while (!job.runs.empty() && has_its_model(job)) speak_next_run(job, synthesiser);
      if (job.runs.empty()) chunk.audio = at_speed(std::move(chunk.audio), plan_.voice.speed);
    } catch (const std::exception& exception) {
      give_up(job, as_error(exception));
    }
    if (has_words) chunk.synthesis_seconds += lap_seconds(start);
    if (!job.runs.empty()) return await_model(std::move(job));
    if (job.uses_piper) leave_engine(std::move(job.use));
    deliver(job.index, std::move(chunk));
  }

 private:
  // A voice that is to be unloaded takes no new use, so the next sentence gets this one. A stream that waits for text
  // keeps none, since whatever writes that text may need the memory.
  void leave_engine(std::shared_ptr<runtime::ModelUse> use) {
    const std::lock_guard lock(queue_->mutex);
    const auto next = std::ranges::find_if(waiting_, &TtsJob::uses_piper);
    if (next != waiting_.end() && !next->use) next->use = std::move(use);
    is_in_engine_ = false;
    queue_->start_ready_jobs();
  }

  static void give_up(TtsJob& job, const Error& error) {
    job.chunk.error = error;
    job.chunk.audio = {};
    job.runs.clear();
    job.use.reset();
  }

  std::shared_ptr<runtime::ModelUse> use_of(const runtime::ListedModelPtr& model) const {
    std::unique_lock lock(queue_->mutex);
    for (const auto& use : kept_uses_) {
      if (use->listed().index == model->index) return use;
    }
    lock.unlock();
    return queue_->service->use(model);
  }

  // A job holds one model at a time, so that it never waits for one while it keeps another in the way.
  bool has_its_model(TtsJob& job) const {
    const runtime::ListedModelPtr& model = job.runs.front().model;
    if (!model) return true;
    if (!job.use || job.use->listed().index != model->index) job.use = use_of(model);
    return job.use->try_begin() != nullptr;
  }

  // The job goes back to the head of the stream, and its worker serves others meanwhile.
  void await_model(TtsJob job) {
    const std::lock_guard lock(queue_->mutex);
    if (!sink_) return;
    job.use->wait([weak = weak_from_this()](const std::optional<Error>& failure) {
      if (const auto self = weak.lock()) self->resume(failure);
    });
    awaits_model_ = true;
    is_in_engine_ = false;
    waiting_.push_front(std::move(job));
  }

  void resume(const std::optional<Error>& failure) {
    const std::lock_guard lock(queue_->mutex);
    if (!sink_) return;
    if (failure) give_up(waiting_.front(), *failure);
    awaits_model_ = false;
    queue_->start_ready_jobs();
  }

  // Returns what it has not sent ahead.
  audio::Clip speak_with_model(TtsJob& job, const audio::Synthesiser& synthesiser) {
    std::string text = job.runs.front().run.text;
    // Without a mark, the voice would fall as at the end of a sentence.
    if (job.runs.size() == 1 && !job.chunk.last && !ends_in_pause(job.chunk)) text += ',';
    const auto speak = [&](const std::function<void(const audio::Clip&)>& listener) {
      return speak_with_piper(*job.use->try_begin(), queue_->service->engine(), synthesiser, text, kLongestChunkSeconds,
                              stop_.get_token(), listener);
    };
    const bool is_whole_chunk = job.runs.size() == 1 && job.chunk.audio.samples.empty();
    if (!plan_.voice.early_rate || !job.is_opening || !is_whole_chunk || plan_.voice.speed != 1) return speak({});
    EarlySound early(*plan_.voice.early_rate);
    auto start = std::chrono::steady_clock::now();
    speak([&](const audio::Clip& passage) {
      early.add(passage, lap_seconds(start));
      if (const std::shared_ptr<TtsSink> sink = early.may_play() ? sink_if_next(job.index) : nullptr)
        (*sink)({.text = std::exchange(job.chunk.text, {}), .audio = early.take(/*is_last=*/false), .is_piece = true});
    });
    return early.take(/*is_last=*/true);
  }

  // No other thread calls the sink until that chunk is delivered.
  std::shared_ptr<TtsSink> sink_if_next(int index) const {
    const std::lock_guard lock(queue_->mutex);
    return delivered_ == index ? sink_ : nullptr;
  }

  void speak_next_run(TtsJob& job, const audio::Synthesiser& synthesiser) {
    const LanguageRun& run = job.runs.front().run;
    const std::stop_token stop = stop_.get_token();
    audio::Clip part;
    if (job.runs.front().model) {
      part = speak_with_model(job, synthesiser);
      if (job.follows_sentence)
        part.samples.insert(part.samples.begin(), std::lround(kSentencePauseSeconds * part.rate), 0);
    } else {
      std::string language = run.language;
      // Whisper hears languages that espeak-ng does not speak.
      if (language == plan_.voice.likely_language && language != audio::kJapanese) {
        language = espeak_language(synthesiser, language).value_or(std::string(audio::kEnglish));
      }
      part = synthesiser.speak(run.text, language, {plan_.voice.variant, /*ends_sentence=*/job.runs.size() == 1}, stop);
    }
    append(job.chunk.audio, part);
    if (job.chunk.audio.seconds() / plan_.voice.speed > kLongestChunkSeconds) {
      reject("one sentence would take more than {} s to say", kLongestChunkSeconds);
    }
    job.follows_sentence = false;
    job.runs.pop_front();
  }

  void enqueue(std::vector<std::string> texts) {
    for (std::string& text : texts) {
      std::string spoken = speakable(text);
      waiting_.push_back({.index = added_, .chunk = {.text = std::move(text), .spoken = std::move(spoken)}});
      ++added_;
      TtsJob& job = waiting_.back();
      try {
        std::ranges::move(plan_.runs_of(job.chunk.spoken), std::back_inserter(job.runs));
        if (job.runs.empty()) continue;
        job.uses_piper = std::ranges::any_of(job.runs, [](const VoicedRun& run) { return run.model != nullptr; });
        job.is_opening = !std::exchange(has_spoken_, true);
        job.follows_sentence = std::exchange(is_between_sentences_, ends_in_pause(job.chunk));
      } catch (const Error& error) {
        job.chunk.error = error;
      }
    }
  }

  // `delivered_` moves on only after the sink returns, so no other thread finds a chunk to deliver meanwhile.
  void deliver(int index, TtsChunk chunk) {
    std::unique_lock lock(queue_->mutex);
    done_.emplace(index, std::move(chunk));
    while (sink_ && done_.contains(delivered_)) {
      TtsChunk next = std::move(done_.extract(delivered_).mapped());
      const bool last = next.last;
      std::shared_ptr<TtsSink> sink = sink_;
      lock.unlock();
      (*sink)(std::move(next));
      sink.reset();
      if (last) return cancel();
      lock.lock();
      ++delivered_;
    }
  }

  const std::shared_ptr<TtsQueue> queue_;
  SpeakingPlan plan_;
  std::shared_ptr<TtsSink> sink_;  // null once it has ended
  VoiceUses kept_uses_;
  std::stop_source stop_;
  std::deque<TtsJob> waiting_;
  std::map<int, TtsChunk> done_;  // ahead of their turn
  int added_ = 0;
  int delivered_ = 0;
  int acknowledged_ = 0;
  bool finished_ = false;
  bool has_spoken_ = false;
  bool is_between_sentences_ = false;
  // One sentence has all the compute threads, so a second beside it would only delay the first.
  bool is_in_engine_ = false;
  bool awaits_model_ = false;  // for the first of `waiting_`
};

void TtsQueue::start_ready_jobs() {
  while (idle_workers_ > 0) {
    const auto ready = std::ranges::find_if(tts_streams, &QueuedTtsStream::has_job);
    if (ready == tts_streams.end()) return;
    const std::shared_ptr<QueuedTtsStream> tts_stream = *ready;
    tts_streams.splice(tts_streams.end(), tts_streams, ready);
    --idle_workers_;
    workers_.post([this, tts_stream, job = tts_stream->take_job()]() mutable {
      tts_stream->run(std::move(job), synthesiser_);
      const std::lock_guard lock(mutex);
      ++idle_workers_;
      start_ready_jobs();
    });
  }
}

std::shared_ptr<TtsStream> TtsQueue::open(SpeakingPlan plan, TtsSink sink, VoiceUses uses) {
  auto tts_stream =
      std::make_shared<QueuedTtsStream>(shared_from_this(), std::move(plan), std::move(sink), std::move(uses));
  const std::lock_guard lock(mutex);
  if (stopped_) fail(Fault::unavailable, "the server is shutting down");
  tts_streams.push_front(tts_stream);
  return tts_stream;
}

void TtsQueue::stop() {
  std::unique_lock lock(mutex);
  stopped_ = true;
  const auto unfinished = tts_streams;
  lock.unlock();
  for (const auto& tts_stream : unfinished) tts_stream->cancel();
  workers_.join();
}

}  // namespace quire::tasks
