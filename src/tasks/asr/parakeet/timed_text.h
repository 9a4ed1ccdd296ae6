#pragma once

#include <span>
#include <vector>

#include "runtime/parakeet/transducer_policy.h"
#include "tasks/asr/words.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::tasks {

// What a transducer wrote for one window. A word's tokens are counted among `emissions`.
struct TimedText {
  TimedText(const text::Tokenizer& tokenizer, std::vector<runtime::Emission> all, const audio::Activity& activity);

  // Those of some consecutive words, with their punctuation.
  std::span<const runtime::Emission> emissions_of(std::span<const TimedWord> some) const;
  float mean_logprob(std::span<const TimedWord> some) const;

  std::vector<runtime::Emission> emissions;  // without special tokens
  std::vector<TimedWord> words;
};

bool ends_sentence(const TimedWord& word);

}  // namespace quire::tasks
