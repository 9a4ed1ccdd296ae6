#include "text/tokenizer/normalizer.h"

#include <charconv>

#include "base/error.h"
#include "text/tokenizer/byte_alphabet.h"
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

Rewrite replacing(std::string old_part, std::string new_part) {
  constexpr std::size_t kMaxReplacementBytes = 4;
  if (old_part.empty()) reject("Replace is supported only with a String pattern that is not empty");
  if (new_part.size() > kMaxReplacementBytes) {
    reject("Replace of '{}' by '{}' is not supported", old_part, new_part);
  }
  return [old_part = std::move(old_part), new_part = std::move(new_part)](const std::string& text) {
    return replace_all(text, old_part, new_part);
  };
}

Rewrite replace_step(const nlohmann::json& step) {
  return replacing(setting_of<std::string>(member_of(step, "pattern"), "String", ""), step.at("content"));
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
      const NormalForm form{.compatibility = type[2] == 'K', .composed = type.back() == 'C'};
      steps_.emplace_back([form](std::string text) { return normalised(std::move(text), form); });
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

TokenDecoder::TokenDecoder(const nlohmann::json& settings, bool byte_level) {
  if (settings.is_null()) {
    if (!byte_level) reject("it has no decoder");
    steps_.emplace_back(from_byte_alphabet);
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
