#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace quire::text {

// What a family of models writes around its reasoning. Both are ASCII, and neither starts with the other.
struct ReasoningMarkers {
  std::string_view opening;
  std::string_view closing;
  std::string_view gap = "\n";  // what models write after the opening one
  // The reasoning is a message of its own, which no template turns off, and `closing` ends other messages too.
  bool is_message = false;
};

inline constexpr ReasoningMarkers kThinkTags{"<think>", "</think>"};
// A model's markers are the first of these that its template knows, or else its tokenizer.
inline constexpr ReasoningMarkers kKnownReasoningMarkers[] = {
    kThinkTags,
    {"<|channel>thought", "<channel|>"},
    {"[THINK]", "[/THINK]", ""},
    {"<|channel|>analysis<|message|>", "<|end|>", "", /*is_message=*/true},
};

// OpenAI's levels. Only "none" turns reasoning off.
inline constexpr std::string_view kReasoningEfforts[] = {"none", "minimal", "low", "medium", "high", "xhigh", "max"};
// Empty for one of those, and otherwise what an error should say of it.
std::string reasoning_effort_problem(std::string_view level);

// Where the prompt leaves a model that can reason.
enum class ReasoningStart {
  undecided,  // the model opens its reasoning, if it has any
  opened,     // the prompt ends with the opening marker
  resumed,    // the prompt ends within the reasoning
  closed,     // the model is to answer at once, though it may not obey
};

struct ReasoningForm {
  ReasoningMarkers markers = kThinkTags;
  ReasoningStart start = ReasoningStart::undecided;
  std::string_view call_token;  // that opens a call, where the model may write one without closing its reasoning

  bool is_resumed() const { return start == ReasoningStart::resumed; }
};

// Splits one reply, as it streams, into the reasoning that it starts with and the content after that. The markers and
// the white space beside them are in neither. The joined result does not depend on how the text was cut into pieces.
class ReasoningParser {
 public:
  struct Parts {
    std::string reasoning;
    std::string content;
  };

  explicit ReasoningParser(ReasoningForm form);

  // Cuts only between characters, so valid UTF-8 stays valid.
  Parts push(std::string_view text);
  // What was held back, when the reply has ended.
  Parts finish();

  bool is_reasoning() const { return place_ == Place::reasoning || (place_ == Place::start && opened_); }
  // Whether the text so far may be the start of either part.
  bool is_undecided() const { return place_ == Place::start && !opened_; }
  // Whether this text, coming next, would be read as a marker or as a part of the opening one.
  bool awaits(std::string_view text) const;
  // Whether this token opens a call within the reasoning. One that is not special must start a line, since prose may
  // name it.
  bool gives_way_to(std::string_view token, bool is_special) const;
  // Ends the reasoning here, as its marker would.
  Parts close();
  // How many bytes of the closing marker the text so far ends with.
  std::size_t closing_bytes() const;

 private:
  enum class Place { start, reasoning, content };

  void read_start();
  void read_reasoning(Parts& parts);
  void skip_blanks_after_marker();

  ReasoningMarkers markers_;
  std::string_view call_token_;
  bool opened_;
  Place place_;
  bool after_marker_ = false;  // only white space has come since the last marker
  std::string blanks_;         // held back: they are dropped if a marker follows
  std::string unread_;         // follows `blanks_`; between calls, at most the start of a marker
};

}  // namespace quire::text
