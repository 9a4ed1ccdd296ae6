#include "tasks/asr/formats/subtitles.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "text/utf8.h"

namespace quire::tasks {
namespace {

// In milliseconds. No cue spans the first. The second is a hint of a clause's end, and the third the least to read.
constexpr std::int64_t kEmptyPauseMs = 700;
constexpr std::int64_t kBreathMs = 200;
constexpr std::int64_t kShortestCueMs = 700;

// What it costs to end a cue or a line after a piece.
constexpr double kAfterSentence = -0.5;
constexpr double kAfterClause = 0.5;
constexpr double kAfterBreath = 1.5;
constexpr double kInsideClause = 3;

// What is never divided: a word, or a character of one that no line can hold.
struct CuePiece {
  std::string text;
  bool spaced = false;  // a space comes before it
  int width = 0;
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
  double cost_of_break = kInsideClause;
};

using CuePieces = std::span<const CuePiece>;

// Rounded down, so that no time lies beyond the audio.
std::int64_t milliseconds(double seconds) { return static_cast<std::int64_t>(seconds * 1000 + 1e-6); }

int display_width(std::string_view text) {
  int width = 0;
  for (; !text.empty(); text.remove_prefix(text::first_character(text).size)) {
    width += std::max(1, utf8proc_charwidth(static_cast<utf8proc_int32_t>(text::first_character(text).code)));
  }
  return width;
}

double cost_of_break_after(std::string_view word) {
  const auto is_one_of = [](std::u32string_view marks, char32_t code) { return marks.find(code) != marks.npos; };
  while (!word.empty() && is_one_of(U"\"')]»”’」』）", text::last_character(word).code)) {
    word.remove_suffix(text::last_character(word).size);
  }
  const char32_t last = word.empty() ? U' ' : text::last_character(word).code;
  // "Mr." and "J." end no sentence.
  const bool abbreviation = last == U'.' && word.size() <= 4 && word[0] >= 'A' && word[0] <= 'Z' &&
                            word.find_first_of("aeiouy") == std::string_view::npos;
  if (abbreviation) return 2 * kInsideClause;
  if (is_one_of(U".?!…。？！؟।", last)) return kAfterSentence;
  return is_one_of(U",;:—–、，；：،؛", last) ? kAfterClause : kInsideClause;
}

// Appends the words of a text that has one time, which they share by their width.
void add_pieces(std::string_view text, std::int64_t start_ms, std::int64_t end_ms, std::vector<CuePiece>& pieces) {
  const std::size_t first = pieces.size();
  const auto is_blank = [](unsigned char byte) { return byte <= ' '; };
  int total = 0;
  for (bool spaced = false; !text.empty();) {
    std::string_view word = text.substr(0, std::ranges::find_if(text, is_blank) - text.begin());
    text.remove_prefix(std::max<std::size_t>(word.size(), 1));
    const bool fits = display_width(word) <= kCueLineWidth;
    if (word.empty()) spaced = true;
    while (!word.empty()) {
      const std::string_view part = word.substr(0, fits ? word.size() : text::first_character(word).size);
      pieces.push_back({std::string(part), std::exchange(spaced, false), display_width(part)});
      pieces.back().cost_of_break = cost_of_break_after(part);
      total += pieces.back().width;
      word.remove_prefix(part.size());
    }
  }
  int before = 0;
  for (CuePiece& piece : std::span(pieces).subspan(first)) {
    piece.start_ms = start_ms + (end_ms - start_ms) * before / total;
    before += piece.width;
    piece.end_ms = start_ms + (end_ms - start_ms) * before / total;
  }
}

void add_segment(const Segment& segment, std::vector<CuePiece>& pieces) {
  std::string_view rest = segment.text;
  if (segment.words.empty()) add_pieces(rest, milliseconds(segment.start), milliseconds(segment.end), pieces);
  for (const Word& word : segment.words) {
    const std::size_t found = rest.find(word.text);
    const bool takes_rest = &word == &segment.words.back() || found == std::string_view::npos;
    const std::size_t length = takes_rest ? rest.size() : found + word.text.size();
    add_pieces(rest.substr(0, length), milliseconds(word.start), milliseconds(word.end), pieces);
    rest.remove_prefix(length);
  }
  if (!pieces.empty()) pieces.back().cost_of_break = std::min(pieces.back().cost_of_break, kAfterBreath);
}

int line_width(CuePieces line) {
  int width = 0;
  for (const CuePiece& piece : line) width += piece.width + (piece.spaced && width > 0 ? 1 : 0);
  return width;
}

// How many of the pieces go on the first line. Empty if two lines cannot hold them.
std::optional<std::size_t> first_line_length(CuePieces cue) {
  if (line_width(cue) <= kCueLineWidth) return cue.size();
  std::optional<std::size_t> best;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t length = 1; length < cue.size(); ++length) {
    const int upper = line_width(cue.first(length));
    const int lower = line_width(cue.subspan(length));
    const double cost = cue[length - 1].cost_of_break + 4.0 * std::abs(upper - lower) / kCueLineWidth;
    if (std::max(upper, lower) > kCueLineWidth || cost >= least) continue;
    best = length;
    least = cost;
  }
  return best;
}

bool fits_one_cue(CuePieces cue) {
  return cue.back().end_ms - cue.front().start_ms <= kLongestCueMs && cue[1].start_ms - cue[0].end_ms < kEmptyPauseMs &&
         first_line_length(cue);
}

// Cues of even, moderate length cost least.
double cost_of_cue(CuePieces cue) {
  const double fullness = line_width(cue) / (2.0 * kCueLineWidth);
  const bool flashes = cue.back().end_ms - cue.front().start_ms < kShortestCueMs;
  return 0.5 + 2 * fullness * fullness + (flashes ? 1.5 : 0) + cue.back().cost_of_break;
}

// The cheapest division into cues, by dynamic programming.
std::vector<CuePieces> divide_into_cues(CuePieces pieces) {
  std::vector<double> least(pieces.size() + 1, std::numeric_limits<double>::infinity());  // for the first so many
  std::vector<std::size_t> last_length(pieces.size() + 1);
  least[0] = 0;
  for (std::size_t end = 1; end <= pieces.size(); ++end) {
    for (std::size_t length = 1; length <= end; ++length) {
      const CuePieces cue = pieces.subspan(end - length, length);
      if (length > 1 && !fits_one_cue(cue)) break;
      const double cost = least[end - length] + cost_of_cue(cue);
      if (cost >= least[end]) continue;
      least[end] = cost;
      last_length[end] = length;
    }
  }
  std::vector<CuePieces> cues;
  for (std::size_t end = pieces.size(); end > 0; end -= last_length[end]) {
    cues.push_back(pieces.subspan(end - last_length[end], last_length[end]));
  }
  std::ranges::reverse(cues);
  return cues;
}

std::string line_of(CuePieces line) {
  std::string text;
  for (const CuePiece& piece : line) text += (piece.spaced && !text.empty() ? " " : "") + piece.text;
  return text;
}

}  // namespace

std::vector<Cue> make_cues(const Transcript& transcript) {
  std::vector<CuePiece> pieces;
  for (const Segment& segment : transcript.segments) add_segment(segment, pieces);
  for (std::size_t at = 1; at < pieces.size(); ++at) {
    CuePiece& before = pieces[at - 1];
    if (pieces[at].start_ms - before.end_ms >= kBreathMs)
      before.cost_of_break = std::min(before.cost_of_break, kAfterBreath);
  }
  const std::vector<CuePieces> divided = divide_into_cues(pieces);
  std::vector<Cue> cues;
  for (std::size_t at = 0; at < divided.size(); ++at) {
    const CuePieces cue = divided[at];
    const std::int64_t start = std::max(cue.front().start_ms, cues.empty() ? 0 : cues.back().end_ms);
    const std::int64_t next =
        at + 1 < divided.size() ? divided[at + 1].front().start_ms : milliseconds(transcript.duration);
    const std::int64_t end = std::max(cue.back().end_ms, std::min(start + kShortestCueMs, next));
    const std::size_t upper = first_line_length(cue).value_or(cue.size());
    cues.push_back({start, std::clamp(end, start + 1, start + kLongestCueMs), {line_of(cue.first(upper))}});
    if (upper < cue.size()) cues.back().lines.push_back(line_of(cue.subspan(upper)));
  }
  return cues;
}

}  // namespace quire::tasks
