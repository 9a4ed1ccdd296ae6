#include "text/tokenizer/text_stream.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace quire::text {

TextStream::TextStream(Tokenizer tokenizer, bool starts_text)
    : tokenizer_(std::move(tokenizer)), drop_space_(starts_text && tokenizer_.drops_leading_space()) {}

std::string TextStream::push(Token token) {
  if (tokenizer_.is_special(token)) return {};
  std::string_view bytes = tokenizer_.bytes_of(token);
  if (!bytes.empty() && std::exchange(drop_space_, false) && bytes.front() == ' ') bytes.remove_prefix(1);
  unfinished_ += bytes;
  const std::size_t settled = unfinished_.size() - unfinished_suffix(unfinished_);
  std::string text = valid_utf8(std::string_view(unfinished_).substr(0, settled));
  unfinished_.erase(0, settled);
  return text;
}

std::string TextStream::finish() { return valid_utf8(std::exchange(unfinished_, {})); }

StopStrings::Stop::Stop(std::string spelling) : text(std::move(spelling)), fallback(text.size()) {
  for (std::size_t i = 1; i < text.size(); ++i) {
    completed_by(text[i]);
    fallback[i] = matched;
  }
  matched = 0;
}

bool StopStrings::Stop::completed_by(char byte) {
  while (matched > 0 && text[matched] != byte) matched = fallback[matched - 1];
  if (text[matched] == byte) ++matched;
  return matched == text.size();
}

StopStrings::StopStrings(std::vector<std::string> stops) {
  for (std::string& stop : stops) {
    if (!stop.empty() && is_valid_utf8(stop)) stops_.emplace_back(std::move(stop));
  }
}

std::string StopStrings::finish() {
  for (Stop& stop : stops_) stop.matched = 0;
  return std::exchange(held_, {});
}

std::string StopStrings::push(std::string_view text) {
  if (found_) return {};
  for (const char byte : text) {
    held_ += byte;
    std::size_t completed = 0;
    for (Stop& stop : stops_) {
      if (stop.completed_by(byte)) completed = std::max(completed, stop.matched);
    }
    if (completed > 0) {
      found_ = held_.substr(held_.size() - completed);
      held_.resize(held_.size() - completed);
      return std::exchange(held_, {});
    }
  }
  std::size_t doubtful = 0;
  for (const Stop& stop : stops_) doubtful = std::max(doubtful, stop.matched);
  std::string certain = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, certain.size());
  return certain;
}

}  // namespace quire::text
