#include "tasks/asr/live/agreement.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tasks/asr/words.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// The end of the committed text that is looked for in a pass: enough to be found in spite of a changed word or two.
constexpr std::size_t kAlignedLetters = 40;
// A letter that lies this many seconds on the wrong side of the committed text's end costs the most. That is less than
// an edit, so times decide only where the text does not: among repeated words, or if a pass left the old ones out.
constexpr double kWrongTimeSeconds = 0.6;
constexpr double kWrongTimeCost = 0.9;
// In seconds. A word that ends this near to the end of a pass may be the start of a longer one, or a mere guess.
constexpr double kCutWordSeconds = 0.2;

template <typename Words>
std::u32string joined_letters(const Words& words) {
  std::u32string letters;
  for (const LiveWord& word : words) letters += word.letters;
  return letters;
}

// For each count of leading words: the fewest edits that make `wanted` an ending of their letters.
std::vector<int> edits_to_end_with(std::u32string_view wanted, std::span<const LiveWord> words) {
  std::vector<int> column(wanted.size() + 1);  // [length of wanted's prefix]
  std::iota(column.begin(), column.end(), 0);
  std::vector<int> edits{column.back()};
  edits.reserve(words.size() + 1);
  for (const LiveWord& word : words) {
    for (const char32_t letter : word.letters) {
      int diagonal = 0;
      for (std::size_t row = 1; row < column.size(); ++row) {
        const int replaced = diagonal + (wanted[row - 1] == letter ? 0 : 1);
        diagonal = column[row];
        column[row] = std::min({replaced, column[row] + 1, column[row - 1] + 1});
      }
    }
    edits.push_back(column.back());
  }
  return edits;
}

// Of calling a word committed and not new. Negative for one that lies before `committed_until`.
double time_cost(const LiveWord& word, double committed_until) {
  const double lateness = ((word.start + word.end) / 2 - committed_until) / kWrongTimeSeconds;
  return kWrongTimeCost * std::clamp(lateness, -1.0, 1.0) * static_cast<double>(word.letters.size());
}

}  // namespace

std::optional<std::string> Agreement::take(LiveWords heard, const SafeWords& safe) {
  if (heard.words.empty() && !committed_.empty()) return std::nullopt;
  std::vector<LiveWord>& words = heard.words;
  const std::size_t old_words = count_committed(words);
  if (old_words == 0 && !words.empty()) join_to_text(words.front());
  words.erase(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(old_words));
  note_first_heard(words, safe.pass_end);
  const auto is_safe = [&](const LiveWord& word) {
    const bool is_agreed = word.first_heard < safe.pass_end && word.first_heard <= safe.agreed_since;
    const bool precedes_pause = safe.pause_at && word.start < *safe.pause_at;
    return precedes_pause || word.end <= safe.sure_by || (is_agreed && word.end <= safe.pass_end - kCutWordSeconds);
  };
  const auto count = static_cast<std::size_t>(std::ranges::find_if_not(words, is_safe) - words.begin());
  pending_ = std::move(heard);
  return commit(count);
}

std::size_t Agreement::count_committed(std::span<const LiveWord> words) const {
  if (committed_.empty()) return 0;
  std::u32string ending = joined_letters(committed_);
  ending.erase(0, ending.size() - std::min(ending.size(), kAlignedLetters));
  const std::vector<int> edits = edits_to_end_with(ending, words);
  std::size_t best = 0;
  double least_cost = edits.front();
  double time_costs = 0;
  for (std::size_t count = 1; count <= words.size(); ++count) {
    time_costs += time_cost(words[count - 1], committed_.back().end);
    if (edits[count] + time_costs >= least_cost) continue;
    least_cost = edits[count] + time_costs;
    best = count;
  }
  return best;
}

// By letters, since two passes may divide the same ones into different words.
void Agreement::note_first_heard(std::span<LiveWord> words, double pass_end) const {
  const std::u32string before = joined_letters(pending_.words);
  std::vector<double> first_heard;  // [letter of `before`]
  for (const LiveWord& word : pending_.words)
    first_heard.insert(first_heard.end(), word.letters.size(), word.first_heard);
  const auto shared =
      static_cast<std::size_t>(std::ranges::mismatch(before, joined_letters(words)).in1 - before.begin());
  std::size_t letters = 0;
  for (LiveWord& word : words) {
    letters += word.letters.size();
    word.first_heard = letters <= shared ? first_heard[letters - 1] : pass_end;
  }
}

// A pass's first word knows nothing of the text before it.
void Agreement::join_to_text(LiveWord& first) const {
  first.text = std::string(text::without_leading_space(first.text));
  if (!last_character_) return;
  const bool is_spaced =
      !written_without_spaces(*last_character_) && !written_without_spaces(text::first_character(first.text).code);
  if (is_spaced) first.text.insert(0, " ");
  // The last pass's punctuation after the committed words would be lost with it.
  if (pending_.words.empty()) first.text.insert(0, pending_.closing);
}

std::string Agreement::commit(std::size_t count) {
  const auto last = pending_.words.begin() + static_cast<std::ptrdiff_t>(count);
  std::string piece;
  for (const LiveWord& word : std::span(pending_.words).first(count)) piece += word.text;
  committed_.insert(committed_.end(), pending_.words.begin(), last);
  pending_.words.erase(pending_.words.begin(), last);
  if (!piece.empty()) last_character_ = text::last_character(piece).code;
  return piece;
}

std::string Agreement::end_phrase() {
  std::string piece = commit(pending_.words.size());
  piece += std::exchange(pending_.closing, {});
  if (!has_text()) piece = std::string(text::without_leading_space(piece));
  if (!piece.empty()) last_character_ = text::last_character(piece).code;
  committed_.clear();
  return piece;
}

std::optional<double> Agreement::committed_until() const {
  return committed_.empty() ? std::nullopt : std::optional(committed_.back().end);
}

double Agreement::word_start_at(double seconds) const {
  const auto word = std::ranges::find_if(committed_, [&](const LiveWord& one) { return one.end > seconds; });
  return word == committed_.end() ? seconds : std::min(word->start, seconds);
}

void Agreement::forget_before(double seconds) {
  std::erase_if(committed_, [&](const LiveWord& word) { return word.end <= seconds; });
}

}  // namespace quire::tasks
