#include "text/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "text/tokenizer_file.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

constexpr std::string_view kGpt2Words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

enum class Delimiter { isolated, removed, only_kept, ends_piece, starts_piece };

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// The patterns are written for Oniguruma, whose \s is White_Space. PCRE2's also takes U+180E.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view unit = pattern.substr(0, pattern.front() == '\\' ? 2 : 1);
    result += unit == "\\s" ? "\\p{White_Space}" : unit == "\\S" ? "\\P{White_Space}" : unit;
    pattern.remove_prefix(unit.size());
  }
  return result;
}

class Splitter {
 public:
  Splitter(std::string_view pattern, bool literal, Delimiter delimiter) : delimiter_(delimiter) {
    const std::string source = literal ? std::string(pattern) : with_unicode_spaces(pattern);
    const std::uint32_t options = literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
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
  for (const nlohmann::json* step : steps_of(settings, "pretokenizers")) {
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
      steps_.emplace_back(Splitter(digits, /*literal=*/false, Delimiter::isolated));
    } else {
      reject("the pre-tokenizer {} is not supported", type);
    }
  }
}

void PreTokenizer::add_byte_level(const nlohmann::json& step) {
  byte_level_ = true;
  if (setting_of(step, "add_prefix_space", true)) {
    steps_.emplace_back([](std::string_view piece, bool first, const Sink& next) {
      next(std::string(piece.starts_with(' ') ? "" : " ").append(piece), first);
    });
  }
  if (setting_of(step, "use_regex", true)) {
    steps_.emplace_back(Splitter(kGpt2Words, /*literal=*/false, Delimiter::isolated));
  }
}

void PreTokenizer::add_metaspace(const nlohmann::json& step) {
  const std::string space = step.at("replacement");
  if (count_characters(space) != 1) reject("the replacement of Metaspace must be one character");
  const std::string scheme = setting_of(step, "add_prefix_space", true)
                                 ? setting_of<std::string>(step, "prepend_scheme", "always")
                                 : std::string("never");
  if (scheme != "always" && scheme != "first" && scheme != "never") reject("unknown prepend_scheme {}", scheme);
  steps_.emplace_back([space, scheme](std::string_view piece, bool first, const Sink& next) {
    std::string text = replace_all(piece, " ", space);
    if ((scheme == "always" || (scheme == "first" && first)) && !text.starts_with(space)) text.insert(0, space);
    next(text, first);
  });
  if (setting_of(step, "split", true)) steps_.emplace_back(Splitter(space, /*literal=*/true, Delimiter::starts_piece));
}

void PreTokenizer::add_split(const nlohmann::json& step) {
  const std::string behavior = step.at("behavior");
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
  const bool literal = pattern.contains("String");
  steps_.emplace_back(Splitter(pattern.at(literal ? "String" : "Regex").get<std::string>(), literal, delimiter));
}

void PreTokenizer::run(std::size_t step, std::string_view piece, bool first, const Sink& sink) const {
  if (piece.empty()) return;
  if (step == steps_.size()) return sink(piece, first);
  if (step + 1 == steps_.size()) return steps_[step](piece, first, sink);
  steps_[step](piece, first, [&](std::string_view part, bool starts) { run(step + 1, part, starts, sink); });
}

}  // namespace quire::text
