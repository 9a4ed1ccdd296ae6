#include "tasks/speaker.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>

#include "base/ascii.h"
#include "tasks/sentences.h"
#include "tasks/speakable.h"

namespace quire::tasks {

class QueuedUtterance;

// One mutex guards the queue and the state of every utterance. It is never held during synthesis or in a sink.
class SpeechQueue {
 public:
  std::mutex mutex;
  std::condition_variable_any changed;
  std::list<std::shared_ptr<QueuedUtterance>> utterances;  // the one served longest ago is first
  bool stream = true;
  bool stopped = false;
  int lookahead = 0;  // chunks started and not yet acknowledged, per utterance
};

namespace {

// Bounds the memory of a chunk. Slow speech is cut shorter, so only a run of symbols that are spelled out gets here.
constexpr int kLongestChunkSeconds = 120;

constexpr std::array<std::pair<std::string_view, std::string_view>, 14> kStockVoices{{
    {"", ""},
    {"alloy", ""},
    {"ash", "m2"},
    {"ballad", "m4"},
    {"cedar", "m7"},
    {"coral", "f2"},
    {"echo", "m3"},
    {"fable", "m5"},
    {"marin", "f5"},
    {"nova", "f3"},
    {"onyx", "m1"},
    {"sage", "f1"},
    {"shimmer", "f4"},
    {"verse", "m6"},
}};

struct SpeechJob {
  int index;
  SpeechChunk chunk;
  std::optional<std::string> script_language;
};

std::string choose_language(const audio::Synthesiser& synthesiser, const Voice& voice,
                            const std::optional<std::string>& by_script) {
  if (voice.language) return *voice.language;
  const std::string& likely = voice.likely_language;
  // Chinese is written in kanji too, and Ukrainian in Cyrillic: the language that the user spoke settles it.
  const bool shares_script = (by_script == "ja" && (likely == "zh" || likely == "yue")) ||
                             (by_script == "ru" && (likely == "uk" || likely == "bg" || likely == "sr")) ||
                             (by_script == "ar" && (likely == "fa" || likely == "ur"));
  if (by_script && !shares_script) return *by_script;
  // Open JTalk would spell Latin words out, so they are English even in a Japanese conversation.
  const bool usable =
      !likely.empty() && likely != "en" && likely != audio::kJapanese && synthesiser.espeak_speaks(likely);
  return usable ? likely : "en-us";
}

}  // namespace

class QueuedUtterance : public Utterance {
 public:
  QueuedUtterance(std::shared_ptr<SpeechQueue> queue, Voice voice, SpeechSink sink)
      : queue_(std::move(queue)),
        voice_(std::move(voice)),
        sink_(std::make_shared<SpeechSink>(std::move(sink))),
        splitter_(static_cast<int>(kLongestChunk * std::min(1.F, 2 * voice_.speed))) {}

  void add(std::string_view text) override {
    const std::lock_guard lock(queue_->mutex);
    if (!finished_) enqueue(splitter_.add(text));
  }

  void finish() override {
    const std::lock_guard lock(queue_->mutex);
    if (std::exchange(finished_, true)) return;
    enqueue(splitter_.finish());
    waiting_.back().chunk.last = true;
  }

  void acknowledge() override {
    const std::lock_guard lock(queue_->mutex);
    ++acknowledged_;
    queue_->changed.notify_all();
  }

  void cancel() override {
    // Released after the lock: the sink may own whatever owns this utterance.
    std::shared_ptr<SpeechSink> sink;
    const std::lock_guard lock(queue_->mutex);
    sink.swap(sink_);
    finished_ = true;
    stop_.request_stop();
    waiting_.clear();
    queue_->utterances.remove_if([this](const auto& one) { return one.get() == this; });
  }

  // These two are called with the mutex held.
  bool has_job() const {
    return !waiting_.empty() && (queue_->stream || finished_) && waiting_[0].index < acknowledged_ + queue_->lookahead;
  }

  SpeechJob take_job() {
    SpeechJob job = std::move(waiting_.front());
    waiting_.pop_front();
    return job;
  }

  void run(SpeechJob job, const audio::Synthesiser& synthesiser) {
    SpeechChunk& chunk = job.chunk;
    if (!chunk.spoken.empty()) {
      const auto start = std::chrono::steady_clock::now();
      try {
        const std::string language = choose_language(synthesiser, voice_, job.script_language);
        audio::Clip clip = synthesiser.speak(chunk.spoken, language, voice_.variant, stop_.get_token());
        if (clip.seconds() / voice_.speed > kLongestChunkSeconds) {
          reject("one sentence would take more than {} s to say", kLongestChunkSeconds);
        }
        chunk.audio = at_speed(std::move(clip), voice_.speed);
      } catch (const std::exception& exception) {
        chunk.error = as_error(exception);
      }
      chunk.synthesis_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    deliver(job.index, std::move(chunk));
  }

 private:
  void enqueue(std::vector<std::string> texts) {
    for (std::string& text : texts) {
      std::string spoken = speakable(text);
      // A bare number is read in the language of the sentence before it.
      if (has_letters(spoken)) script_language_ = language_of_script(spoken);
      waiting_.push_back({added_++, {std::move(text), std::move(spoken)}, script_language_});
    }
    if (!texts.empty()) queue_->changed.notify_all();
  }

  // `delivered_` moves on only after the sink returns, so no other thread finds a chunk to deliver meanwhile.
  void deliver(int index, SpeechChunk chunk) {
    std::unique_lock lock(queue_->mutex);
    done_.emplace(index, std::move(chunk));
    while (sink_ && done_.contains(delivered_)) {
      SpeechChunk next = std::move(done_.extract(delivered_).mapped());
      const bool last = next.last;
      std::shared_ptr<SpeechSink> sink = sink_;
      lock.unlock();
      (*sink)(std::move(next));
      sink.reset();
      if (last) return cancel();
      lock.lock();
      ++delivered_;
    }
  }

  const std::shared_ptr<SpeechQueue> queue_;
  const Voice voice_;
  std::shared_ptr<SpeechSink> sink_;  // null once it has ended
  std::stop_source stop_;
  SentenceSplitter splitter_;
  std::optional<std::string> script_language_;
  std::deque<SpeechJob> waiting_;
  std::map<int, SpeechChunk> done_;  // ahead of their turn
  int added_ = 0;
  int delivered_ = 0;
  int acknowledged_ = 0;
  bool finished_ = false;
};

namespace {

void serve_speech_queue(const std::stop_token& stop, SpeechQueue& queue, const audio::Synthesiser& synthesiser) {
  while (true) {
    std::unique_lock lock(queue.mutex);
    auto ready = queue.utterances.end();
    const auto find_ready = [&] {
      ready = std::ranges::find_if(queue.utterances, &QueuedUtterance::has_job);
      return ready != queue.utterances.end();
    };
    if (!queue.changed.wait(lock, stop, find_ready)) return;
    const std::shared_ptr<QueuedUtterance> utterance = *ready;
    queue.utterances.splice(queue.utterances.end(), queue.utterances, ready);
    SpeechJob job = utterance->take_job();
    lock.unlock();
    utterance->run(std::move(job), synthesiser);
  }
}

}  // namespace

Speaker::Speaker(const SpeakerOptions& options)
    : synthesiser_(options.synthesiser), queue_(std::make_shared<SpeechQueue>()) {
  queue_->stream = options.stream;
  queue_->lookahead = options.jobs + 2;
  for (int job = 0; job < options.jobs; ++job) {
    workers_.emplace_back([this](const std::stop_token& stop) { serve_speech_queue(stop, *queue_, synthesiser_); });
  }
}

void Speaker::stop() {
  std::unique_lock lock(queue_->mutex);
  queue_->stopped = true;
  const auto unfinished = queue_->utterances;
  lock.unlock();
  for (const auto& utterance : unfinished) utterance->cancel();
  workers_.clear();
}

Voice Speaker::voice_named(std::string_view name) const {
  std::string code = lower_case(name.substr(0, 64));
  std::ranges::replace(code, '_', '-');
  for (const auto& [stock, variant] : kStockVoices) {
    if (code == stock) return {.variant = std::string(variant)};
  }
  // As in de-AT and zh-Hans, but not my-voice.
  const bool regional = code.rfind('-') + 3 == code.size() || code.starts_with("zh-han");
  const std::string without_region = regional ? code.substr(0, code.find('-')) : code;
  if (without_region == audio::kJapanese) {
    synthesiser_.require_japanese_voice();
    return {.language = without_region};
  }
  for (const std::string& language : {code, without_region}) {
    if (synthesiser_.espeak_speaks(language)) return {.language = language};
  }
  throw Error(Fault::invalid,
              "unknown voice: use one of OpenAI's names, such as alloy, or a language code, such as ja, fr or en-gb",
              "voice");
}

std::shared_ptr<Utterance> Speaker::open(Voice voice, SpeechSink sink) {
  auto utterance = std::make_shared<QueuedUtterance>(queue_, std::move(voice), std::move(sink));
  const std::lock_guard lock(queue_->mutex);
  if (queue_->stopped) fail(Fault::unavailable, "the server is shutting down");
  queue_->utterances.push_front(utterance);
  return utterance;
}

}  // namespace quire::tasks
