#include "tasks/asr/transcription.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <list>

#include "base/ascii.h"
#include "runtime/service.h"
#include "runtime/whisper/whisper_model.h"
#include "tasks/asr/recording_memory.h"
#include "tasks/asr/transcript_builder.h"
#include "tasks/asr/window/review.h"
#include "tasks/asr/window/window_decoder.h"

namespace quire::tasks {
namespace {

// A recording on its way through the engine. Its steps run on a strand, so its state needs no lock.
class RecordingJob : public std::enable_shared_from_this<RecordingJob> {
 public:
  RecordingJob(runtime::Service& service, const runtime::WhisperModel& model, std::shared_ptr<batch::Request> request,
               std::unique_ptr<Tracks> tracks, const TranscriptionOptions& options, TranscriptionSink sink)
      : service_(service),
        model_(model),
        request_(std::move(request)),
        options_(options),
        sink_(std::move(sink)),
        tracks_(std::move(tracks)),
        possible_languages_(model.format.possible_languages(options.language, options.languages)) {
    if (options.decoder_lease) leases_.emplace(service.ledger(), *options.decoder_lease, window_bytes(model, options));
    std::string hints = options.prompt;
    for (const std::string& keyword : options.keywords) hints += " " + keyword + ",";
    if (trim(hints).empty()) return;
    const std::string prompt = " " + std::string(trim(hints));
    prompt_ = text_tokens(model.format, model.tokenizer.encode(prompt, {.add_special = false, .parse_special = false}));
  }

  // Safe from any thread. After the step, the job goes on as far as it can.
  void post(std::function<void()> step) {
    strand_.post([self = shared_from_this(), step = std::move(step)] {
      if (self->ended_) return;
      self->guarded(step);
      self->schedule_turn();
    });
  }

  // Safe from any thread. Only one turn is ever queued, so a cancellation waits for one window at most.
  void schedule_turn() {
    const bool was_queued = turn_is_queued_.exchange(true);
    if (!was_queued) strand_.post([self = shared_from_this()] { self->take_turn(); });
  }

  void cancel() {
    post([this] { give_up({batch::Ending::Cause::cancelled}); });
  }

 private:
  // A window that the cutter gave. It is accepted when all before it are, since their language bears on its own.
  struct Cut {
    std::unique_ptr<Lease> lease;  // of its samples, features and attention, where the job leases them
    // In order of time. Only the first can be in the engine, so one lease is enough for them all.
    std::deque<std::variant<Segment, WindowTask>> pieces;
    std::optional<WindowResult> result;  // of the first
    bool background = false;
    bool in_engine = false;
    double end_seconds = 0;
  };

  // A turn prepares at most one window, so that other requests get the worker in between.
  void take_turn() {
    turn_is_queued_ = false;
    if (ended_) return;
    if (!ending_ && request_->cancelled()) ending_ = batch::Ending{batch::Ending::Cause::cancelled};
    if (!ending_) guarded([&] { accept_in_order(); });
    if (wants_window()) guarded([&] { lease_and_cut_window(); });
    if (!ending_ && track_is_done() && !tracks_->has_more()) ending_ = batch::Ending{batch::Ending::Cause::done};
    if (ending_ && std::ranges::none_of(cuts_, &Cut::in_engine)) return end(*ending_);
    const bool waits_for_memory = leases_ && leases_->waiting();
    if (wants_window() && !waits_for_memory) schedule_turn();
  }

  void guarded(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& exception) {
      give_up({batch::Ending::Cause::failed, as_error(exception)});
    }
  }

  void give_up(const batch::Ending& ending) {
    if (!ending_) ending_ = ending;
    if (std::ranges::any_of(cuts_, &Cut::in_engine)) request_->cancel();
  }

  bool track_is_done() const { return !cutter_ || (cutter_->ended() && cuts_.empty()); }

  bool wants_window() const {
    if (ending_) return false;
    if (track_is_done()) return tracks_->has_more();
    return !cutter_->ended() && !cutter_->blocked() &&
           std::ssize(cuts_) < (options_.condition_on_previous_text ? 1 : options_.windows_in_flight);
  }

  void lease_and_cut_window() {
    if (!leases_) return cut_window(nullptr);
    const auto wake = [self = shared_from_this()] { self->schedule_turn(); };
    if (std::unique_ptr<Lease> lease = leases_->take_window(wake)) cut_window(std::move(lease));
  }

  void cut_window(std::unique_ptr<Lease> lease) {
    if (track_is_done() && !open_track()) return;
    std::optional<audio::Window> window = cutter_->next();
    check_recording_length(cutter_->seconds());
    if (!window) return;
    // A long file's first window is in the background too, or the others would wait while it was decoded alone.
    cuts_.push_back(
        {.lease = std::move(lease), .background = cutter_->is_long(), .end_seconds = window->end_seconds()});
    cuts_.back().pieces.emplace_back(WindowTask{std::move(*window)});
    submit(cuts_.back());
  }

  bool open_track() {
    std::unique_ptr<audio::Source> source = tracks_->next();
    if (!source) return false;
    if (cutter_) ++speaker_;
    cutter_ = std::make_unique<audio::WindowCutter>(std::move(source), service_.vad_model());
    earlier_.clear();
    return true;
  }

  void submit(Cut& cut) {
    WindowJob job{.task = std::get<WindowTask>(cut.pieces.front()),
                  .possible_languages = possible_languages_,
                  .previous_language = language_,
                  .prompt = prompt_,
                  .earlier = earlier_};
    job.on_finish = [self = shared_from_this(), &cut](const batch::Ending& ending, WindowResult result) {
      self->post([self, &cut, ending, result = std::move(result)]() mutable {
        cut.in_engine = false;
        cut.result = std::move(result);
        if (ending.cause != batch::Ending::Cause::done) self->give_up(ending);
      });
    };
    batch::Work work = window_work(model_, options_, std::move(job));
    work.background = cut.background;
    request_->submit({std::move(work)});
    cut.in_engine = true;
  }

  void accept_in_order() {
    while (!cuts_.empty() && !cuts_.front().in_engine) {
      Cut& cut = cuts_.front();
      if (std::optional<WindowResult> result = std::exchange(cut.result, std::nullopt)) {
        accept(cut, std::move(*result));
      } else if (cut.pieces.empty()) {
        send_up_to(cut.end_seconds);
        cuts_.pop_front();
      } else if (Segment* segment = std::get_if<Segment>(&cut.pieces.front())) {
        keep(std::move(*segment));
        cut.pieces.pop_front();
      } else {
        submit(cut);
      }
    }
  }

  void accept(Cut& cut, WindowResult result) {
    const WindowTask task = std::get<WindowTask>(cut.pieces.front());
    // If the language has changed since the window set out, and that changes its own, it is left to be decoded again.
    // So the transcript does not depend on how many windows are in flight.
    if (result.evidence && choose_language(*result.evidence, language_, task.suspected_language) != result.language) {
      return;
    }
    builder_.count(result.tokens, result.prompt_tokens);
    WindowReview review = review_window(model_, options_, task, std::move(result));
    cut.pieces.pop_front();
    cut.pieces.insert(cut.pieces.begin(), std::move_iterator(review.pieces.begin()),
                      std::move_iterator(review.pieces.end()));
    if (!task.window.open_ended) return;
    cutter_->resume_at(review.end);
    cut.end_seconds = cutter_->seconds();
  }

  void keep(Segment segment) {
    language_ = segment.language;
    segment.speaker = speaker_;
    if (options_.condition_on_previous_text) remember(segment);
    if (leases_) leases_->record_transcript(segment);
    builder_.add(std::move(segment));
  }

  void remember(const Segment& segment) {
    // As in OpenAI's code: text that needed a higher temperature would mislead the next window.
    constexpr float kWarmestRemembered = 0.5F;
    earlier_.insert(earlier_.end(), segment.tokens.begin(), segment.tokens.end());
    const std::ptrdiff_t kept = segment.quality.temperature > kWarmestRemembered ? 0 : model_.context / 2;
    earlier_.erase(earlier_.begin(), earlier_.end() - std::min(kept, std::ssize(earlier_)));
  }

  // Until the last speaker is reached, another may yet have spoken earlier.
  void send_up_to(double seconds) {
    if (tracks_->has_more()) return;
    const std::size_t sent = builder_.transcript().text.size();
    const std::span<const Segment> segments = builder_.settle_up_to(seconds);
    sink_({.text = builder_.transcript().text.substr(sent),
           .segments = {segments.begin(), segments.end()},
           .seconds_done = seconds,
           .claimed_seconds = cutter_->source().claimed_seconds()});
  }

  void end(const batch::Ending& ending) {
    ended_ = true;
    request_.reset();
    cuts_.clear();
    TranscriptionEvent event{.ending = ending};
    if (ending.cause == batch::Ending::Cause::done) {
      send_up_to(cutter_->seconds());
      event.transcript = builder_.take();
      if (possible_languages_.size() == 1) event.transcript.language = possible_languages_.front();
      event.transcript.duration = cutter_->seconds();
      event.transcript.warnings = cutter_->source().warnings();
    }
    std::exchange(sink_, {})(std::move(event));
    leases_.reset();
  }

  runtime::Service& service_;
  const runtime::WhisperModel& model_;
  std::shared_ptr<batch::Request> request_;
  const TranscriptionOptions options_;
  TranscriptionSink sink_;

  std::optional<RecordingLeases> leases_;
  const std::unique_ptr<Tracks> tracks_;
  std::unique_ptr<audio::WindowCutter> cutter_;  // of the present track
  int speaker_ = 0;
  const std::vector<std::string> possible_languages_;  // none: any
  std::optional<std::string> language_;                // of the latest speech
  Tokens prompt_;
  Tokens earlier_;
  std::list<Cut> cuts_;  // in order of time
  TranscriptBuilder builder_;
  std::optional<batch::Ending> ending_;
  bool ended_ = false;
  std::atomic<bool> turn_is_queued_ = false;
  Strand strand_{service_.workers()};
};

}  // namespace

void check_transcription(const runtime::WhisperModel& model, const TranscriptionOptions& options) {
  model.format.possible_languages(options.language, options.languages);
  if (options.beam_size < 1 || options.beam_size > kMaxBeamSize) {
    throw Error(Fault::invalid, fmt::format("'beam_size' must be from 1 to {}", kMaxBeamSize), "beam_size");
  }
  if (options.translate && !model.format.multilingual()) {
    throw Error(Fault::invalid, fmt::format("{} knows only English, so it cannot translate", model.name), "model");
  }
  if (options.translate && model.format.pruned_decoder) {
    throw Error(
        Fault::invalid,
        fmt::format("{} was not trained to translate: like large-v3-turbo and the distilled models, it has a "
                    "pruned decoder that learned only to transcribe. Use a full model, such as large-v3 or small",
                    model.name),
        "model");
  }
  if (options.word_timestamps && model.format.alignment_heads.empty()) {
    throw Error(Fault::invalid,
                fmt::format("{} cannot time words: its generation_config.json has no alignment_heads", model.name),
                "timestamp_granularities");
  }
}

std::function<void()> transcribe(runtime::Service& service, const runtime::WhisperModel& model,
                                 std::shared_ptr<batch::Request> request, std::unique_ptr<Tracks> tracks,
                                 const TranscriptionOptions& options, TranscriptionSink sink) {
  check_transcription(model, options);
  const auto job =
      std::make_shared<RecordingJob>(service, model, std::move(request), std::move(tracks), options, std::move(sink));
  job->schedule_turn();
  return [weak = std::weak_ptr(job)] {
    if (const auto running = weak.lock()) running->cancel();
  };
}

}  // namespace quire::tasks
