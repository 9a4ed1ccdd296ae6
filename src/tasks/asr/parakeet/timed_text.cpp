#include "tasks/asr/parakeet/timed_text.h"

#include <algorithm>
#include <cctype>

namespace quire::tasks {

TimedText::TimedText(const text::Tokenizer& tokenizer, std::vector<runtime::Emission> all,
                     const audio::Activity& activity)
    : emissions(std::move(all)) {
  constexpr int kStep = runtime::kFramesPerStep;
  std::erase_if(emissions, [&](const runtime::Emission& emission) { return tokenizer.is_special(emission.token); });
  std::vector<std::string_view> bytes;
  bytes.reserve(emissions.size());
  for (const runtime::Emission& emission : emissions) bytes.push_back(tokenizer.bytes_of(emission.token));
  for (const WordSpan& word : split_words(bytes)) {
    const int start = kStep * emissions[word.first].frame;
    const runtime::Emission& last = emissions[word.spoken_end - 1];
    const audio::FrameRange frames{start, kStep * (last.frame + std::max(last.duration, 1))};
    const audio::FrameRange anchor{start, kStep * (last.frame + 1)};
    words.push_back({word, frames.within(activity.whole()), anchor.within(activity.whole())});
  }
  std::vector<TimedWord*> all_words;
  all_words.reserve(words.size());
  for (TimedWord& word : words) all_words.push_back(&word);
  fit_to_pauses(all_words, activity);
}

std::span<const runtime::Emission> TimedText::emissions_of(std::span<const TimedWord> some) const {
  const TimedWord* next = some.data() + some.size();
  const std::size_t end = next == words.data() + words.size() ? emissions.size() : next->begin;
  return std::span(emissions).first(end).subspan(some.front().begin);
}

float TimedText::mean_logprob(std::span<const TimedWord> some) const {
  const std::span<const runtime::Emission> own = emissions_of(some);
  float sum = 0;
  for (const runtime::Emission& emission : own) sum += emission.logprob;
  return sum / static_cast<float>(own.size());
}

bool ends_sentence(const TimedWord& word) {
  // Such as "J." and "Mrs.".
  constexpr std::size_t kLongestTitle = 4;
  const bool may_be_title =
      word.text.size() <= kLongestTitle && std::isupper(static_cast<unsigned char>(word.text.front())) != 0;
  return word.text.ends_with('?') || word.text.ends_with('!') || (word.text.ends_with('.') && !may_be_title);
}

}  // namespace quire::tasks
