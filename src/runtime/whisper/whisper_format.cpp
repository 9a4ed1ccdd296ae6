#include "runtime/whisper/whisper_format.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "runtime/asr/feature_settings.h"
#include "runtime/sources/model_source.h"

namespace quire::runtime {
namespace {

constexpr int kMultilingualVocabulary = 51865;

WhisperFormat::Special find_special_tokens(const text::Tokenizer& tokenizer) {
  const auto token = [&](std::string_view name) {
    const std::optional<Token> found = tokenizer.find(fmt::format("<|{}|>", name));
    if (!found) reject("tokenizer.json lacks Whisper's token <|{}|>", name);
    return *found;
  };
  return {.end = token("endoftext"),
          .start = token("startoftranscript"),
          .previous = token("startofprev"),
          .transcribe = token("transcribe"),
          .translate = token("translate"),
          .no_speech = token(tokenizer.find("<|nospeech|>") ? "nospeech" : "nocaptions"),
          .no_timestamps = token("notimestamps"),
          // Older files do not list the timestamps.
          .first_timestamp = token("notimestamps") + 1};
}

// The language whose token `forced_decoder_ids` puts after the start token. A null there means detection.
std::string forced_language(const nlohmann::json& forced, const std::map<std::string, Token>& languages) {
  for (const nlohmann::json& pair : forced) {
    for (const auto& [code, token] : languages) {
      if (pair.at(0) == 1 && pair.at(1) == token) return code;
    }
  }
  return {};
}

// In transformers' order: `language`; else, unless `task` is set, generation_config.json's `forced_decoder_ids`, or
// else config.json's.
std::string checkpoint_language(const nlohmann::json& config, const nlohmann::json& generation,
                                const std::map<std::string, Token>& languages) {
  const auto setting = [](const nlohmann::json& file, const char* key) { return file.value(key, nlohmann::json()); };
  if (const nlohmann::json language = setting(generation, "language"); !language.is_null()) {
    const auto name = (language.is_array() && language.size() == 1 ? language[0] : language).get<std::string>();
    return name.starts_with("<|") && name.ends_with("|>") ? name.substr(2, name.size() - 4) : name;
  }
  if (!setting(generation, "task").is_null()) return {};
  if (const nlohmann::json forced = setting(generation, "forced_decoder_ids"); !forced.is_null()) {
    return forced_language(forced, languages);
  }
  // OpenAI's own config.json files force English, and a fine-tune in any language inherits that.
  const std::string inherited = forced_language(setting(config, "forced_decoder_ids"), languages);
  return inherited == "en" ? "" : inherited;
}

// Older checkpoints keep their generation settings in config.json.
nlohmann::json merged_settings(const nlohmann::json& config, const nlohmann::json& generation) {
  nlohmann::json settings = nlohmann::json::object();
  settings.merge_patch(config);
  settings.merge_patch(generation);
  return settings;
}

std::map<std::string, Token> language_tokens(const text::Tokenizer& tokenizer, const WhisperFormat::Special& special) {
  std::map<std::string, Token> languages;
  for (Token token = special.start + 1; token < std::min(special.translate, special.transcribe); ++token) {
    const std::string_view spelling = tokenizer.bytes_of(token);  // <|en|>
    if (spelling.size() > 4) languages.emplace(spelling.substr(2, spelling.size() - 4), token);
  }
  return languages;
}

bool is_multilingual(const nlohmann::json& settings, int vocabulary) {
  return settings.value("is_multilingual", vocabulary >= kMultilingualVocabulary);
}

void check_preprocessor(const ModelSource& source, int mel_bins) {
  constexpr int kWindowSeconds = audio::kWindowFrames / audio::kFramesPerSecond;
  require_feature_settings(source, "preprocessor_config.json",
                           {{"feature_size", mel_bins},
                            {"sampling_rate", audio::kAsrRate},
                            {"hop_length", audio::kFrameSamples},
                            {"chunk_length", kWindowSeconds},
                            {"n_fft", audio::kFftSize},
                            {"dither", 0}});
}

}  // namespace

WhisperFormat::WhisperFormat(const ModelSource& source, const text::Tokenizer& tokenizer, int mel_bins, int vocabulary,
                             const execution::KvLayout& decoder, const std::optional<std::string>& language)
    : special(find_special_tokens(tokenizer)), log_mel(mel_bins) {
  const std::filesystem::path& folder = source.path();
  const nlohmann::json config = source.settings("config.json");
  const nlohmann::json generation = source.settings("generation_config.json");
  const nlohmann::json settings = merged_settings(config, generation);
  std::string wanted_language = language.value_or("");
  check_preprocessor(source, mel_bins);
  try {
    for (const auto& [key, token] : {std::pair("decoder_start_token_id", special.start),
                                     std::pair("no_timestamps_token_id", special.no_timestamps)}) {
      if (const Token configured = settings.value(key, token); configured != token) {
        reject("{}/tokenizer.json belongs to another model: {} is {}, and it has that token at {}", folder.native(),
               key, configured, token);
      }
    }
    if (special.end >= special.start || special.start >= special.translate ||
        std::max({special.previous, special.transcribe, special.translate, special.no_speech}) >
            special.no_timestamps ||
        special.first_timestamp >= vocabulary) {
      reject("the special tokens of {}/tokenizer.json are not in Whisper's order", folder.native());
    }
    if (is_multilingual(settings, vocabulary)) languages = language_tokens(tokenizer, special);
    if (!language && multilingual()) wanted_language = checkpoint_language(config, generation, languages);
    pruned_decoder = decoder.layers < config.value("encoder_layers", decoder.layers);
    suppressed = settings.value("suppress_tokens", Tokens{});
    suppressed_at_start = settings.value("begin_suppress_tokens", Tokens{special.end});
    for (Tokens* list : {&suppressed, &suppressed_at_start}) {
      std::erase_if(*list, [&](Token token) { return token < 0 || token > special.end; });
    }
    latest_first_timestamp = std::clamp(settings.value("max_initial_timestamp_index", 50), 0, vocabulary);
    // A distilled checkpoint may still list the heads of its teacher.
    for (const auto& [layer, head] : settings.value("alignment_heads", std::vector<std::pair<int, int>>{})) {
      if (layer >= 0 && layer < decoder.layers && head >= 0 && head < decoder.kv_heads)
        alignment_heads.push_back({layer, head});
    }
  } catch (const nlohmann::json::exception& error) {
    reject("a setting in config.json or generation_config.json of {} is wrong: {}", folder.native(), error.what());
  }
  std::set<std::string> codes;
  for (const auto& [code, token] : languages) codes.insert(code);
  if (!multilingual()) codes.insert("en");
  try {
    known_languages = {std::move(codes), wanted_language};
  } catch (const Error& error) {
    if (language) throw Error(Fault::usage, error.what());
    reject("{}: {}", (folder / "generation_config.json").native(), error.what());
  }
}

std::set<std::string> read_whisper_languages(const ModelSource& source) {
  const nlohmann::json settings =
      merged_settings(source.settings("config.json"), source.settings("generation_config.json"));
  if (!is_multilingual(settings, settings.value("vocab_size", 0))) return {"en"};
  std::set<std::string> codes;
  for (const auto& [spelling, token] : settings.value("lang_to_id", std::map<std::string, Token>())) {
    if (spelling.size() > 4) codes.insert(spelling.substr(2, spelling.size() - 4));
  }
  if (!codes.empty()) return codes;
  // Only the tokenizer of an older checkpoint lists them, and that is slow to read.
  const text::Tokenizer tokenizer = source.tokenizer();
  for (const auto& [code, token] : language_tokens(tokenizer, find_special_tokens(tokenizer))) codes.insert(code);
  return codes;
}

Tokens WhisperFormat::opening(const std::string& language, bool translate, bool timestamps) const {
  Tokens tokens{special.start};
  if (multilingual()) {
    tokens.push_back(languages.at(language));
    tokens.push_back(translate ? special.translate : special.transcribe);
  }
  if (!timestamps) tokens.push_back(special.no_timestamps);
  return tokens;
}

}  // namespace quire::runtime
