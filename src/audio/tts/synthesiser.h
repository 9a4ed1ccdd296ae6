#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "audio/clip.h"
#include "audio/tts/child_process.h"

namespace quire::audio {

inline constexpr std::string_view kJapanese = "ja";
inline constexpr std::string_view kEnglish = "en-us";
// espeak-ng 1.51's plain "cmn" turns Han characters into pinyin and then reads that as English: "ni three hao three".
inline constexpr std::string_view kMandarin = "cmn-latn-pinyin";

// What one child may have resident: its limits, and the pages of its code and dictionary, which the kernel can reclaim.
inline constexpr Bytes kSynthesiserBytes = kChildDataBytes + kChildStackBytes + 10 * kMiB;

struct Delivery {
  std::string variant;        // espeak-ng's, such as "f3", or empty
  bool ends_sentence = true;  // and so has a pause after it
};

struct SynthesiserOptions {
  std::optional<std::filesystem::path> voice_file;  // empty: the first one under `installed_voices`
  std::filesystem::path installed_voices = "/usr/share/hts-voice";
  std::filesystem::path dictionary = "/var/lib/mecab/dic/open-jtalk/naist-jdic";
  std::chrono::milliseconds deadline{30'000};  // for one child
};

// Open JTalk for Japanese and espeak-ng for the rest, one child process a job. Safe from several threads.
class Synthesiser {
 public:
  // Throws `usage` when the voice file is not one.
  explicit Synthesiser(SynthesiserOptions options);

  // Whether espeak-ng lists this lower-case code.
  bool espeak_speaks(const std::string& language) const;
  // All such codes, sorted.
  std::vector<std::string> espeak_languages() const;
  bool has_japanese_voice() const { return options_.voice_file.has_value(); }
  // Throws, with the way to get one, when there is no Japanese voice.
  void require_japanese_voice() const;

  // `text` is one line of valid UTF-8 with something to say, in the script of `language`. All of it is said, or this
  // throws.
  Clip speak(std::string_view text, std::string_view language, const Delivery& delivery = {},
             const std::stop_token& stop = {}) const;

  // The IPA of each text, as espeak-ng's voice of that name reads it, with a space between words. Each text is as for
  // speak(), and is read as a clause of its own.
  std::vector<std::string> phonemes(const std::vector<std::string>& texts, const std::string& espeak_voice,
                                    const std::stop_token& stop = {}) const;

 private:
  const std::map<std::string, std::string>& espeak_voices() const;
  std::optional<std::string> espeak_voice(const std::string& language) const;
  Clip speak_with_espeak(std::string_view text, std::string_view language, const Delivery& delivery,
                         const std::stop_token& stop) const;
  Clip speak_japanese_job(std::string_view job, const std::stop_token& stop) const;

  SynthesiserOptions options_;
  mutable std::mutex voices_mutex_;
  mutable std::map<std::string, std::string> voices_;  // espeak-ng's, by language; listed on first use
};

}  // namespace quire::audio
