#include "tasks/asr/whisper/run_on.h"

#include <algorithm>
#include <numeric>

#include "tasks/asr/whisper/reading.h"

namespace quire::tasks {

void cut_run_on(const runtime::WhisperModel& model, const Hypothesis& plain, Hypothesis& timed) {
  const std::vector<WordSpan> said = words_in(model, plain.tokens);
  const std::vector<WordSpan> written = words_in(model, timed.tokens);
  if (plain.tokens.back() != model.format.special.end || said.empty() || said.size() >= written.size()) return;
  const auto letters = [](const WordSpan& word) { return letters_of(word.text); };
  if (!std::ranges::equal(said, std::span(written).first(said.size()), {}, letters, letters)) return;

  std::size_t kept = 0;
  for (int text = 0; text < written[said.size() - 1].spoken_end; ++kept) {
    if (!model.format.is_timestamp(timed.tokens[kept])) ++text;
  }
  timed.tokens.resize(kept);
  timed.logprobs.resize(kept);

  // The closing punctuation, and the end token.
  const int ending = said.back().spoken_end;
  timed.tokens.insert(timed.tokens.end(), plain.tokens.begin() + ending, plain.tokens.end());
  timed.logprobs.insert(timed.logprobs.end(), plain.logprobs.begin() + ending, plain.logprobs.end());
  timed.logprob = std::reduce(timed.logprobs.begin(), timed.logprobs.end());
  timed.loops = false;
}

}  // namespace quire::tasks
