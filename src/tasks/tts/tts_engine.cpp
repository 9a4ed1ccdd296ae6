#include "tasks/tts/tts_engine.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <iterator>
#include <list>
#include <map>
#include <mutex>

#include "base/ascii.h"
#include "base/executor.h"
#include "runtime/asr/language_names.h"
#include "tasks/tts/language_runs.h"
#include "tasks/tts/sentences.h"
#include "tasks/tts/speakable.h"
#include "text/utf8.h"

namespace quire::tasks {

class QueuedTtsStream;

// Chunks that may be ready and unheard, beside one for each job.
constexpr int kSpareChunks = 2;

// One mutex guards the queue and the state of every stream. It is never held during synthesis or in a sink.
class TtsQueue {
 public:
  TtsQueue(const TtsOptions& options, const audio::Synthesiser& synthesiser)
      : stream(options.stream),
        lookahead(options.jobs + kSpareChunks),
        synthesiser_(synthesiser),
        idle_workers_(options.jobs),
        workers_(options.jobs) {}

  // With the mutex held. Gives each idle worker a sentence of the stream that was served longest ago.
  void start_ready_jobs();
  void join() { workers_.join(); }

  const bool stream;
  const int lookahead;  // chunks started and not yet acknowledged, per stream
  std::mutex mutex;
  std::list<std::shared_ptr<QueuedTtsStream>> tts_streams;  // the one served longest ago is first
  bool stopped = false;

 private:
  const audio::Synthesiser& synthesiser_;
  int idle_workers_;
  Executor workers_;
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

struct TtsJob {
  int index;
  TtsChunk chunk;
  std::vector<LanguageRun> runs;
};

// Below half speed, chunks shrink with the speed, so that a chunk's audio grows no longer.
SentenceSplitter sentence_splitter_for(const Voice& voice) {
  return SentenceSplitter(static_cast<int>(kLongestChunk * std::min(1.F, 2 * voice.speed)));
}

LanguageRunSplitter run_splitter_for(const Voice& voice, const audio::Synthesiser& synthesiser) {
  return {voice.language.value_or(voice.likely_language), voice.han_language, synthesiser.has_japanese_voice()};
}

// espeak-ng's code for a language, with its region where that has a voice of its own.
std::optional<std::string> espeak_language(const audio::Synthesiser& synthesiser, const std::string& code) {
  const std::string base = runtime::normal_language(code);
  // Nynorsk has no voice but Norwegian's.
  for (const std::string& language : {code, base == "nn" ? "no" : base}) {
    if (synthesiser.espeak_speaks(language)) return language;
  }
  return std::nullopt;
}

audio::Clip speak_runs(const audio::Synthesiser& synthesiser, const Voice& voice, const std::vector<LanguageRun>& runs,
                       const std::stop_token& stop) {
  audio::Clip whole;
  for (const LanguageRun& run : runs) {
    std::string language = run.language;
    // Whisper hears languages that espeak-ng does not speak.
    if (language == voice.likely_language && language != audio::kJapanese) {
      language = espeak_language(synthesiser, language).value_or(std::string(audio::kEnglish));
    }
    const audio::Delivery delivery{voice.variant, /*ends_sentence=*/&run == &runs.back()};
    append(whole, synthesiser.speak(run.text, language, delivery, stop));
    if (whole.seconds() / voice.speed > kLongestChunkSeconds) {
      reject("one sentence would take more than {} s to say", kLongestChunkSeconds);
    }
  }
  return at_speed(std::move(whole), voice.speed);
}

std::string folded_voice_name(std::string_view name) {
  std::string code = lower_case(trim(name).substr(0, 64));
  std::ranges::replace(code, '_', '-');
  return code;
}

// "pt-br" for "pt_BR", and "de" for "German". Plain English is American, as the stock voices are.
std::string regional_language(std::string_view typed) {
  const std::string code = folded_voice_name(typed);
  const std::string base = runtime::normal_language(code);
  if (base == audio::kJapanese) return std::string(audio::kJapanese);
  const std::string regional = base + code.substr(std::min(code.find('-'), code.size()));
  return regional == "en" ? std::string(audio::kEnglish) : regional;
}

}  // namespace

class QueuedTtsStream : public TtsStream {
 public:
  QueuedTtsStream(std::shared_ptr<TtsQueue> queue, Voice voice, LanguageRunSplitter run_splitter, TtsSink sink)
      : queue_(std::move(queue)),
        voice_(std::move(voice)),
        sink_(std::make_shared<TtsSink>(std::move(sink))),
        splitter_(sentence_splitter_for(voice_)),
        run_splitter_(std::move(run_splitter)) {}

  void add(std::string_view text) override {
    const std::lock_guard lock(queue_->mutex);
    if (finished_) return;
    enqueue(splitter_.add(text));
    queue_->start_ready_jobs();
  }

  void finish() override {
    const std::lock_guard lock(queue_->mutex);
    if (std::exchange(finished_, true)) return;
    enqueue(splitter_.finish());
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
    const std::lock_guard lock(queue_->mutex);
    sink.swap(sink_);
    finished_ = true;
    stop_.request_stop();
    waiting_.clear();
    queue_->tts_streams.remove_if([this](const auto& one) { return one.get() == this; });
  }

  // These two are called with the mutex held.
  bool has_job() const {
    return !waiting_.empty() && (queue_->stream || finished_) && waiting_[0].index < acknowledged_ + queue_->lookahead;
  }

  TtsJob take_job() {
    TtsJob job = std::move(waiting_.front());
    waiting_.pop_front();
    return job;
  }

  void run(TtsJob job, const audio::Synthesiser& synthesiser) {
    TtsChunk& chunk = job.chunk;
    if (!job.runs.empty()) {
      const auto start = std::chrono::steady_clock::now();
      try {
        chunk.audio = speak_runs(synthesiser, voice_, job.runs, stop_.get_token());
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
      waiting_.push_back({.index = added_, .chunk = {.text = std::move(text), .spoken = std::move(spoken)}});
      ++added_;
      TtsJob& job = waiting_.back();
      try {
        job.runs = run_splitter_.split(job.chunk.spoken);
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
  const Voice voice_;
  std::shared_ptr<TtsSink> sink_;  // null once it has ended
  std::stop_source stop_;
  SentenceSplitter splitter_;
  LanguageRunSplitter run_splitter_;
  std::deque<TtsJob> waiting_;
  std::map<int, TtsChunk> done_;  // ahead of their turn
  int added_ = 0;
  int delivered_ = 0;
  int acknowledged_ = 0;
  bool finished_ = false;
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

TtsEngine::TtsEngine(const TtsOptions& options)
    : synthesiser_(options.synthesiser), queue_(std::make_shared<TtsQueue>(options, synthesiser_)) {}

void TtsEngine::stop() {
  std::unique_lock lock(queue_->mutex);
  queue_->stopped = true;
  const auto unfinished = queue_->tts_streams;
  lock.unlock();
  for (const auto& tts_stream : unfinished) tts_stream->cancel();
  queue_->join();
}

std::optional<std::string> TtsEngine::spoken_language(const std::string& code) const {
  if (runtime::normal_language(code) != audio::kJapanese) return espeak_language(synthesiser_, code);
  synthesiser_.require_japanese_voice();
  return std::string(audio::kJapanese);
}

std::vector<OfferedVoice> TtsEngine::voices() const {
  using enum OfferedVoice::Maker;
  const std::string japanese(audio::kJapanese);
  std::vector<OfferedVoice> voices;
  if (synthesiser_.has_japanese_voice()) voices.push_back({japanese, japanese, open_jtalk});
  for (const std::string& language : synthesiser_.espeak_languages()) {
    if (language != japanese) voices.push_back({language, language, espeak});
  }
  return voices;
}

Voice TtsEngine::voice_named(std::string_view name) const {
  const std::string code = folded_voice_name(name);
  for (const auto& [stock, variant] : kStockVoices) {
    if (code == stock) return {.variant = std::string(variant)};
  }
  // As in de-AT and zh-Hans, but not my-voice.
  const bool regional = code.rfind('-') + 3 == code.size() || code.starts_with("zh-han");
  if (regional || code.find('-') == std::string::npos || synthesiser_.espeak_speaks(code)) {
    if (std::optional<std::string> language = spoken_language(code)) return {.language = std::move(language)};
  }
  throw Error(Fault::invalid,
              "unknown voice: use one of OpenAI's names, such as alloy, or a language code, such as ja, fr or en-gb",
              "voice");
}

void TtsEngine::set_language(Voice& voice, std::string_view typed) const {
  const std::string code = folded_voice_name(typed);
  if (code.empty() || code == "auto") return;
  const std::optional<std::string> language = spoken_language(code);
  if (!language) {
    throw Error(Fault::invalid,
                fmt::format("'language' is '{}', which no voice speaks: give a code such as de or pt-BR, or a name",
                            text::valid_utf8(code)),
                "language");
  }
  if (voice.language && runtime::normal_language(*voice.language) != runtime::normal_language(*language)) {
    throw Error(Fault::invalid,
                fmt::format("'language' is '{}', but the voice is '{}': give one of OpenAI's voices, such as alloy",
                            *language, *voice.language),
                "language");
  }
  // espeak-ng's own "en" is British.
  if (!voice.language) voice.language = language == "en" ? std::string(audio::kEnglish) : *language;
}

bool TtsEngine::rehearse(Voice& voice, std::string_view text) const {
  voice.han_language = evident_han_language(text).value_or("");
  SentenceSplitter sentence_splitter = sentence_splitter_for(voice);
  std::vector<std::string> sentences = sentence_splitter.add(text);
  std::ranges::move(sentence_splitter.finish(), std::back_inserter(sentences));
  LanguageRunSplitter run_splitter = run_splitter_for(voice, synthesiser_);
  bool japanese = false;
  for (const std::string& sentence : sentences) {
    for (const LanguageRun& run : run_splitter.split(speakable(sentence))) {
      japanese |= run.language == audio::kJapanese;
      if (run.language != audio::kJapanese && !synthesiser_.espeak_speaks(run.language)) {
        throw Error(Fault::invalid, fmt::format("espeak-ng has no voice for the language {}", run.language), "input");
      }
    }
  }
  if (japanese) synthesiser_.require_japanese_voice();
  return japanese;
}

std::shared_ptr<TtsStream> TtsEngine::open(Voice voice, TtsSink sink) {
  voice.likely_language = regional_language(voice.likely_language);
  LanguageRunSplitter run_splitter = run_splitter_for(voice, synthesiser_);
  auto tts_stream =
      std::make_shared<QueuedTtsStream>(queue_, std::move(voice), std::move(run_splitter), std::move(sink));
  const std::lock_guard lock(queue_->mutex);
  if (queue_->stopped) fail(Fault::unavailable, "the server is shutting down");
  queue_->tts_streams.push_front(tts_stream);
  return tts_stream;
}

}  // namespace quire::tasks
