#include "tasks/tts/tts_engine.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <deque>
#include <iterator>
#include <list>
#include <map>
#include <mutex>

#include "base/ascii.h"
#include "base/executor.h"
#include "runtime/asr/language_names.h"
#include "runtime/service.h"
#include "runtime/voice/piper_names.h"
#include "tasks/tts/language_runs.h"
#include "tasks/tts/piper_voices.h"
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
  const int lookahead;                  // chunks started and not yet acknowledged, per stream
  runtime::Service* service = nullptr;  // that has the Piper voices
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

// A Piper voice ends a sentence with hardly any silence.
constexpr double kSentencePauseSeconds = 0.2;

struct VoicedRun {
  LanguageRun run;
  runtime::ListedModelPtr model;  // null for a child process
};

struct TtsJob {
  int index;
  TtsChunk chunk;
  std::deque<VoicedRun> runs;  // that are yet to be spoken
  bool follows_sentence = false;
  bool uses_piper = false;
  std::shared_ptr<runtime::ModelUse> use;  // of the first run's model, once the job has asked for it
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

// Japanese stays with Open JTalk.
runtime::ListedModelPtr piper_voice_for(const Voice& voice, const PiperVoices& voices, const std::string& language) {
  if (language == audio::kJapanese) return nullptr;
  if (voice.model && is_same_language(voice.model->needs.language, language)) return voice.model;
  return voices.speaking(language);
}

// Text in no known language is for the voice that was asked for, or else for the first one.
void assume_language(Voice& voice, const PiperVoices& voices) {
  if (!voice.likely_language.empty()) return;
  voice.likely_language = voice.model ? voice.model->needs.language : voices.usual_language();
}

// As against a chunk that was cut between two words of a long sentence.
bool ends_in_pause(const TtsChunk& chunk) {
  return chunk.text.ends_with('\n') || !is_letter_or_digit(text::last_character(chunk.spoken).code);
}

// For the end of a message.
std::string listing_of(const PiperVoices& voices) {
  std::string names;
  for (const runtime::ListedModelPtr& model : voices.all()) {
    names += names.empty() ? "; the voice models are: " : ", ";
    names += model->name();
  }
  return names;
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

class QueuedTtsStream : public TtsStream, public std::enable_shared_from_this<QueuedTtsStream> {
 public:
  QueuedTtsStream(std::shared_ptr<TtsQueue> queue, Voice voice, PiperVoices piper_voices,
                  LanguageRunSplitter run_splitter, TtsSink sink)
      : queue_(std::move(queue)),
        voice_(std::move(voice)),
        piper_voices_(std::move(piper_voices)),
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
    std::deque<TtsJob> dropped;
    const std::lock_guard lock(queue_->mutex);
    sink.swap(sink_);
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
    const auto start = std::chrono::steady_clock::now();
    const bool has_words = !job.runs.empty();
    try {
      while (!job.runs.empty() && has_its_model(job)) speak_next_run(job, synthesiser);
      if (job.runs.empty()) chunk.audio = at_speed(std::move(chunk.audio), voice_.speed);
    } catch (const std::exception& exception) {
      give_up(job, as_error(exception));
    }
    if (has_words)
      chunk.synthesis_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (!job.runs.empty()) return await_model(std::move(job));
    job.use.reset();
    if (job.uses_piper) {
      const std::lock_guard lock(queue_->mutex);
      is_in_engine_ = false;
      queue_->start_ready_jobs();
    }
    deliver(job.index, std::move(chunk));
  }

 private:
  static void give_up(TtsJob& job, const Error& error) {
    job.chunk.error = error;
    job.chunk.audio = {};
    job.runs.clear();
  }

  // A job holds one model at a time, so that it never waits for one while it keeps another in the way.
  bool has_its_model(TtsJob& job) const {
    const runtime::ListedModelPtr& model = job.runs.front().model;
    if (model && !job.use) job.use = queue_->service->use(model);
    return !model || job.use->try_begin() != nullptr;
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

  void speak_next_run(TtsJob& job, const audio::Synthesiser& synthesiser) const {
    const LanguageRun& run = job.runs.front().run;
    const std::stop_token stop = stop_.get_token();
    audio::Clip part;
    if (job.use) {
      part = speak_with_piper(*job.use->try_begin(), queue_->service->engine(), synthesiser, run.text,
                              kLongestChunkSeconds, stop);
      if (job.follows_sentence)
        part.samples.insert(part.samples.begin(), std::lround(kSentencePauseSeconds * part.rate), 0);
    } else {
      std::string language = run.language;
      // Whisper hears languages that espeak-ng does not speak.
      if (language == voice_.likely_language && language != audio::kJapanese) {
        language = espeak_language(synthesiser, language).value_or(std::string(audio::kEnglish));
      }
      part = synthesiser.speak(run.text, language, {voice_.variant, /*ends_sentence=*/job.runs.size() == 1}, stop);
    }
    append(job.chunk.audio, part);
    if (job.chunk.audio.seconds() / voice_.speed > kLongestChunkSeconds) {
      reject("one sentence would take more than {} s to say", kLongestChunkSeconds);
    }
    job.follows_sentence = false;
    job.use.reset();
    job.runs.pop_front();
  }

  void enqueue(std::vector<std::string> texts) {
    for (std::string& text : texts) {
      std::string spoken = speakable(text);
      waiting_.push_back({.index = added_, .chunk = {.text = std::move(text), .spoken = std::move(spoken)}});
      ++added_;
      TtsJob& job = waiting_.back();
      try {
        for (const LanguageRun& run : run_splitter_.split(job.chunk.spoken)) {
          job.runs.push_back({run, piper_voice_for(voice_, piper_voices_, run.language)});
          job.uses_piper |= job.runs.back().model != nullptr;
        }
        if (!job.runs.empty()) job.follows_sentence = std::exchange(is_between_sentences_, ends_in_pause(job.chunk));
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
  const PiperVoices piper_voices_;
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

TtsEngine::TtsEngine(const TtsOptions& options)
    : synthesiser_(options.synthesiser), queue_(std::make_shared<TtsQueue>(options, synthesiser_)) {}

void TtsEngine::use_voices_of(runtime::Service& service) { queue_->service = &service; }

void TtsEngine::stop() {
  std::unique_lock lock(queue_->mutex);
  queue_->stopped = true;
  const auto unfinished = queue_->tts_streams;
  lock.unlock();
  for (const auto& tts_stream : unfinished) tts_stream->cancel();
  queue_->join();
}

std::optional<std::string> TtsEngine::spoken_language(const std::string& code) const {
  if (runtime::normal_language(code) != audio::kJapanese) {
    if (std::optional<std::string> language = espeak_language(synthesiser_, code)) return language;
    return PiperVoices(queue_->service).speaking(code) ? std::optional(code) : std::nullopt;
  }
  synthesiser_.require_japanese_voice();
  return std::string(audio::kJapanese);
}

std::vector<OfferedVoice> TtsEngine::voices() const {
  using enum OfferedVoice::Maker;
  const std::string japanese(audio::kJapanese);
  std::vector<OfferedVoice> voices;
  const PiperVoices piper_voices(queue_->service);
  for (const auto& model : piper_voices.all()) voices.push_back({model->name(), model->needs.language, piper});
  if (synthesiser_.has_japanese_voice()) voices.push_back({japanese, japanese, open_jtalk});
  for (const std::string& language : synthesiser_.espeak_languages()) {
    if (language != japanese && !piper_voices.speaking(language)) voices.push_back({language, language, espeak});
  }
  return voices;
}

Voice TtsEngine::voice_named(std::string_view name) const {
  const PiperVoices piper_voices(queue_->service);
  if (const runtime::ListedModelPtr model = piper_voices.called(name))
    return {.language = model->needs.language, .model = model};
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
              "unknown voice: use one of OpenAI's names, such as alloy, or a language code, such as ja, fr or en-gb" +
                  listing_of(piper_voices),
              "voice");
}

void TtsEngine::prefer_model(Voice& voice, const std::string& name) const {
  const PiperVoices piper_voices(queue_->service);
  const runtime::ListedModelPtr model = piper_voices.called(name);
  if (!model && runtime::is_spelled_as_piper_voice(name)) {
    throw Error(Fault::not_found, fmt::format("the server has no voice \"{:.200}\"{}", name, listing_of(piper_voices)),
                "model", "model_not_found");
  }
  if (!voice.model) voice.model = model;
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
  if (voice.language && !is_same_language(*voice.language, *language)) {
    throw Error(Fault::invalid,
                fmt::format("'language' is '{}', but the voice is '{}': give one of OpenAI's voices, such as alloy",
                            *language, *voice.language),
                "language");
  }
  // espeak-ng's own "en" is British.
  if (!voice.language) voice.language = language == "en" ? std::string(audio::kEnglish) : *language;
}

Rehearsal TtsEngine::rehearse(Voice& voice, std::string_view text) const {
  const PiperVoices piper_voices(queue_->service);
  assume_language(voice, piper_voices);
  voice.han_language = evident_han_language(text).value_or("");
  SentenceSplitter sentence_splitter = sentence_splitter_for(voice);
  std::vector<std::string> sentences = sentence_splitter.add(text);
  std::ranges::move(sentence_splitter.finish(), std::back_inserter(sentences));
  LanguageRunSplitter run_splitter = run_splitter_for(voice, synthesiser_);
  Rehearsal needs;
  for (const std::string& sentence : sentences) {
    for (const LanguageRun& run : run_splitter.split(speakable(sentence))) {
      if (const runtime::ListedModelPtr model = piper_voice_for(voice, piper_voices, run.language)) {
        if (std::ranges::count(needs.models, model) == 0) needs.models.push_back(model);
      } else if (run.language == audio::kJapanese) {
        needs.has_japanese = true;
      } else if (!synthesiser_.espeak_speaks(run.language)) {
        throw Error(Fault::invalid, fmt::format("espeak-ng has no voice for the language {}", run.language), "input");
      }
    }
  }
  if (needs.has_japanese) synthesiser_.require_japanese_voice();
  return needs;
}

std::shared_ptr<TtsStream> TtsEngine::open(Voice voice, TtsSink sink) {
  PiperVoices piper_voices(queue_->service);
  assume_language(voice, piper_voices);
  voice.likely_language = regional_language(voice.likely_language);
  LanguageRunSplitter run_splitter = run_splitter_for(voice, synthesiser_);
  auto tts_stream = std::make_shared<QueuedTtsStream>(queue_, std::move(voice), std::move(piper_voices),
                                                      std::move(run_splitter), std::move(sink));
  const std::lock_guard lock(queue_->mutex);
  if (queue_->stopped) fail(Fault::unavailable, "the server is shutting down");
  queue_->tts_streams.push_front(tts_stream);
  return tts_stream;
}

}  // namespace quire::tasks
