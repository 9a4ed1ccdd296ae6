#pragma once

#include <chrono>
#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>

#include "audio/clip.h"

namespace quire::audio {

inline constexpr std::string_view kJapanese = "ja";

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
  // Throws, with the way to get one, when there is no Japanese voice.
  void require_japanese_voice() const;

  // `text` is one line of valid UTF-8 with something to say. `variant` is espeak-ng's, such as "f3", or empty.
  Clip speak(std::string_view text, const std::string& language, const std::string& variant,
             const std::stop_token& stop = {}) const;

 private:
  Clip speak_japanese(std::string_view text, const std::stop_token& stop) const;

  SynthesiserOptions options_;
  mutable std::mutex languages_mutex_;
  mutable std::set<std::string> languages_;  // listed on first use
};

}  // namespace quire::audio
