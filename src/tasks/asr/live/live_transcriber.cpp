#include "tasks/asr/live/live_transcriber.h"

#include <utility>

#include "tasks/asr/recording_memory.h"

namespace quire::tasks {
namespace {

// What a pass of spare work holds until the engine is done with it.
struct SpareMemory {
  SpareMemory(runtime::Service& service, const runtime::ListedModelPtr& model)
      : use(service.use(model, model->widest_claim())), lease(service.ledger(), Account::requests) {}

  std::unique_ptr<runtime::ModelUse> use;
  Lease lease;
};

Error gave_way_error() { return {Fault::busy, "other work comes first"}; }

}  // namespace

LiveTranscriber::LiveTranscriber(runtime::Service& service, runtime::ListedModelPtr model, LiveOptions options,
                                 Post post, LiveSink sink)
    : service_(service),
      model_(std::move(model)),
      options_(std::move(options)),
      post_(std::move(post)),
      sink_(std::move(sink)),
      text_(options_.rate, options_.pace, service.vad_model(), options_.speech_threshold) {}

LiveTranscriber::~LiveTranscriber() { cancel_pass(); }

void LiveTranscriber::feed(std::span<const std::int16_t> samples) {
  text_.append(samples);
  post(&LiveTranscriber::advance);
}

void LiveTranscriber::finish(std::vector<std::int16_t> rest) {
  text_.append(std::exchange(rest, {}));
  finishing_ = true;
  cancel_pass();
  post(&LiveTranscriber::start_last_pass);
}

void LiveTranscriber::start_last_pass() {
  if (const std::optional<LivePass> pass = text_.last_pass()) return start(*pass);
  end(std::nullopt);
}

void LiveTranscriber::post(std::function<void(LiveTranscriber&)> step) {
  post_([weak = weak_from_this(), step = std::move(step)] {
    if (const auto self = weak.lock()) step(*self);
  });
}

void LiveTranscriber::advance() {
  if (running_ || stalled_ || finishing_) return;
  const bool was_full = room() == 0;
  if (const std::optional<std::string> piece = text_.end_phrase_at_pause()) send(*piece, /*ends_phrase=*/true);
  if (const std::optional<LivePass> pass = text_.next_pass()) start(*pass);
  if (was_full && room() > 0) sink_.room();
}

void LiveTranscriber::start(const LivePass& pass) {
  running_ = std::make_shared<Running>(Running{pass, text_.audio_of(pass)});
  // The last pass would have the model loaded anyway. Doing so only once keeps models from taking turns at every pass.
  const bool loads_model = !has_started_a_pass_ && !model_is_loaded();
  has_started_a_pass_ = true;
  try {
    if (finishing_ || pass.overdue || loads_model) return start_as_request();
    if (!start_as_spare_work()) take_failure(gave_way_error());
  } catch (const std::exception& exception) {
    take_failure(as_error(exception));
  }
}

bool LiveTranscriber::model_is_loaded() const { return service_.if_loaded(*model_) != nullptr; }

bool LiveTranscriber::start_as_spare_work() {
  std::shared_ptr<batch::Request> request = service_.engine().open_spare_request();
  if (!request || !model_is_loaded()) return false;
  const auto memory = std::make_shared<SpareMemory>(service_, model_);
  const Model model(memory, static_cast<const runtime::AsrModel*>(memory->use->try_begin()));
  if (!model) return false;
  const Bytes bytes = hearing_bytes(*model, running_->audio, options_for(*model).word_timestamps);
  if (!memory->lease.try_resize(bytes, /*keep_free=*/service_.ledger()->capacity(Account::requests) / 2)) return false;
  submit(model, std::move(request));
  return true;
}

void LiveTranscriber::start_as_request() {
  running_->memory = std::make_shared<TurnMemory>(service_, post_, model_, /*likely_bytes=*/0, open_request());
  // The wait ends with running_, so none of these can outlive it.
  const auto model = [this] { return Model(running_->memory, running_->memory->model<runtime::AsrModel>().get()); };
  const auto bytes = [this, model] {
    return hearing_bytes(*model(), running_->audio, options_for(*model()).word_timestamps);
  };
  const auto failed = [this](const Error& error) { shared_from_this()->take_failure(error); };
  const auto granted = [this, model, failed] {
    try {
      submit(model(), open_request());
    } catch (const std::exception& exception) {
      failed(as_error(exception));
    }
  };
  running_->memory->when_granted(bytes, granted, failed);
}

// A full queue must not cut off a transcript that has begun.
std::shared_ptr<batch::Request> LiveTranscriber::open_request() const {
  batch::Engine& engine = service_.engine();
  return finishing_ && text_.has_text() ? engine.open_continuation() : engine.open_request();
}

// Word times tell new words from those that were sent. Rougher times do nearly as well, so they are not worth much
// memory.
HearingOptions LiveTranscriber::options_for(const runtime::AsrModel& model) const {
  HearingOptions options = options_.hearing;
  const bool needs_times = !finishing_ || text_.has_text();
  const Bytes affordable = service_.ledger()->largest_lease(Account::requests) / 4;
  options.word_timestamps = needs_times && model.times_words() &&
                            hearing_bytes(model, running_->audio, /*word_timestamps=*/true) <= affordable;
  return options;
}

void LiveTranscriber::submit(const Model& model, std::shared_ptr<batch::Request> request) {
  // The work may outlive this transcriber, and must not outlive its model or its lease.
  const auto done = [post = post_, weak = weak_from_this(), pass = std::weak_ptr(running_), model](Heard heard) {
    post([weak, pass, heard = std::move(heard)] {
      const auto self = weak.lock();
      if (self && !pass.expired()) self->take(heard);
    });
  };
  running_->request = hear(service_, *model, running_->audio, options_for(*model), done, std::move(request));
  running_->audio = {};
}

void LiveTranscriber::take(const Heard& heard) {
  if (heard.error) {
    const bool gave_way = !running_->memory && running_->request->cancelled();
    return take_failure(gave_way ? gave_way_error() : *heard.error);
  }
  const LivePass pass = std::exchange(running_, nullptr)->pass;
  warnings_ = heard.transcript.warnings.texts();
  const std::optional<std::string> piece = text_.take(pass, heard.transcript);
  // The sink may call finish(), which does not make this pass the last.
  const bool is_last = finishing_;
  send(piece.value_or(""), /*ends_phrase=*/false);
  if (is_last) return piece ? end(std::nullopt) : start_last_pass();
  sink_.pass(/*done=*/true);
  advance();
}

// After a pass that gave way, the next audio brings the next try.
void LiveTranscriber::take_failure(const Error& error) {
  running_.reset();
  if (finishing_) return end(error);
  if (error.fault() == Fault::busy) {
    text_.skip_pass();
    sink_.pass(/*done=*/false);
  } else {
    stalled_ = true;
    sink_.stalled(error);
  }
}

void LiveTranscriber::send(const std::string& piece, bool ends_phrase) const {
  if (!piece.empty() || ends_phrase) sink_.text(piece, ends_phrase);
}

void LiveTranscriber::end(std::optional<Error> error) {
  if (!error) send(text_.end_phrase(), /*ends_phrase=*/true);
  sink_.end({text_.language(), text_.seconds(), std::move(error), warnings_});
}

void LiveTranscriber::cancel_pass() {
  if (running_ && running_->request) running_->request->cancel();
  running_.reset();
}

}  // namespace quire::tasks
