#include "runtime/voice/phoneme_ids.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <span>

#include "base/arithmetic.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::runtime {
namespace {

// The settings spell accents as characters of their own.
constexpr text::NormalForm kNfd{.compatibility = false, .composed = false};

struct VoicePhoneme {
  enum class Kind { sound, space, punctuation } kind;
  Tokens ids;  // with the pad that follows it
};

std::string with_replacements(const execution::PiperSettings& voice, std::string_view phonemes) {
  std::string replaced;
  while (!phonemes.empty()) {
    const std::string_view symbol = phonemes.substr(0, text::first_character(phonemes).size);
    const auto replacement = voice.phoneme_replacements.find(symbol);
    replaced += replacement == voice.phoneme_replacements.end() ? symbol : replacement->second;
    phonemes.remove_prefix(symbol.size());
  }
  return replaced;
}

// A voice may have one id for a diphthong, so the longest match counts.
std::vector<VoicePhoneme> known_phonemes(const execution::PiperSettings& voice, std::string_view symbols) {
  using enum VoicePhoneme::Kind;
  constexpr std::size_t kLongestSymbol = 8;
  const Tokens& pad = voice.phoneme_ids.at("_");
  std::vector<VoicePhoneme> phonemes;
  while (!symbols.empty()) {
    const text::Character first = text::first_character(symbols);
    std::size_t size = std::min(kLongestSymbol, symbols.size());
    while (size > first.size && !voice.phoneme_ids.contains(symbols.substr(0, size))) --size;
    const char category = text::general_category(first.code);
    if (const auto known = voice.phoneme_ids.find(symbols.substr(0, size)); known != voice.phoneme_ids.end()) {
      phonemes.push_back({category == 'Z' ? space : category == 'P' ? punctuation : sound, known->second});
      std::ranges::copy(pad, std::back_inserter(phonemes.back().ids));
    } else {
      spdlog::debug("the voice has no id for the phoneme U+{:04X}", static_cast<std::uint32_t>(first.code));
    }
    symbols.remove_prefix(size);
  }
  return phonemes;
}

// How many of the phonemes go into the next utterance. The parts are about even, so that none is a lone word.
std::size_t utterance_length(std::span<const VoicePhoneme> phonemes, std::size_t room) {
  using enum VoicePhoneme::Kind;
  std::size_t fitting = 0;
  std::size_t ids = 0;
  for (const VoicePhoneme& phoneme : phonemes) {
    ids += phoneme.ids.size();
    if (ids <= room) ++fitting;
  }
  if (fitting == phonemes.size()) return fitting;
  const std::size_t even = std::min(fitting, phonemes.size() / divide_up(ids, room));
  const auto badness = [&](std::size_t length) {
    const bool ends_word = phonemes[length - 1].kind == space;
    const bool ends_clause = ends_word && length > 1 && phonemes[length - 2].kind == punctuation;
    return std::pair(ends_clause ? 0 : ends_word ? 1 : 2, std::max(length, even) - std::min(length, even));
  };
  std::size_t best = fitting;
  for (std::size_t length = even / 2 + 1; length < fitting; ++length) {
    if (badness(length) < badness(best)) best = length;
  }
  return best;
}

}  // namespace

std::vector<Tokens> utterance_ids(const execution::PiperSettings& voice, std::string_view phonemes, int most_ids) {
  const std::vector<VoicePhoneme> known =
      known_phonemes(voice, with_replacements(voice, text::normalised(std::string(phonemes), kNfd)));
  Tokens opening = voice.phoneme_ids.at("^");
  std::ranges::copy(voice.phoneme_ids.at("_"), std::back_inserter(opening));
  const Tokens& closing = voice.phoneme_ids.at("$");

  std::vector<Tokens> utterances;
  for (std::span rest = known; std::ranges::count(rest, VoicePhoneme::Kind::sound, &VoicePhoneme::kind) > 0;) {
    const std::size_t length = utterance_length(rest, most_ids - opening.size() - closing.size());
    Tokens& ids = utterances.emplace_back(opening);
    for (const VoicePhoneme& phoneme : rest.first(length)) std::ranges::copy(phoneme.ids, std::back_inserter(ids));
    std::ranges::copy(closing, std::back_inserter(ids));
    rest = rest.subspan(length);
  }
  return utterances;
}

}  // namespace quire::runtime
