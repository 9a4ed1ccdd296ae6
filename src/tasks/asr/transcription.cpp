#include "tasks/asr/transcription.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <list>

#include "runtime/service.h"
#include "tasks/asr/recogniser.h"
#include "tasks/asr/recording_memory.h"
#include "tasks/asr/transcript_builder.h"

namespace quire::tasks {
namespace {

// A recording on its way through the engine. Its steps run on a strand, so its state needs no lock.
class RecordingJob : public std::enable_shared_from_this<RecordingJob> {
 public:
  RecordingJob(runtime::Service& service, const runtime::AsrModel& model, std::shared_ptr<batch::Request> request,
               std::unique_ptr<Tracks> tracks, const TranscriptionOptions& options, TranscriptionSink sink)
      : service_(service),
        request_(std::move(request)),
        options_(options),
        sink_(std::move(sink)),
        tracks_(std::move(tracks)),
        recogniser_(make_recogniser(model, options_)) {
    if (options.decoder_lease) leases_.emplace(service.ledger(), *options.decoder_lease, window_bytes(model, options));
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
    std::deque<WindowPiece> pieces;
    Recogniser::Review review;  // of the first, once it is decoded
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
    recogniser_->start_track();
    return true;
  }

  void submit(Cut& cut) {
    const auto on_finish = [self = shared_from_this(), &cut](const batch::Ending& ending, Recogniser::Review review) {
      self->post([self, &cut, ending, review = std::move(review)]() mutable {
        cut.in_engine = false;
        cut.review = std::move(review);
        if (ending.cause != batch::Ending::Cause::done) self->give_up(ending);
      });
    };
    batch::Work work = recogniser_->work_for(std::get<WindowTask>(cut.pieces.front()), on_finish);
    work.background = cut.background;
    request_->submit({std::move(work)});
    cut.in_engine = true;
  }

  void accept_in_order() {
    while (!cuts_.empty() && !cuts_.front().in_engine) {
      Cut& cut = cuts_.front();
      if (cut.review) {
        accept(cut);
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

  void accept(Cut& cut) {
    const WindowTask task = std::get<WindowTask>(cut.pieces.front());
    std::optional<WindowReview> review = std::exchange(cut.review, {})(task);
    if (!review) return;
    builder_.count(review->tokens, review->prompt_tokens);
    cut.pieces.pop_front();
    cut.pieces.insert(cut.pieces.begin(), std::move_iterator(review->pieces.begin()),
                      std::move_iterator(review->pieces.end()));
    if (!task.window.open_ended) return;
    cutter_->resume_at(review->end);
    cut.end_seconds = cutter_->seconds();
  }

  void keep(Segment segment) {
    segment.speaker = speaker_;
    recogniser_->keep(segment);
    if (leases_) leases_->record_transcript(segment);
    builder_.add(std::move(segment));
  }

  void send_up_to(double seconds) {
    TranscriptionEvent event{
        .seconds_done = seconds, .speaker = speaker_, .claimed_seconds = cutter_->source().claimed_seconds()};
    // Until the last speaker is reached, another may yet have spoken earlier.
    if (!tracks_->has_more()) {
      const std::size_t sent = builder_.transcript().text.size();
      const std::span<const Segment> segments = builder_.settle_up_to(seconds);
      event.text = builder_.transcript().text.substr(sent);
      event.segments.assign(segments.begin(), segments.end());
    }
    sink_(std::move(event));
  }

  void end(const batch::Ending& ending) {
    ended_ = true;
    request_.reset();
    cuts_.clear();
    TranscriptionEvent event{.ending = ending};
    if (ending.cause == batch::Ending::Cause::done) {
      send_up_to(cutter_->seconds());
      event.transcript = builder_.take();
      event.transcript.duration = cutter_->seconds();
      event.transcript.warnings = cutter_->source().warnings();
      recogniser_->complete(event.transcript);
    }
    std::exchange(sink_, {})(std::move(event));
    leases_.reset();
  }

  runtime::Service& service_;
  std::shared_ptr<batch::Request> request_;
  const TranscriptionOptions options_;
  TranscriptionSink sink_;

  std::optional<RecordingLeases> leases_;
  const std::unique_ptr<Tracks> tracks_;
  std::unique_ptr<audio::WindowCutter> cutter_;  // of the present track
  int speaker_ = 0;
  const std::unique_ptr<Recogniser> recogniser_;
  std::list<Cut> cuts_;  // in order of time
  TranscriptBuilder builder_;
  std::optional<batch::Ending> ending_;
  bool ended_ = false;
  std::atomic<bool> turn_is_queued_ = false;
  Strand strand_{service_.workers()};
};

}  // namespace

std::function<void()> transcribe(runtime::Service& service, const runtime::AsrModel& model,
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
