#include "text/tokenizer/pre_tokenizer.h"

#include <cctype>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/pattern_matcher.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/word_patterns.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

enum class Delimiter { isolated, removed, only_kept, ends_piece, starts_piece };

Delimiter delimiter_of(const nlohmann::json& step) {
  const auto behavior = setting_of<std::string>(step, "behavior", "Isolated");
  const bool invert = setting_of(step, "invert", false);
  if (behavior == "Isolated") return Delimiter::isolated;
  if (behavior == "Removed") return invert ? Delimiter::only_kept : Delimiter::removed;
  if (behavior == "MergedWithPrevious" && !invert) return Delimiter::ends_piece;
  if (behavior == "MergedWithNext" && !invert) return Delimiter::starts_piece;
  reject("the Split behavior {}{} is not supported", behavior, invert ? " with invert" : "");
}

// Each word with `mark` before it, unless it has one. The white space goes.
std::string marked_words(std::string_view text, const std::string& mark, bool mark_first) {
  std::string marked;
  for (bool in_word = false; !text.empty();) {
    const auto [code, size] = first_character(text);
    const bool starts_word = !is_white_space(code) && !in_word;
    if (starts_word && (mark_first || !marked.empty()) && !text.starts_with(mark)) marked += mark;
    in_word = !is_white_space(code);
    if (in_word) marked += text.substr(0, size);
    text.remove_prefix(size);
  }
  return marked;
}

std::string space_mark_of(const nlohmann::json& step) {
  std::string mark = step.at("replacement");
  if (count_characters(mark) != 1) reject("the replacement of Metaspace must be one character");
  return mark;
}

// Whether Metaspace marks the start of the first piece, and of the others.
struct Prepending {
  explicit Prepending(const std::string& scheme) : to_first(scheme != "never"), to_others(scheme == "always") {
    if (scheme != "always" && scheme != "first" && scheme != "never") reject("unknown prepend_scheme {}", scheme);
  }
  bool operator()(bool first) const { return first ? to_first : to_others; }

  bool to_first;
  bool to_others;
};

// Cuts one text at the delimiters that it is told of, from left to right.
class PieceCutter {
 public:
  PieceCutter(std::string_view text, bool first, const PreTokenizer::Sink& next)
      : text_(text), first_(first), next_(&next) {}

  void cut_at(std::size_t begin, std::size_t end, Delimiter delimiter) {
    if (delimiter != Delimiter::ends_piece) end_piece(begin, delimiter != Delimiter::only_kept);
    if (delimiter != Delimiter::starts_piece) end_piece(end, delimiter != Delimiter::removed);
  }

  void end_piece(std::size_t end, bool keep) {
    if (keep && end > start_) (*next_)(text_.substr(start_, end - start_), first_ && start_ == 0);
    start_ = end;
  }

 private:
  std::string_view text_;
  bool first_;
  const PreTokenizer::Sink* next_;
  std::size_t start_ = 0;
};

auto splitting_at_matches(PatternMatcher matcher, Delimiter delimiter) {
  return [matcher = std::move(matcher), delimiter](std::string_view text, bool first, const PreTokenizer::Sink& next) {
    PieceCutter cutter(text, first, next);
    matcher.for_each_match(text, [&](std::size_t begin, std::size_t end) { cutter.cut_at(begin, end, delimiter); });
    cutter.end_piece(text.size(), delimiter != Delimiter::only_kept);
  };
}

// These steps may run once for each word, where setting up a match would take longer than the search. `role_of` says
// what kind of delimiter a character is, if any.
template <typename RoleOf>
auto splitting_at_characters(RoleOf role_of) {
  return [role_of](std::string_view text, bool first, const PreTokenizer::Sink& next) {
    PieceCutter cutter(text, first, next);
    for (std::size_t at = 0; at < text.size();) {
      const Character character = first_character(text.substr(at));
      if (const std::optional<Delimiter> role = role_of(character.code)) cutter.cut_at(at, at + character.size, *role);
      at += character.size;
    }
    cutter.end_piece(text.size(), /*keep=*/true);
  };
}

auto splitting_at(const std::string& character, Delimiter delimiter) {
  if (count_characters(character) != 1) reject("the delimiter {:.60?} is not one character", character);
  return splitting_at_characters([wanted = first_character(character).code, delimiter](char32_t code) {
    return code == wanted ? std::optional(delimiter) : std::nullopt;
  });
}

// BERT counts ASCII's symbols, such as $ and +, as punctuation too.
bool is_bert_punctuation(char32_t code) {
  return code < 0x80 ? std::ispunct(static_cast<int>(code)) != 0 : general_category(code) == 'P';
}

std::optional<Delimiter> role_between_words(char32_t code) {
  return is_white_space(code) ? std::optional(Delimiter::removed) : std::nullopt;
}

std::optional<Delimiter> role_in_bert(char32_t code) {
  return is_bert_punctuation(code) ? Delimiter::isolated : role_between_words(code);
}

}  // namespace

PreTokenizer::PreTokenizer(const nlohmann::json& settings) {
  if (const nlohmann::json& step = member_of(settings, "piece_normalizer"); !step.is_null()) add_piece_normalizer(step);
  for (const nlohmann::json* step : steps_of(member_of(settings, "pre_tokenizer"), "pretokenizers")) {
    const std::string type = step->at("type");
    if (byte_level_) reject("the pre-tokenizer {} is not supported after ByteLevel", type);
    if (type == "ByteLevel") {
      add_byte_level(*step);
    } else if (type == "Metaspace") {
      add_metaspace(*step);
    } else if (type == "Split") {
      steps_.emplace_back(splitting_at_matches(PatternMatcher::of_setting(step->at("pattern")), delimiter_of(*step)));
    } else if (type == "BertPreTokenizer") {
      steps_.emplace_back(splitting_at_characters(role_in_bert));
    } else if (type == "WhitespaceSplit") {
      steps_.emplace_back(splitting_at_characters(role_between_words));
    } else if (type == "Whitespace") {
      steps_.emplace_back(splitting_at_matches({R"(\w+|[^\w\s]+)", PatternSyntax::fancy_regex}, Delimiter::only_kept));
    } else if (type == "Punctuation") {
      steps_.emplace_back(splitting_at_characters([delimiter = delimiter_of(*step)](char32_t code) {
        return is_bert_punctuation(code) ? std::optional(delimiter) : std::nullopt;
      }));
    } else if (type == "CharDelimiterSplit") {
      steps_.emplace_back(splitting_at(step->at("delimiter"), Delimiter::removed));
    } else if (type == "Digits") {
      const char* digits = setting_of(*step, "individual_digits", false) ? "\\p{N}" : "\\p{N}+";
      steps_.emplace_back(splitting_at_matches({digits, PatternSyntax::oniguruma}, Delimiter::isolated));
    } else {
      reject("the pre-tokenizer {} is not supported", type);
    }
  }
  // Format 2.0 says here what 1.0 says with a ByteLevel step.
  byte_level_ |= setting_of(member_of(settings, "model"), "byte_level", false);
}

void PreTokenizer::add_piece_normalizer(const nlohmann::json& step) {
  const std::string type = step.at("type");
  if (type == "PrefixSpace") return add_prefix_space();
  if (type != "Metaspace") reject("the piece normalizer {} is not supported", type);
  const std::string whitespace = step.at("whitespace_match");
  if (whitespace == "only_space") return add_space_marks(space_mark_of(step), step.at("prepend"));
  if (whitespace != "any_unicode") reject("unknown whitespace_match {}", whitespace);
  steps_.emplace_back([mark = space_mark_of(step), prepends = Prepending(step.at("prepend").get<std::string>())](
                          std::string_view piece, bool first, const Sink& next) {
    next(marked_words(piece, mark, prepends(first)), first);
  });
}

void PreTokenizer::add_prefix_space() {
  steps_.emplace_back([](std::string_view piece, bool first, const Sink& next) {
    next(std::string(piece.starts_with(' ') ? "" : " ").append(piece), first);
  });
}

void PreTokenizer::add_space_marks(const std::string& mark, const std::string& scheme) {
  steps_.emplace_back([mark, prepends = Prepending(scheme)](std::string_view piece, bool first, const Sink& next) {
    std::string text = replace_all(piece, " ", mark);
    if (prepends(first) && !text.starts_with(mark)) text.insert(0, mark);
    next(text, first);
  });
}

void PreTokenizer::add_byte_level(const nlohmann::json& step) {
  byte_level_ = true;
  if (setting_of(step, "add_prefix_space", true)) add_prefix_space();
  if (setting_of(step, "use_regex", true)) {
    steps_.emplace_back(splitting_at_matches({kGpt2Words, PatternSyntax::oniguruma}, Delimiter::isolated));
  }
}

void PreTokenizer::add_metaspace(const nlohmann::json& step) {
  const std::string mark = space_mark_of(step);
  const bool prepends = setting_of(step, "add_prefix_space", true);
  add_space_marks(mark, prepends ? setting_of<std::string>(step, "prepend_scheme", "always") : "never");
  if (setting_of(step, "split", true)) steps_.emplace_back(splitting_at(mark, Delimiter::starts_piece));
}

void PreTokenizer::run(std::size_t step, std::string_view piece, bool first, const Sink& sink) const {
  if (piece.empty()) return;
  if (step == steps_.size()) return sink(piece, first);
  if (step + 1 == steps_.size()) return steps_[step](piece, first, sink);
  steps_[step](piece, first, [&](std::string_view part, bool starts) { run(step + 1, part, starts, sink); });
}

}  // namespace quire::text
