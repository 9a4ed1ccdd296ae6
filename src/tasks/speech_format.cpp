#include "tasks/speech_format.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_file.h"
#include "tasks/speech_languages.h"

namespace quire::tasks {
namespace {

constexpr int kMultilingualVocabulary = 51865;

SpeechFormat::Special find_special_tokens(const text::Tokenizer& tokenizer) {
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

// generation_config.json over config.json, which is where older checkpoints keep these settings.
nlohmann::json read_speech_settings(const std::filesystem::path& folder) {
  nlohmann::json settings = nlohmann::json::object();
  for (const char* name : {"config.json", "generation_config.json"}) {
    if (std::filesystem::exists(folder / name)) settings.merge_patch(read_json_object(folder / name));
  }
  return settings;
}

void check_preprocessor(const std::filesystem::path& file, int mel_bins) {
  if (!std::filesystem::exists(file)) return;
  const nlohmann::json settings = read_json_object(file);
  const std::pair<const char*, int> whispers[]{
      {"feature_size", mel_bins},           {"sampling_rate", audio::kSpeechRate},
      {"hop_length", audio::kFrameSamples}, {"chunk_length", audio::kWindowFrames / audio::kFramesPerSecond},
      {"n_fft", audio::kFftSize},           {"dither", 0}};
  for (const auto& [key, value] : whispers) {
    if (settings.contains(key) && settings.at(key) != value) reject("{}: {} must be {}", file.native(), key, value);
  }
}

}  // namespace

SpeechFormat::SpeechFormat(const std::filesystem::path& folder, const text::Tokenizer& tokenizer, int mel_bins,
                           int vocabulary, const execution::KvLayout& decoder)
    : special(find_special_tokens(tokenizer)), log_mel(mel_bins) {
  const nlohmann::json settings = read_speech_settings(folder);
  check_preprocessor(folder / "preprocessor_config.json", mel_bins);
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
    if (settings.value("is_multilingual", vocabulary >= kMultilingualVocabulary)) {
      for (Token token = special.start + 1; token < std::min(special.translate, special.transcribe); ++token) {
        const std::string_view spelling = tokenizer.bytes_of(token);  // <|en|>
        if (spelling.size() > 4) languages.emplace(spelling.substr(2, spelling.size() - 4), token);
      }
    }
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
}

std::optional<std::string> SpeechFormat::language_code(std::string_view typed) const {
  const std::string code = normal_language(typed);
  const bool detect = code.empty() || code == "auto";
  if (!multilingual()) {
    if (detect || code == "en") return "en";
    throw Error(Fault::invalid, fmt::format("'language' is '{}', but this model knows only English", typed),
                "language");
  }
  if (detect) return std::nullopt;
  if (languages.contains(code)) return code;
  throw Error(Fault::invalid,
              fmt::format("'language' is '{}', which this model does not know: give a code such as en or ja, a name, "
                          "or auto",
                          typed),
              "language");
}

Tokens SpeechFormat::opening(const std::string& language, bool translate, bool timestamps) const {
  Tokens tokens{special.start};
  if (multilingual()) {
    tokens.push_back(languages.at(language));
    tokens.push_back(translate ? special.translate : special.transcribe);
  }
  if (!timestamps) tokens.push_back(special.no_timestamps);
  return tokens;
}

}  // namespace quire::tasks
