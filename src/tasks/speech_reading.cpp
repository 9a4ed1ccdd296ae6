#include "tasks/speech_reading.h"

#include <algorithm>
#include <cstdlib>

#include "tasks/speech_format.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// All in frames of 10 ms.
constexpr int kLeastProgress = 50;
constexpr int kTimestampError = 30;
// How much speech after the last timestamp calls for another window, when the model left a segment open and when it
// claimed to be done.
constexpr int kAnnouncedSpeech = 10;
constexpr int kOverlookedSpeech = 100;

struct Phrasing {
  std::vector<WindowReading::Phrase> closed;
  WindowReading::Phrase open;  // what follows the last closing timestamp
  bool open_has_text = false;
};

Phrasing split_phrases(const ServedModel& model, std::span<const Token> tokens) {
  const SpeechFormat& format = *model.speech;
  Phrasing result;
  auto& [closed, open, has_text] = result;
  for (const Token token : tokens) {
    if (token == format.special.end) break;
    const std::string_view bytes = model.tokenizer.bytes_of(token);
    if (!format.is_timestamp(token) && !has_text && !closed.empty() && !bytes.empty() &&
        text::is_continuation(bytes[0])) {
      // The timestamps fell inside a character.
      open = std::move(closed.back());
      open.tokens.pop_back();
      closed.pop_back();
    }
    open.tokens.push_back(token);
    if (!format.is_timestamp(token)) {
      has_text = true;
    } else if (!has_text) {
      open.frames.start = format.frame_of(token);
    } else {
      open.frames.end = format.frame_of(token);
      closed.push_back(std::exchange(open, {{open.frames.end, open.frames.end}, {}}));
      has_text = false;
    }
  }
  return result;
}

// Timestamps are rough, and a window that starts inside a word loses or doubles it.
int nearest_gap(const audio::Loudness& loudness, int frame) {
  constexpr int kShortestGap = 8;
  int best = frame;
  int least = kTimestampError + 1;
  for (const audio::FrameRange gap : loudness.pauses(kShortestGap)) {
    const int inside = std::clamp(frame, gap.start + kShortestGap / 2, gap.end - kShortestGap / 2);
    if (std::abs(inside - frame) >= least) continue;
    best = inside;
    least = std::abs(inside - frame);
  }
  return best;
}

// Into the quiet beside a lone word, the model may write that word again.
void drop_echoes(std::vector<WindowReading::Phrase>& phrases, const SpeechFormat& format,
                 const audio::Loudness& loudness) {
  const auto silent = [&](const WindowReading::Phrase& phrase) { return loudness.loud_frames(phrase.frames) == 0; };
  for (std::ptrdiff_t at = std::ssize(phrases) - 1; at > 0; --at) {
    if (text_tokens(format, phrases[at].tokens) != text_tokens(format, phrases[at - 1].tokens)) continue;
    if (silent(phrases[at])) {
      phrases.erase(phrases.begin() + at);
    } else if (silent(phrases[at - 1])) {
      phrases.erase(phrases.begin() + at - 1);
    }
  }
}

// Keeps times in order and within the sound.
void fit_times(std::vector<WindowReading::Phrase>& phrases, const audio::Loudness& loudness, int limit) {
  int earliest = 0;
  for (auto& [frames, tokens] : phrases) {
    if (frames.end > loudness.sound().start) earliest = std::max(earliest, loudness.sound().start);
    frames.start = std::min(std::max(frames.start, earliest), limit);
    frames.end = earliest = std::clamp(frames.end, frames.start, limit);
  }
}

}  // namespace

int announcements_end(const audio::Window& window) {
  if (window.ends_in_speech) return 0;
  int frame = window.loudness.frames();
  for (int loud = 0; frame > 0 && loud < kAnnouncedSpeech; --frame) {
    loud += window.loudness.loud_frames({frame - 1, frame});
  }
  return frame - kTimestampError;
}

WindowReading read_window(const ServedModel& model, const audio::Window& window, std::span<const Token> tokens) {
  const audio::Loudness& loudness = window.loudness;
  auto [phrases, open, open_has_text] = split_phrases(model, tokens);
  const bool cut_off = tokens.back() != model.speech->special.end;
  const bool claims_done = open.tokens.empty() && !cut_off;

  if (window.ends_in_speech && claims_done && phrases.size() > 1 && phrases.end()[-2].frames.end >= kLeastProgress &&
      phrases.back().frames.end > loudness.frames() - kTimestampError) {
    phrases.pop_back();  // it runs into the cut
  }
  const int closed_at = phrases.empty() ? 0 : phrases.back().frames.end;
  const int speech_left = loudness.loud_frames({closed_at + kTimestampError, loudness.frames()});
  bool resumes = closed_at >= kLeastProgress && closed_at < loudness.frames();
  if (!window.ends_in_speech) {
    resumes =
        resumes && (cut_off || !open_has_text) && speech_left >= (claims_done ? kOverlookedSpeech : kAnnouncedSpeech);
  }

  WindowReading reading{std::move(phrases)};
  if (resumes) {
    reading.resume = nearest_gap(loudness, closed_at);
  } else if (open_has_text) {
    open.frames.end = loudness.frames();
    reading.phrases.push_back(std::move(open));
  }
  while (reading.phrases.size() > 1 && reading.phrases.back().frames.start >= loudness.sound().end) {
    reading.phrases.pop_back();  // nothing was said there
  }
  drop_echoes(reading.phrases, *model.speech, loudness);
  fit_times(reading.phrases, loudness, reading.resume.value_or(loudness.frames()));
  return reading;
}

Tokens text_tokens(const SpeechFormat& format, std::span<const Token> tokens) {
  Tokens text;
  std::ranges::copy_if(tokens, std::back_inserter(text), [&](Token token) { return token < format.special.end; });
  return text;
}

Tokens text_tokens(const SpeechFormat& format, const WindowReading& reading) {
  Tokens all;
  for (const auto& phrase : reading.phrases) all.insert(all.end(), phrase.tokens.begin(), phrase.tokens.end());
  return text_tokens(format, all);
}

}  // namespace quire::tasks
