#include "text/tokenizer/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "base/error.h"
#include "text/tokenizer/split_pattern.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/word_patterns.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

enum class Delimiter { isolated, removed, only_kept, ends_piece, starts_piece };

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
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

PatternSyntax syntax_named(const std::string& name) {
  if (name != "oniguruma" && name != "fancy_regex") reject("the pattern syntax {} is not supported", name);
  return name == "oniguruma" ? PatternSyntax::oniguruma : PatternSyntax::fancy_regex;
}

class PieceSplitter {
 public:
  // Without a syntax, the pattern is plain text.
  PieceSplitter(std::string_view pattern, std::optional<PatternSyntax> syntax, Delimiter delimiter)
      : delimiter_(delimiter) {
    const std::string source = syntax ? pattern_for_pcre(pattern, *syntax) : std::string(pattern);
    const std::uint32_t anchors = syntax == PatternSyntax::oniguruma ? PCRE2_MULTILINE : PCRE2_DOLLAR_ENDONLY;
    const std::uint32_t options = syntax ? PCRE2_UCP | anchors | PCRE2_NEVER_BACKSLASH_C : PCRE2_LITERAL;
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF | options, &error,
                              &offset, nullptr),
                pcre2_code_free);
    if (!code_) reject("the pattern {} is not supported: {}", pattern, pcre_message(error));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  void operator()(std::string_view text, bool first, const PreTokenizer::Sink& next) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                    pcre2_match_data_free);
    const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> limits(
        pcre2_match_context_create(nullptr), pcre2_match_context_free);
    if (!match || !limits) throw std::bad_alloc();
    // The default limit is a constant, which one long run of spaces would exceed.
    pcre2_set_match_limit(limits.get(), std::min<std::size_t>(100'000 + 16 * text.size(), UINT32_MAX));
    std::size_t start = 0;
    const auto cut = [&](std::size_t end, bool keep) {
      if (keep && end > start) next(text.substr(start, end - start), first && start == 0);
      start = end;
    };
    for (std::size_t from = 0; from < text.size();) {
      const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                     PCRE2_NO_UTF_CHECK, match.get(), limits.get());
      if (result == PCRE2_ERROR_NOMATCH) break;
      if (result < 0) reject("the tokenizer's pattern cannot split this text: {}", pcre_message(result));
      const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
      if (delimiter_ != Delimiter::ends_piece) cut(bounds[0], delimiter_ != Delimiter::only_kept);
      if (delimiter_ != Delimiter::starts_piece) cut(bounds[1], delimiter_ != Delimiter::removed);
      from = bounds[1];
      if (bounds[0] == bounds[1] && from < text.size()) from += first_character(text.substr(from)).size;
    }
    cut(text.size(), delimiter_ != Delimiter::only_kept);
  }

 private:
  std::shared_ptr<pcre2_code> code_;
  Delimiter delimiter_;
};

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
      add_split(*step);
    } else if (type == "Digits") {
      const char* digits = setting_of(*step, "individual_digits", false) ? "\\p{N}" : "\\p{N}+";
      steps_.emplace_back(PieceSplitter(digits, PatternSyntax::oniguruma, Delimiter::isolated));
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
    steps_.emplace_back(PieceSplitter(kGpt2Words, PatternSyntax::oniguruma, Delimiter::isolated));
  }
}

void PreTokenizer::add_metaspace(const nlohmann::json& step) {
  const std::string mark = space_mark_of(step);
  const bool prepends = setting_of(step, "add_prefix_space", true);
  add_space_marks(mark, prepends ? setting_of<std::string>(step, "prepend_scheme", "always") : "never");
  if (setting_of(step, "split", true)) steps_.emplace_back(PieceSplitter(mark, std::nullopt, Delimiter::starts_piece));
}

void PreTokenizer::add_split(const nlohmann::json& step) {
  const auto behavior = setting_of<std::string>(step, "behavior", "Isolated");
  const bool invert = setting_of(step, "invert", false);
  Delimiter delimiter = Delimiter::isolated;
  if (behavior == "Removed") {
    delimiter = invert ? Delimiter::only_kept : Delimiter::removed;
  } else if (behavior == "MergedWithPrevious" && !invert) {
    delimiter = Delimiter::ends_piece;
  } else if (behavior == "MergedWithNext" && !invert) {
    delimiter = Delimiter::starts_piece;
  } else if (behavior != "Isolated") {
    reject("the Split behavior {}{} is not supported", behavior, invert ? " with invert" : "");
  }
  const nlohmann::json& pattern = step.at("pattern");
  if (pattern.contains("String")) {
    steps_.emplace_back(PieceSplitter(pattern.at("String").get<std::string>(), std::nullopt, delimiter));
  } else if (const nlohmann::json& regex = pattern.at("Regex"); regex.is_string()) {
    steps_.emplace_back(PieceSplitter(regex.get<std::string>(), PatternSyntax::oniguruma, delimiter));
  } else {
    steps_.emplace_back(
        PieceSplitter(regex.at("pattern").get<std::string>(), syntax_named(regex.at("syntax")), delimiter));
  }
}

void PreTokenizer::run(std::size_t step, std::string_view piece, bool first, const Sink& sink) const {
  if (piece.empty()) return;
  if (step == steps_.size()) return sink(piece, first);
  if (step + 1 == steps_.size()) return steps_[step](piece, first, sink);
  steps_[step](piece, first, [&](std::string_view part, bool starts) { run(step + 1, part, starts, sink); });
}

}  // namespace quire::text
