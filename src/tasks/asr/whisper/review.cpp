#include "tasks/asr/whisper/review.h"

#include <algorithm>

#include "base/ascii.h"
#include "runtime/whisper/whisper_model.h"
#include "tasks/asr/missed_speech.h"
#include "tasks/asr/whisper/coverage.h"
#include "tasks/asr/whisper/word_times.h"
#include "tasks/asr/window_pieces.h"

namespace quire::tasks {
namespace {

using audio::FrameRange;

// All in frames.
constexpr int kPartMargin = 50;
constexpr int kShortestSentence = 80;

int middle_of(const Phrase& phrase) {
  return phrase.words.empty() ? phrase.frames.middle() : phrase.words[phrase.words.size() / 2].anchor.start;
}

class Reviewer {
 public:
  Reviewer(const runtime::WhisperModel& model, const TranscriptionOptions& options, const WindowTask& task,
           WindowResult result)
      : model_(model),
        options_(options),
        task_(task),
        window_(task.window),
        activity_(task.window.activity),
        result_(std::move(result)),
        phrases_(result_.reading.phrases) {}

  WindowReview review() {
    if (result_.languages.size() > 1) return divide_by_language();
    if (result_.loops) return divide_in_two();
    if (!window_.has_speech()) go_on_after_last_phrase();
    align();
    if (result_.in_doubt) account_for_speech();
    if (options_.diarize) {
      divide_phrases(model_.format, phrases_, [](const TimedWord& before, const TimedWord& after) {
        return after.frames.start - before.frames.end > kSpeakersPause;
      });
    }
    return {in_order(), result_.reading.end};
  }

 private:
  // The last language of an open-ended window is left to the next one.
  WindowReview divide_by_language() const {
    const std::vector<LanguageSpan>& spans = result_.languages;
    WindowReview review;
    for (std::size_t at = 0; at < spans.size() - (window_.open_ended ? 1 : 0); ++at) {
      const int end =
          at + 1 < spans.size() ? (spans[at].frames.end + spans[at + 1].frames.start) / 2 : activity_.frames();
      const FrameRange frames = spans[at].frames.widened(kPartMargin).within({review.end, end});
      review.pieces.emplace_back(WindowTask{
          .window = window_.part(frames), .suspected_language = spans[at].language, .prompted = task_.prompted});
      review.end = end;
    }
    return review;
  }

  // At the longest pause near the middle.
  WindowReview divide_in_two() const {
    const int frames = activity_.frames();
    FrameRange cut{frames / 2, frames / 2};
    for (const FrameRange pause : activity_.pauses()) {
      const FrameRange central = pause.within(activity_.whole().widened(-frames / 4));
      if (central.length() > cut.length()) cut = central;
    }
    const int middle = cut.middle();
    WindowReview review{.end = window_.open_ended ? middle : frames};
    for (const FrameRange half : {FrameRange{0, middle}, FrameRange{middle, review.end}}) {
      if (half.length() > 0)
        review.pieces.emplace_back(WindowTask{.window = window_.part(half), .prompted = task_.prompted});
    }
    return review;
  }

  // What is kept depends on the anchors alone, so asking for word times changes no text.
  void align() {
    const int rows = result_.coarse_attention.rows - 1;
    if (rows <= 0) return;
    const std::vector<int> anchors = audio::anchor_rows(std::move(result_.coarse_attention), rows);
    std::vector<int> starts;
    if (options_.word_timestamps) starts = audio::align_rows(std::move(result_.fine_attention), rows);
    time_words(model_, activity_, anchors, starts, phrases_);
  }

  bool is_shorter(FrameRange part) const { return is_much_shorter(part, activity_); }

  void decode_again(FrameRange frames, bool prompted) {
    if (is_shorter(frames)) parts_.push_back({frames, prompted});
  }

  // A guess among sure phrases accounts for nothing: by itself its speech may be heard rightly.
  void drop_guesses() {
    WindowReading sure = result_.reading;
    std::erase_if(sure.phrases, [&](const Phrase& phrase) { return is_guessed(model_.format, phrase); });
    const auto can_be_decoded_again = [&](FrameRange frames) { return is_shorter(frames); };
    if (!sure.phrases.empty() && std::ranges::all_of(missed_speech(activity_, sure), can_be_decoded_again)) {
      phrases_ = std::move(sure.phrases);
    }
  }

  void account_for_speech() {
    drop_guesses();
    const std::vector<FrameRange> missed = missed_speech(activity_, result_.reading);
    const auto is_sentence = [&](FrameRange frames) { return activity_.speech_frames(frames) >= kShortestSentence; };
    if (result_.had_context && (phrases_.empty() || std::ranges::any_of(missed, is_sentence)))
      return start_afresh(missed);
    for (const FrameRange frames : missed) decode_again(frames, /*prompted=*/false);
    divide_phrases(model_.format, phrases_, [&](const TimedWord& before, const TimedWord& after) {
      const FrameRange between{before.anchor.end, after.anchor.start};
      return std::ranges::any_of(missed, [&](FrameRange frames) { return frames.within(between).length() > 0; });
    });
    // Words where the detector heard none are kept only if the model is sure of them when it hears that part alone.
    const auto unsupported = [&](const Phrase& phrase) { return !lies_on_speech(activity_, phrase); };
    for (const FrameRange pause : activity_.lulls()) {
      const auto in_pause = [&](const Phrase& phrase) {
        return pause.start <= middle_of(phrase) && middle_of(phrase) < pause.end && unsupported(phrase);
      };
      const FrameRange frames = pause.within({0, result_.reading.end});
      if (std::ranges::any_of(phrases_, in_pause)) decode_again(frames, /*prompted=*/false);
    }
    std::erase_if(phrases_, unsupported);
  }

  // Whisper skips speech that its prompt seems to have covered, and is then out of step for the rest of the window.
  void start_afresh(const std::vector<FrameRange>& missed) {
    phrases_.clear();
    int reached = 0;
    const auto redo_up_to = [&](int end) {
      if (activity_.speech_frames({reached, end}) == 0) return;
      parts_.push_back({{reached, end}, /*prompted=*/is_shorter({reached, end})});
    };
    for (const FrameRange frames : missed) {
      redo_up_to(frames.start);
      parts_.push_back({frames, /*prompted=*/false});
      reached = frames.end;
    }
    redo_up_to(result_.reading.end);
  }

  // With no speech to go by, the model's own stop is all that says where singing may have been left unheard.
  void go_on_after_last_phrase() {
    if (phrases_.empty() || window_.open_ended) return;
    const FrameRange rest{phrases_.back().frames.end, activity_.frames()};
    if (activity_.sound(rest).length() > 2 * audio::kFramesPerSecond) decode_again(rest, task_.prompted);
  }

  std::vector<WindowPiece> in_order() {
    std::ranges::sort(parts_, {}, [](const WindowPart& part) { return part.frames.start; });
    // A margin may reach into a pause that is a part too.
    for (std::size_t at = 1; at < parts_.size(); ++at) {
      parts_[at - 1].frames.end = std::min(parts_[at - 1].frames.end, parts_[at].frames.start);
    }
    std::erase_if(parts_, [](const WindowPart& part) { return part.frames.length() <= 0; });
    WindowPieces pieces(window_, parts_, result_.reading.end);
    for (const Phrase& phrase : phrases_) {
      Segment segment = segment_of(phrase);
      if (segment.text.empty()) continue;
      const auto words = options_.word_timestamps ? phrase.words : std::span<const TimedWord>();
      pieces.add(std::move(segment), middle_of(phrase), phrase.frames, words);
    }
    return pieces.take();
  }

  // Without its times.
  Segment segment_of(const Phrase& phrase) const {
    std::string text = model_.tokenizer.decode(text_tokens(model_.format, phrase.tokens), /*keep_special=*/false);
    text.erase(text.find_last_not_of(kWhitespace) + 1);
    return {.text = std::move(text), .language = result_.language, .tokens = phrase.tokens, .quality = result_.quality};
  }

  const runtime::WhisperModel& model_;
  const TranscriptionOptions& options_;
  const WindowTask& task_;
  const audio::Window& window_;
  const audio::Activity& activity_;
  WindowResult result_;
  std::vector<Phrase>& phrases_;  // result_'s
  std::vector<WindowPart> parts_;
};

}  // namespace

WindowReview review_window(const runtime::WhisperModel& model, const TranscriptionOptions& options,
                           const WindowTask& task, WindowResult result) {
  return Reviewer(model, options, task, std::move(result)).review();
}

}  // namespace quire::tasks
