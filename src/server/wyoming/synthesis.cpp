#include "server/wyoming/synthesis.h"

#include <algorithm>
#include <span>

#include "server/limits.h"
#include "server/wyoming/limits.h"
#include "text/utf8.h"

namespace quire::server::wyoming {
namespace {

// A character is four bytes at most, in the splitter and then in a string that doubles.
constexpr Bytes kBytesPerHeldCharacter = 12;
// The TTS engine's record of a sentence, should they all be as short as can be.
constexpr Bytes kBytesPerQueuedCharacter = 128;
constexpr std::size_t kChunkSamples = 2048;
constexpr int kSilenceRate = 22'050;

}  // namespace

tasks::Voice read_voice(const Fields& event, const tasks::TtsEngine& tts) {
  if (event.text("text_format").value_or("text") != "text") event.refuse("text_format", "must be text");
  const std::optional<Fields> asked = event.object("voice");
  if (!asked) return tts.voice_named("");
  if (!asked->text("speaker").value_or("").empty()) asked->refuse("speaker", "cannot be set: each voice has only one");
  tasks::Voice voice = tts.voice_named(asked->text("name").value_or(""));
  // The language only serves to choose a voice.
  if (!voice.language) tts.set_language(voice, asked->text("language").value_or(""));
  return voice;
}

Synthesis::Synthesis(const SessionContext& session, tasks::Voice voice, bool is_streamed)
    : session_(session),
      voice_(std::move(voice)),
      is_streamed_(is_streamed),
      log_(session.app, "synthesize"),
      text_lease_(session.app.ledger, Account::clients),
      working_lease_(session.app.ledger, Account::requests) {}

Synthesis::~Synthesis() {
  if (stream_) stream_->cancel();
}

void Synthesis::add(std::string_view text) {
  if (!has_text()) log_.restart_clock();
  characters_ += text::count_characters(text);
  if (characters_ > kMaxTextCharacters) {
    fail(Fault::too_large, "the text is longer than {} characters", kMaxTextCharacters);
  }
  session_.hold(text_lease_, characters_ * kBytesPerHeldCharacter, "more text");
  for (const std::string& sentence : splitter_.add(text)) unspoken_ += sentence;
  if (is_streamed_) advance();
}

void Synthesis::finish() {
  for (const std::string& sentence : splitter_.finish()) unspoken_ += sentence;
  has_all_input_ = true;
  advance();
}

// Goes on to the next passage, or to the end, unless a passage is being spoken.
void Synthesis::advance() {
  if (is_speaking()) return;
  if (unspoken_.empty()) {
    if (has_all_input_) end();
    return;
  }
  passage_ = std::exchange(unspoken_, {});
  const std::string earlier_han_language = voice_.han_language;
  const runtime::ListedModels models = session_.app.tts->rehearse(voice_, passage_).models;
  if (voice_.han_language.empty()) voice_.han_language = earlier_han_language;
  // With several, the stream holds each in its turn. To keep one here could keep the others from being loaded.
  if (models.size() == 1) {
    log_.set_model(models[0]->index, models[0]->name());
    model_use_ = session_.app.service->use(models[0]);
  }
  await_model();
}

void Synthesis::await_model() {
  if (!model_use_ || model_use_->try_begin() != nullptr) return await_memory();
  join_queue();
  model_use_->wait([post = session_.post, weak = weak_from_this()](const std::optional<Error>& failure) {
    post([weak, failure] {
      const auto self = weak.lock();
      if (!self) return;
      if (failure) throw Error(*failure);
      self->await_model();
    });
  });
}

void Synthesis::await_memory() {
  const Bytes bytes = kTtsRequestBytes + kBytesPerQueuedCharacter * text::count_characters(passage_);
  if (working_lease_.try_resize(bytes)) return speak_passage();
  join_queue();
  working_lease_.wait_for(bytes, [post = session_.post, weak = weak_from_this()] {
    post([weak] {
      if (const auto self = weak.lock()) self->speak_passage();
    });
  });
}

void Synthesis::join_queue() {
  if (!place_) place_ = session_.app.service->engine().open_request();
}

void Synthesis::speak_passage() {
  place_.reset();
  const auto sink = [post = session_.post, weak = weak_from_this()](tasks::TtsChunk chunk) {
    post([weak, chunk = std::move(chunk)] {
      if (const auto self = weak.lock()) self->take(chunk);
    });
  };
  stream_ = session_.app.tts->open(voice_, sink, model_use_);
  stream_->add(passage_);
  stream_->finish();
}

void Synthesis::take(const tasks::TtsChunk& chunk) {
  if (chunk.error) throw Error(*chunk.error);
  if (!chunk.audio.samples.empty()) send_audio(chunk.audio);
  // In a stream, each sentence has a start and a stop of its own.
  if (is_streamed_) stop_audio();
  stream_->acknowledge();
  if (!chunk.last) return;
  stream_.reset();
  working_lease_.release();
  model_use_.reset();
  passage_.clear();
  advance();
}

void Synthesis::send_audio(const audio::Clip& clip) {
  log_.mark_output();
  if (!rate_) rate_ = clip.rate;
  const Json format{{"rate", *rate_}, {"width", sizeof(std::int16_t)}, {"channels", 1}};
  if (!std::exchange(is_in_audio_, true)) session_.send({"audio-start", format});
  const audio::Clip sound = audio::resampled(clip, *rate_);
  for (std::span rest = sound.samples; !rest.empty();) {
    const auto piece = rest.first(std::min(rest.size(), kChunkSamples));
    session_.send({"audio-chunk", format}, {reinterpret_cast<const char*>(piece.data()), piece.size_bytes()});
    rest = rest.subspan(piece.size());
  }
}

void Synthesis::stop_audio() {
  if (std::exchange(is_in_audio_, false)) session_.send({"audio-stop"});
}

void Synthesis::end() {
  // With nothing to say, Home Assistant still needs a file that plays.
  if (!rate_) send_audio({kSilenceRate, std::vector<std::int16_t>(kSilenceRate / 10)});
  log_.end();
  stop_audio();
  if (is_streamed_) session_.send({"synthesize-stopped"});
}

}  // namespace quire::server::wyoming
