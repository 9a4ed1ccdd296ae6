#include "text/tokenizer/normalizer.h"

#include "base/error.h"
#include "text/tokenizer/character_rules.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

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

}  // namespace quire::text
