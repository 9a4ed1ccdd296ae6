#include "audio/tts/open_jtalk_text.h"

#include <sstream>
#include <string>
#include <vector>

namespace quire::audio {
namespace {

// Open JTalk cuts a line silently at 1,023 bytes, and 360 ASCII letters crash it. Its memory grows by 1.25 MiB for each
// second of speech, so a kana costs one and any other character two. This much of ordinary text is about 10 s.
constexpr std::size_t kOpenJtalkJobCost = 72;
constexpr std::size_t kLeastDividedCost = 12;

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

// UTF-8 sorts as its code points do.
bool starts_with_kana(std::string_view text) { return text >= "\u3041" && text < "\u3100"; }

bool starts_with_kanji(std::string_view text) {
  return (text >= "\u3400" && text < "\uA000") || (text >= "\uF900" && text < "\uFB00") ||
         (text >= "\U00020000" && text < "\U00040000");
}

// The offset of each unit of cost, for as much of the text as two jobs hold.
std::vector<std::size_t> cost_offsets(std::string_view text) {
  std::vector<std::size_t> offsets;
  for (std::size_t at = 0; at < text.size() && offsets.size() < 2 * kOpenJtalkJobCost; ++at) {
    if (starts_character(text[at])) offsets.insert(offsets.end(), starts_with_kana(text.substr(at)) ? 1 : 2, at);
  }
  return offsets;
}

// Cutting a word would change its reading. を is always a particle.
std::size_t word_end_before(std::string_view text, std::size_t cut) {
  for (const std::string_view pause : {"、", " ", "を", "は", "の"}) {
    const std::size_t at = text.substr(0, cut).rfind(pause);
    if (at != std::string_view::npos && at > cut / 3) return at + pause.size();
  }
  return cut;
}

}  // namespace

std::size_t open_jtalk_job_size(std::string_view text) {
  const std::vector<std::size_t> offsets = cost_offsets(text);
  return offsets.size() <= kOpenJtalkJobCost ? text.size() : word_end_before(text, offsets[offsets.size() / 2]);
}

std::optional<std::size_t> open_jtalk_job_middle(std::string_view job) {
  const std::vector<std::size_t> offsets = cost_offsets(job);
  if (offsets.size() < kLeastDividedCost) return std::nullopt;
  return word_end_before(job, offsets[offsets.size() / 2]);
}

std::string_view first_kanji(std::string_view text) {
  while (!text.empty() && !starts_with_kanji(text)) text.remove_prefix(1);
  std::size_t end = 0;
  while (end < text.size() && (!starts_character(text[end]) || starts_with_kanji(text.substr(end)))) ++end;
  return text.substr(0, end);
}

// The trace has a line for each word: its spelling, its part of speech and so on, then its reading and pronunciation.
std::string_view first_unread_kanji(std::string_view job, std::string_view trace) {
  std::istringstream lines{std::string(trace)};
  std::size_t searched = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t comma = line.find(',');
    if (comma == std::string::npos) continue;
    const std::string_view kanji = first_kanji(std::string_view(line).substr(0, comma));
    // A number may be spelled in kanji that the job does not have.
    const std::size_t at = job.find(kanji, searched);
    if (kanji.empty() || at == std::string_view::npos) continue;
    if (line.find(",、,、,") != std::string::npos) return job.substr(at, kanji.size());
    if (line.find(",名詞,数,") == std::string::npos) searched = at + kanji.size();
  }
  return {};
}

}  // namespace quire::audio
