#include "text/chat/reasoning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"

namespace quire::text {

std::string reasoning_effort_problem(std::string_view level) {
  if (std::ranges::count(kReasoningEfforts, level) > 0) return {};
  return fmt::format("must be one of {}", fmt::join(kReasoningEfforts, ", "));
}

ReasoningParser::ReasoningParser(ReasoningForm form)
    : markers_(form.markers),
      call_token_(form.call_token),
      opened_(form.start == ReasoningStart::opened),
      place_(form.is_resumed() ? Place::reasoning : Place::start) {}

ReasoningParser::Parts ReasoningParser::push(std::string_view text) {
  Parts parts;
  unread_ += text;
  if (place_ == Place::start) read_start();
  if (place_ == Place::reasoning) read_reasoning(parts);
  if (place_ == Place::content) {
    skip_blanks_after_marker();
    parts.content = std::exchange(blanks_, {}) + std::exchange(unread_, {});
  }
  return parts;
}

ReasoningParser::Parts ReasoningParser::finish() {
  if (place_ == Place::start && opened_) blanks_.clear();
  std::string rest = std::exchange(blanks_, {}) + std::exchange(unread_, {});
  return is_reasoning() ? Parts{.reasoning = std::move(rest)} : Parts{.content = std::move(rest)};
}

bool ReasoningParser::awaits(std::string_view text) const {
  if (place_ == Place::content || text.empty()) return false;
  return text == markers_.closing ||
         (place_ == Place::start && markers_.opening.starts_with(unread_ + std::string(text)));
}

bool ReasoningParser::gives_way_to(std::string_view token, bool is_special) const {
  if (!is_reasoning() || token.empty() || token != call_token_) return false;
  const bool starts_line = place_ == Place::start || after_marker_ || blanks_.ends_with('\n');
  return is_special || (starts_line && unread_.empty());
}

ReasoningParser::Parts ReasoningParser::close() { return push(markers_.closing); }

std::size_t ReasoningParser::closing_bytes() const {
  std::size_t count = std::min(unread_.size(), markers_.closing.size() - 1);
  while (!unread_.ends_with(markers_.closing.substr(0, count))) --count;
  return count;
}

// Models also repeat the marker that their prompt ended with, so either may come first.
void ReasoningParser::read_start() {
  const std::size_t blank_bytes = std::min(unread_.find_first_not_of(kWhitespace), unread_.size());
  blanks_.append(unread_, 0, blank_bytes);
  unread_.erase(0, blank_bytes);
  if (unread_.starts_with(markers_.opening)) {
    unread_.erase(0, markers_.opening.size());
    opened_ = true;
  } else if (unread_.starts_with(markers_.closing)) {
    opened_ = true;
  } else if (markers_.opening.starts_with(unread_) || markers_.closing.starts_with(unread_)) {
    return;
  }
  place_ = opened_ ? Place::reasoning : Place::content;
  after_marker_ = opened_;
  if (opened_) blanks_.clear();
}

void ReasoningParser::read_reasoning(Parts& parts) {
  skip_blanks_after_marker();
  const std::size_t marker = unread_.find(markers_.closing);
  const bool closes = marker != std::string::npos;
  const std::size_t end = closes ? marker : unread_.size() - closing_bytes();
  const std::string_view text = std::string_view(unread_).substr(0, end);
  const std::size_t last = text.find_last_not_of(kWhitespace);
  const std::size_t certain = last == std::string_view::npos ? 0 : last + 1;
  if (certain > 0) parts.reasoning = std::exchange(blanks_, {}).append(text.substr(0, certain));
  blanks_ += text.substr(certain);
  unread_.erase(0, end);
  if (!closes) return;
  unread_.erase(0, markers_.closing.size());
  blanks_.clear();
  place_ = Place::content;
  after_marker_ = true;
}

void ReasoningParser::skip_blanks_after_marker() {
  if (!after_marker_) return;
  unread_.erase(0, unread_.find_first_not_of(kWhitespace));
  after_marker_ = unread_.empty();
}

}  // namespace quire::text
