#include "tasks/asr/parakeet/transducer_review.h"

#include <algorithm>

#include "base/ascii.h"
#include "tasks/asr/missed_speech.h"
#include "tasks/asr/whisper/token_rules.h"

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
// For the mean over tokens, where the detector does not vouch for the words.
constexpr float kSureLogprob = -0.3F;

class TransducerReviewer {
 public:
  TransducerReviewer(const runtime::ParakeetModel& model, const TranscriptionOptions& options, const WindowTask& task,
                     std::vector<models::Emission> emissions)
      : model_(model),
        options_(options),
        task_(task),
        activity_(task.window.activity),
        text_(model.tokenizer, std::move(emissions), activity_),
        kept_(text_.words) {}

  TransducerReview review() {
    end_ = task_.window.open_ended ? stop_between_words() : activity_.frames();
    account_for_speech();
    TransducerReview result{.review = {.end = end_}, .unheard = std::move(unheard_)};
    auto part = parts_.begin();
    const auto add_parts_before = [&](int frame) {
      for (; part != parts_.end() && middle_of(*part) <= frame; ++part)
        result.review.pieces.emplace_back(WindowTask{.window = task_.window.part(*part), .passed_over = true});
    };
    for (const Words phrase : phrases()) {
      if (!is_credible(phrase)) continue;
      add_parts_before(phrase.front().anchor.start);
      // Neither reaches into the other's time.
      const FrameRange room{part == parts_.begin() ? 0 : part[-1].end, part == parts_.end() ? end_ : part->start};
      result.review.pieces.emplace_back(segment_of(phrase, room));
    }
    add_parts_before(end_);
    return result;
  }

 private:
  static int middle_of(FrameRange range) { return (range.start + range.end) / 2; }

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
      const FrameRange between{before != nullptr ? before->anchor.end : 0,
                               next < text_.words.size() ? text_.words[next].anchor.start : activity_.frames()};
      const FrameRange gap = between.within(zone);
      const int worth = gap.length() + (before != nullptr && ends_sentence(*before) ? kWorthOfSentenceEnd : 0);
      if (gap.length() < 0 || worth < best_worth) continue;
      best_worth = worth;
      stop = std::max(middle_of(gap), gap.end - kWordReach);
      kept_ = Words(text_.words).first(next);
    }
    return stop;
  }

  // The model sometimes passes over a sentence, or a whole window, that it hears when it is alone.
  void account_for_speech() {
    std::vector<FrameRange> covered;
    covered.reserve(kept_.size());
    for (const TimedWord& word : kept_) covered.push_back(covered_by(word));
    for (const FrameRange missed : speech_outside(activity_, std::move(covered), end_)) {
      const bool decodes_again = is_checked() && is_much_shorter(missed, activity_);
      (decodes_again ? parts_ : unheard_).push_back(missed);
    }
  }

  // With neither timestamps nor retries, what is asked for is the model's plain decode.
  bool is_checked() const { return !options_.without_timestamps || options_.temperature_fallback; }

  bool are_apart(const TimedWord& before, const TimedWord& after) const {
    const auto lies_between = [&](FrameRange part) {
      return before.anchor.start < middle_of(part) && middle_of(part) <= after.anchor.start;
    };
    if (std::ranges::any_of(parts_, lies_between)) return true;
    const int pause = after.frames.start - before.frames.end;
    if (options_.diarize && pause > kSpeakersPause) return true;
    return !options_.without_timestamps && (ends_sentence(before) || pause > kSegmentPause);
  }

  std::vector<Words> phrases() const {
    std::vector<Words> phrases;
    for (std::size_t first = 0, end = 1; end <= kept_.size(); ++end) {
      if (end < kept_.size() && !are_apart(kept_[end - 1], kept_[end])) continue;
      phrases.push_back(kept_.subspan(first, end - first));
      first = end;
    }
    return phrases;
  }

  // Over music and noise the model now and then writes a word or two, without confidence.
  bool is_credible(Words phrase) const {
    const bool is_vouched_for = task_.window.has_speech() && are_voiced(activity_, phrase);
    return is_vouched_for || text_.mean_logprob(phrase) > kSureLogprob;
  }

  Segment segment_of(Words phrase, FrameRange room) const {
    const auto seconds_at = [&](int frame) {
      return task_.window.seconds_at(std::min(std::max(frame, room.start), room.end));
    };
    Segment segment{.window_start = task_.window.seconds_at(0),
                    .start = seconds_at(phrase.front().frames.start),
                    .end = seconds_at(phrase.back().frames.end)};
    for (const models::Emission& emission : text_.emissions_of(phrase)) segment.tokens.push_back(emission.token);
    const std::string text = model_.tokenizer.decode(segment.tokens, /*keep_special=*/false);
    segment.text = " " + std::string(trim(text));
    segment.quality = {.average_logprob = text_.mean_logprob(phrase), .compression_ratio = compression_ratio(text)};
    if (!options_.word_timestamps) return segment;
    for (const TimedWord& word : phrase)
      segment.words.push_back({word.text, seconds_at(word.frames.start), seconds_at(word.frames.end)});
    return segment;
  }

  const runtime::ParakeetModel& model_;
  const TranscriptionOptions& options_;
  const WindowTask& task_;
  const audio::Activity& activity_;
  const TimedText text_;
  Words kept_;
  int end_ = 0;
  std::vector<FrameRange> parts_;  // to decode by themselves, in order
  std::vector<FrameRange> unheard_;
};

}  // namespace

TransducerReview review_emissions(const runtime::ParakeetModel& model, const TranscriptionOptions& options,
                                  const WindowTask& task, std::vector<models::Emission> emissions) {
  Tokens tokens;
  tokens.reserve(emissions.size());
  for (const models::Emission& emission : emissions) tokens.push_back(emission.token);
  TransducerReview result = TransducerReviewer(model, options, task, std::move(emissions)).review();
  result.review.tokens = std::move(tokens);
  return result;
}

}  // namespace quire::tasks
