#include "tasks/asr/whisper/reading.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/whisper/whisper_model.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// All in frames of 10 ms.
constexpr int kLeastProgress = 50;
constexpr int kTimestampError = 30;
// Less speech than this after a timestamp is the end of the word before it.
constexpr int kAnnouncedSpeech = 10;

struct Phrasing {
  std::vector<Phrase> closed;
  Phrase open;  // what follows the last closing timestamp
  bool open_has_text = false;
};

Phrasing split_phrases(const runtime::WhisperModel& model, std::span<const Token> tokens,
                       std::span<const float> logprobs) {
  const runtime::WhisperFormat& format = model.format;
  Phrasing result;
  auto& [closed, open, has_text] = result;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const Token token = tokens[at];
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
      open.logprob += logprobs[at];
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
int nearest_pause(const audio::Activity& activity, int frame) {
  int best = frame;
  int least = kTimestampError + 1;
  for (const audio::FrameRange pause : activity.pauses()) {
    const int inside = std::clamp(frame, pause.start, pause.end);
    if (pause.length() == 0 || std::abs(inside - frame) >= least) continue;
    best = inside;
    least = std::abs(inside - frame);
  }
  return best;
}

// Under a letter a second. Turbo never gives its no-speech token, and stretches a "Thank you." over music in its place.
bool is_slower_than_singing(const runtime::WhisperModel& model, const Phrase& phrase) {
  const std::string text = model.tokenizer.decode(text_tokens(model.format, phrase.tokens), /*keep_special=*/false);
  return std::ssize(text) * audio::kFramesPerSecond < phrase.frames.length();
}

// Keeps times in order, and takes in those that reach out of the speech.
void fit_times(WindowReading& reading, const audio::Activity& activity) {
  int earliest = 0;
  for (Phrase& phrase : reading.phrases) {
    audio::FrameRange& frames = phrase.frames;
    // The edge of a neighbour's speech is not this phrase's.
    const audio::FrameRange spoken = activity.spoken_part(frames.widened(-kTimestampError));
    if (spoken.length() > 0) frames = activity.spoken_part(spoken.widened(kTimestampError));
    frames.start = std::min(std::max(frames.start, earliest), reading.end);
    frames.end = std::clamp(frames.end, frames.start, reading.end);
    earliest = frames.end;
  }
}

}  // namespace

int content_end(const audio::Activity& activity) {
  const audio::FrameRange after_speech = activity.pauses().back();
  return activity.sound(after_speech).end;
}

int empty_segment_limit(const audio::Window& window) {
  if (window.open_ended || !window.has_speech()) return 0;
  return window.activity.speech().back().end - kAnnouncedSpeech - kTimestampError;
}

WindowReading read_window(const runtime::WhisperModel& model, const audio::Window& window,
                          std::span<const Token> tokens, std::span<const float> logprobs) {
  const int frames = window.activity.frames();
  auto [phrases, open, open_has_text] = split_phrases(model, tokens, logprobs);
  const bool claims_done = open.tokens.empty() && tokens.back() == model.format.special.end;
  if (window.open_ended && claims_done && phrases.size() > 1 && phrases.end()[-2].frames.end >= kLeastProgress &&
      phrases.back().frames.end > frames - kTimestampError) {
    phrases.pop_back();  // it runs into the cut
  }
  const int closed_at = phrases.empty() ? 0 : phrases.back().frames.end;
  WindowReading reading{std::move(phrases), frames};
  if (window.open_ended && closed_at >= kLeastProgress && closed_at < frames) {
    reading.end = nearest_pause(window.activity, closed_at);
  } else if (open_has_text) {
    open.frames.end = frames;
    reading.phrases.push_back(std::move(open));
  }
  while (reading.phrases.size() > 1 && reading.phrases.back().frames.start >= content_end(window.activity)) {
    reading.phrases.pop_back();  // nothing was said there
  }
  if (!window.has_speech())
    std::erase_if(reading.phrases, [&](const Phrase& phrase) { return is_slower_than_singing(model, phrase); });
  fit_times(reading, window.activity);
  return reading;
}

bool runs_past_the_end(const runtime::WhisperModel& model, const audio::Window& window, std::span<const Token> tokens,
                       std::span<const float> logprobs) {
  const std::vector<Phrase> phrases = split_phrases(model, tokens, logprobs).closed;
  if (phrases.empty()) return false;
  const Phrase& last = phrases.back();
  const std::string text = model.tokenizer.decode(text_tokens(model.format, last.tokens), /*keep_special=*/false);
  // Timestamps are often rounded to a whole second. No language is spoken at a byte of UTF-8 for each frame.
  return last.frames.end > window.activity.frames() + audio::kFramesPerSecond ||
         std::ssize(text) > last.frames.length();
}

Tokens text_tokens(const runtime::WhisperFormat& format, std::span<const Token> tokens) {
  Tokens text;
  std::ranges::copy_if(tokens, std::back_inserter(text), [&](Token token) { return token < format.special.end; });
  return text;
}

Tokens text_tokens(const runtime::WhisperFormat& format, const WindowReading& reading) {
  Tokens all;
  for (const auto& phrase : reading.phrases) all.insert(all.end(), phrase.tokens.begin(), phrase.tokens.end());
  return text_tokens(format, all);
}

std::vector<WordSpan> words_in(const runtime::WhisperModel& model, std::span<const Token> tokens) {
  std::vector<std::string_view> bytes;
  for (const Token token : text_tokens(model.format, tokens)) bytes.push_back(model.tokenizer.bytes_of(token));
  return split_words(bytes);
}

}  // namespace quire::tasks
