#include "tasks/asr/live/live_words.h"

#include <utility>

#include "tasks/asr/words.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size())) {
    characters.push_back(text.substr(0, text::first_character(text).size));
  }
  return characters;
}

struct LetterTime {
  double start;
  double end;
};

void share_time(std::string_view text, double start, double end, std::vector<LetterTime>& times) {
  const auto count = static_cast<int>(letters_of(text).size());
  const auto time_at = [&](int letter) { return start + (end - start) * letter / count; };
  for (int letter = 0; letter < count; ++letter) times.push_back({time_at(letter), time_at(letter + 1)});
}

// By letters, since the model's words are made of tokens, and so may hold several characters of a script without
// spaces.
std::vector<LetterTime> letter_times(const Segment& segment) {
  std::vector<LetterTime> times;
  for (const Word& word : segment.words) share_time(word.text, word.start, word.end, times);
  if (times.size() == letters_of(segment.text).size()) return times;
  times.clear();
  share_time(segment.text, segment.start, segment.end, times);
  return times;
}

}  // namespace

LiveWords live_words(const Transcript& transcript, double offset) {
  LiveWords heard;
  for (const Segment& segment : transcript.segments) {
    const std::vector<std::string_view> characters = characters_of(segment.text);
    const std::vector<LetterTime> times = letter_times(segment);
    int next_character = 0;
    std::size_t next_letter = 0;
    for (const WordSpan& span : split_words(characters)) {
      LiveWord word{.text = std::exchange(heard.closing, {})};
      for (; next_character < span.spoken_end; ++next_character) word.text += characters[next_character];
      word.letters = letters_of(word.text);
      word.start = offset + times.at(next_letter).start;
      next_letter += word.letters.size();
      word.end = offset + times.at(next_letter - 1).end;
      heard.words.push_back(std::move(word));
    }
    for (; next_character < std::ssize(characters); ++next_character) heard.closing += characters[next_character];
  }
  return heard;
}

}  // namespace quire::tasks
