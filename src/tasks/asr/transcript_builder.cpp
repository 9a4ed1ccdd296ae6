#include "tasks/asr/transcript_builder.h"

#include <algorithm>

#include "base/ascii.h"

namespace quire::tasks {

void TranscriptBuilder::add(Segment segment) {
  const double start = segment.start;
  unsettled_.emplace(start, std::move(segment));
}

void TranscriptBuilder::count(const Tokens& decoded, int prompt_tokens) {
  transcript_.tokens.insert(transcript_.tokens.end(), decoded.begin(), decoded.end());
  transcript_.prompt_tokens += prompt_tokens;
}

std::span<const Segment> TranscriptBuilder::settle_up_to(double seconds) {
  const std::size_t before = transcript_.segments.size();
  while (!unsettled_.empty() && unsettled_.begin()->first <= seconds) {
    Segment segment = std::move(unsettled_.extract(unsettled_.begin()).mapped());
    transcript_.text.append(segment.text, transcript_.text.empty() ? segment.text.find_first_not_of(kWhitespace) : 0);
    transcript_.segments.push_back(std::move(segment));
  }
  return std::span(transcript_.segments).subspan(before);
}

Transcript TranscriptBuilder::take() {
  std::map<std::string, double> seconds;
  for (const Segment& segment : transcript_.segments) seconds[segment.language] += segment.end - segment.start;
  seconds.erase("");
  const auto longest = std::ranges::max_element(seconds, {}, [](const auto& entry) { return entry.second; });
  if (longest != seconds.end()) transcript_.language = longest->first;
  return std::move(transcript_);
}

}  // namespace quire::tasks
