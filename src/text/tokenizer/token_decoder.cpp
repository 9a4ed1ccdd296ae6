#include "text/tokenizer/token_decoder.h"

#include <charconv>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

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
