#include "tasks/asr/parakeet/transducer_review.h"

#include <algorithm>

#include "base/ascii.h"
#include "tasks/asr/compression_ratio.h"
#include "tasks/asr/missed_speech.h"
#include "tasks/asr/parakeet/timed_text.h"
#include "tasks/asr/window_pieces.h"

namespace quire::tasks {
namespace {

using audio::FrameRange;
using Words = std::span<const TimedWord>;

// All in frames.
// A word this near to the end of an open-ended window may be cut, or heard wrongly for want of what follows.
constexpr int kOpenEndMargin = 150;
// How far before that a better place to go on from is looked for.
constexpr int kOpenEndReach = 800;
constexpr int kSegmentPause = 150;
// Less speech than this may be the detector's mistake.
constexpr int kDoubtfulSpeech = 200;

// For the mean over tokens. Speech that the model hears well gives about -0.05, and a language that it lacks -0.6.
constexpr float kSureLogprob = -0.3F;
constexpr float kGuessedLogprob = -0.45F;

FrameRange frames_spanned(Words words) { return {words.front().frames.start, words.back().frames.end}; }

std::vector<Words> divided(Words words, const std::function<bool(const TimedWord&, const TimedWord&)>& are_apart) {
  std::vector<Words> runs;
  for (std::size_t first = 0, end = 1; end <= words.size(); ++end) {
    if (end < words.size() && !are_apart(words[end - 1], words[end])) continue;
    runs.push_back(words.subspan(first, end - first));
    first = end;
  }
  return runs;
}

class TransducerReviewer {
 public:
  TransducerReviewer(const runtime::ParakeetModel& model, const TranscriptionOptions& options, const WindowTask& task,
                     std::vector<runtime::Emission> emissions)
      : model_(model),
        options_(options),
        task_(task),
        activity_(task.window.activity),
        text_(model.tokenizer, std::move(emissions), activity_),
        kept_(text_.words) {}

  TransducerReview review() {
    end_ = task_.window.open_ended ? stop_between_words() : activity_.frames();
    std::vector<Words> phrases =
        divided(kept_, [&](const TimedWord& before, const TimedWord& after) { return are_apart(before, after); });
    std::erase_if(phrases, [&](Words phrase) { return !is_credible(phrase); });
    account_for_speech(phrases);
    return {.review = {.pieces = in_order(phrases), .end = end_}, .doubtful = std::move(doubtful_)};
  }

 private:
  std::vector<WindowPiece> in_order(const std::vector<Words>& phrases) const {
    const auto have_part_between = [&](const TimedWord& before, const TimedWord& after) {
      return std::ranges::any_of(parts_, [&](const WindowPart& part) {
        return before.anchor.start < part.frames.middle() && part.frames.middle() <= after.anchor.start;
      });
    };
    WindowPieces pieces(task_.window, parts_, end_);
    for (const Words phrase : phrases) {
      for (const Words run : divided(phrase, have_part_between)) {
        pieces.add(segment_of(run), run.front().anchor.start, frames_spanned(run),
                   options_.word_timestamps ? run : Words());
      }
    }
    return pieces.take();
  }

  // In the widest gap near the end, where the end of a sentence counts for more. Later words are left to the next
  // window.
  int stop_between_words() {
    constexpr int kWorthOfSentenceEnd = 50;
    const int latest = activity_.frames() - kOpenEndMargin;
    const FrameRange zone{std::max(latest - kOpenEndReach, activity_.frames() / 2), latest};
    int stop = activity_.frames();
    int best_worth = -1;
    for (std::size_t next = 0; next <= text_.words.size(); ++next) {
      const TimedWord* before = next > 0 ? &text_.words[next - 1] : nullptr;
      const int next_start = next < text_.words.size() ? text_.words[next].anchor.start : activity_.frames();
      const int last_end = before != nullptr ? std::min(before->frames.end, next_start) : 0;
      const FrameRange gap = FrameRange{last_end, next_start}.within(zone);
      const int worth = gap.length() + (before != nullptr && ends_sentence(*before) ? kWorthOfSentenceEnd : 0);
      if (gap.length() < 0 || worth < best_worth) continue;
      best_worth = worth;
      // Speech that was passed over is left whole to the next window.
      const bool holds_speech = activity_.speech_frames(gap) >= kLeastMissedRest;
      stop = holds_speech ? gap.start : std::max(gap.middle(), gap.end - kWordReach);
      kept_ = Words(text_.words).first(next);
    }
    return stop;
  }

  // The model sometimes passes over a sentence, or a whole window, that it hears when it is alone.
  void account_for_speech(const std::vector<Words>& phrases) {
    std::vector<FrameRange> covered;
    for (const Words phrase : phrases) {
      std::ranges::transform(phrase, std::back_inserter(covered), covered_by);
      if (text_.mean_logprob(phrase) < kGuessedLogprob) doubt(frames_spanned(phrase));
    }
    for (const FrameRange missed : speech_outside(activity_, std::move(covered), end_)) {
      if (is_checked() && is_much_shorter(missed, activity_)) {
        parts_.push_back({missed});
      } else {
        doubt(missed);
      }
    }
  }

  // A little speech that makes no sense may be a laugh, or a name.
  void doubt(FrameRange frames) {
    if (activity_.speech_frames(frames) >= kDoubtfulSpeech) doubtful_.push_back(frames);
  }

  // With neither timestamps nor retries, what is asked for is the model's plain decode.
  bool is_checked() const { return !options_.without_timestamps || options_.temperature_fallback; }

  bool are_apart(const TimedWord& before, const TimedWord& after) const {
    const int pause = after.frames.start - before.frames.end;
    if (options_.diarize && pause > kSpeakersPause) return true;
    return !options_.without_timestamps && (ends_sentence(before) || pause > kSegmentPause);
  }

  // Over music and noise the model now and then writes a few words. The less the detector heard, the surer it must be.
  bool is_credible(Words phrase) const {
    const float logprob = text_.mean_logprob(phrase);
    if (!task_.window.has_speech()) return logprob > kSureLogprob;
    if (!is_checked()) return true;
    if (!are_voiced(activity_, phrase)) return logprob > kSureLogprob;
    const bool is_brief = activity_.speech_frames(activity_.whole()) < kDoubtfulSpeech;
    const bool is_contested = task_.passed_over || (is_brief && activity_.is_noisy());
    return !is_contested || logprob > kGuessedLogprob;
  }

  // Without its times.
  Segment segment_of(Words phrase) const {
    Segment segment;
    for (const runtime::Emission& emission : text_.emissions_of(phrase)) segment.tokens.push_back(emission.token);
    const std::string text = model_.tokenizer.decode(segment.tokens, /*keep_special=*/false);
    segment.text = " " + std::string(trim(text));
    segment.quality = {.average_logprob = text_.mean_logprob(phrase), .compression_ratio = compression_ratio(text)};
    return segment;
  }

  const runtime::ParakeetModel& model_;
  const TranscriptionOptions& options_;
  const WindowTask& task_;
  const audio::Activity& activity_;
  const TimedText text_;
  Words kept_;
  int end_ = 0;
  std::vector<WindowPart> parts_;  // in order
  std::vector<FrameRange> doubtful_;
};

}  // namespace

TransducerReview review_emissions(const runtime::ParakeetModel& model, const TranscriptionOptions& options,
                                  const WindowTask& task, std::vector<runtime::Emission> emissions) {
  Tokens tokens;
  tokens.reserve(emissions.size());
  for (const runtime::Emission& emission : emissions) tokens.push_back(emission.token);
  TransducerReview result = TransducerReviewer(model, options, task, std::move(emissions)).review();
  result.review.tokens = std::move(tokens);
  return result;
}

}  // namespace quire::tasks
