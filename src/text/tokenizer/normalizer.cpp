#include "text/tokenizer/normalizer.h"

#include <charconv>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/character_rules.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/pattern_matcher.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

using Rewrite = std::function<std::string(std::string)>;

// Steps could multiply each other's growth. No single real one comes near this limit.
std::string rewrite(std::string_view text, const std::vector<Rewrite>& steps) {
  constexpr std::size_t kMaxGrowth = 32;
  std::string result(text);
  for (const Rewrite& step : steps) {
    result = step(std::move(result));
    if (result.size() > kMaxGrowth * text.size())
      reject("the tokenizer makes a text over {} times as long", kMaxGrowth);
  }
  return result;
}

void check_replacement(std::string_view new_part) {
  constexpr std::size_t kMaxReplacementBytes = 4;
  if (new_part.size() > kMaxReplacementBytes) {
    reject("Replace by {:.60?} is not supported, only by up to {} bytes", new_part, kMaxReplacementBytes);
  }
}

Rewrite replacing(std::string old_part, std::string new_part) {
  if (old_part.empty()) reject("Replace is not supported with an empty pattern");
  check_replacement(new_part);
  return [old_part = std::move(old_part), new_part = std::move(new_part)](const std::string& text) {
    return replace_all(text, old_part, new_part);
  };
}

Rewrite replacing_matches(const PatternMatcher& matcher, std::string new_part) {
  if (matcher.may_match_nothing()) reject("Replace is not supported with a pattern that may match an empty text");
  check_replacement(new_part);
  return [matcher, new_part = std::move(new_part)](const std::string& text) {
    std::string result;
    std::size_t copied = 0;
    matcher.for_each_match(text, [&](std::size_t begin, std::size_t end) {
      result.append(text, copied, begin - copied).append(new_part);
      copied = end;
    });
    result.append(text, copied);
    return result;
  };
}

Rewrite replace_step(const nlohmann::json& step) {
  const nlohmann::json& pattern = step.at("pattern");
  if (pattern.contains("String")) return replacing(pattern.at("String"), step.at("content"));
  return replacing_matches(PatternMatcher::of_setting(pattern), step.at("content"));
}

Rewrite normal_form_step(NormalForm form) {
  return [form](std::string text) { return normalised(std::move(text), form); };
}

Rewrite strip_step(const nlohmann::json& step) {
  return [left = step.at("strip_left").get<bool>(), right = step.at("strip_right").get<bool>()](std::string_view text) {
    if (left) text = without_leading_space(text);
    if (right) text = without_trailing_space(text);
    return std::string(text);
  };
}

void add_bert_steps(const nlohmann::json& step, std::vector<Rewrite>& steps) {
  const bool lowercase = setting_of(step, "lowercase", true);
  if (setting_of(step, "clean_text", true)) steps.emplace_back(bert_cleaned);
  if (setting_of(step, "handle_chinese_chars", true)) steps.emplace_back(with_spaced_ideographs);
  if (setting_of(step, "strip_accents", lowercase)) {
    steps.push_back(normal_form_step({.compatibility = false, .composed = false}));
    steps.emplace_back(without_nonspacing_marks);
  }
  if (lowercase) steps.emplace_back(lowercased);
}

// The tokenizers library tidies each token by itself, so only what one token holds is joined up.
std::string without_space_before_punctuation(std::string text) {
  for (const std::string_view spaced : {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    text = replace_all(text, spaced, trim(spaced));
  }
  return replace_all(text, " do not", " don't");
}

// A token starts a word, unless it has the prefix.
Rewrite spacing_words(std::optional<std::string> prefix) {
  return [prefix = std::move(prefix)](const std::string& spelling) {
    if (prefix && spelling.starts_with(*prefix)) return spelling.substr(prefix->size());
    return spelling.empty() ? spelling : " " + spelling;
  };
}

std::string from_byte_alphabet(const std::string& spelling) { return spelled_bytes(spelling).value_or(spelling); }

std::string from_byte_token(std::string spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling.back() != '>') return spelling;
  unsigned byte = 0;
  const bool is_hex = std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5];
  return is_hex ? std::string(1, static_cast<char>(byte)) : spelling;
}

}  // namespace

Normalizer::Normalizer(const nlohmann::json& settings) {
  for (const nlohmann::json* step : steps_of(settings, "normalizers")) {
    const std::string type = step->at("type");
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps_.push_back(normal_form_step({.compatibility = type[2] == 'K', .composed = type.back() == 'C'}));
    } else if (type == "BertNormalizer") {
      add_bert_steps(*step, steps_);
    } else if (type == "Precompiled") {
      steps_.emplace_back(Charsmap(step->at("precompiled_charsmap").get_ref<const std::string&>()));
    } else if (type == "Lowercase") {
      steps_.emplace_back(lowercased);
    } else if (type == "StripAccents") {
      steps_.emplace_back(without_combining_marks);
    } else if (type == "Nmt") {
      steps_.emplace_back(nmt_cleaned);
    } else if (type == "Strip") {
      steps_.push_back(strip_step(*step));
    } else if (type == "Prepend") {
      steps_.emplace_back([prefix = step->at("prepend").get<std::string>()](const std::string& text) {
        return text.empty() ? text : prefix + text;
      });
    } else if (type == "Replace") {
      steps_.push_back(replace_step(*step));
    } else {
      reject("the normalizer {} is not supported", type);
    }
  }
}

std::string Normalizer::operator()(std::string_view text) const { return rewrite(text, steps_); }

TokenDecoder::TokenDecoder(const TokenizerFile& file, bool byte_level) {
  const nlohmann::json& settings = member_of(file.settings, "decoder");
  if (settings.is_null() && byte_level) {
    steps_.emplace_back(from_byte_alphabet);
  } else if (settings.is_null()) {
    // A space between all tokens would garble a reply, but does an encoder no harm.
    if (file.model == TokenizerFile::Model::bpe) reject("it has no decoder");
    steps_.push_back(spacing_words(std::nullopt));
    drops_leading_space_ = true;
  }
  bool fused = false;
  for (const nlohmann::json* step : steps_of(settings, "decoders")) {
    const std::string type = step->at("type");
    if (type == "ByteLevel") {
      steps_.emplace_back(from_byte_alphabet);
    } else if (type == "ByteFallback") {
      steps_.emplace_back(from_byte_token);
    } else if (type == "Replace") {
      steps_.push_back(replace_step(*step));
    } else if (type == "Metaspace") {
      steps_.push_back(replacing(step->at("replacement"), " "));
      drops_leading_space_ =
          setting_of(*step, "add_prefix_space", true) && member_of(*step, "prepend_scheme") != "never";
    } else if (type == "WordPiece") {
      steps_.push_back(spacing_words(setting_of<std::string>(*step, "prefix", "##")));
      if (setting_of(*step, "cleanup", true)) steps_.emplace_back(without_space_before_punctuation);
      drops_leading_space_ = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Strip" && fused && step->at("content") == " " && step->at("start") <= 1 &&
               step->at("stop") == 0) {
      drops_leading_space_ = step->at("start") == 1;
    } else {
      reject("the decoder {} is not supported", step->dump());
    }
  }
}

std::string TokenDecoder::bytes_of(std::string_view spelling) const { return rewrite(spelling, steps_); }

}  // namespace quire::text
