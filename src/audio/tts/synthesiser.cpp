#include "audio/tts/synthesiser.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>

#include "audio/tts/espeak_voices.h"
#include "audio/tts/open_jtalk_text.h"
#include "base/ascii.h"
#include "base/error.h"

namespace quire::audio {
namespace {

// Both programs write the plain 44-byte header. espeak-ng's lengths are placeholders, so the data runs to the end.
Clip read_child_wav(std::string_view wav, std::string_view program) {
  constexpr std::size_t kHeader = 44;
  constexpr std::uint32_t kLeastPlaceholder = 1U << 30;
  const auto field = [&](std::size_t offset, std::size_t size) {
    std::uint32_t value = 0;
    std::memcpy(&value, wav.data() + offset, size);
    return value;
  };
  if (wav.size() < kHeader || !wav.starts_with("RIFF") || wav.substr(36, 4) != "data" || field(22, 2) != 1 ||
      field(34, 2) != 16 || field(24, 4) < 8'000 || field(24, 4) > 192'000) {
    fail(Fault::internal, "{} did not write a 16-bit mono WAV", program);
  }
  if (wav.size() == kHeader) fail(Fault::internal, "{} wrote no sound", program);
  if (field(40, 4) < kLeastPlaceholder && field(40, 4) > wav.size() - kHeader) {
    fail(Fault::internal, "{} wrote only part of its sound", program);
  }
  Clip clip{static_cast<int>(field(24, 4)), std::vector<std::int16_t>((wav.size() - kHeader) / 2)};
  std::copy_n(wav.data() + kHeader, clip.samples.size() * 2, reinterpret_cast<char*>(clip.samples.data()));
  return clip;
}

std::optional<std::filesystem::path> first_installed_voice(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> voices;
  std::error_code absent;
  const auto quietly = std::filesystem::directory_options::skip_permission_denied;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, quietly, absent)) {
    if (entry.path().extension() == ".htsvoice") voices.insert(entry.path());
  }
  return voices.empty() ? std::nullopt : std::optional(*voices.begin());
}

void check_voice_file(const std::filesystem::path& path) {
  constexpr std::string_view kMagic = "[GLOBAL]";
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(Fault::usage, "cannot open the voice file {}", path.string());
  std::string start(kMagic.size(), '\0');
  file.read(start.data(), kMagic.size());
  if (start != kMagic) fail(Fault::usage, "{} is not an HTS voice (.htsvoice)", path.string());
}

// A word of another language stands between marks such as (en) and (de).
std::string without_language_marks(std::string_view phonemes) {
  std::string plain;
  bool in_mark = false;
  for (const char letter : phonemes) {
    if (letter == '(') in_mark = true;
    if (!in_mark) plain += letter;
    if (letter == ')') in_mark = false;
  }
  return plain;
}

}  // namespace

Synthesiser::Synthesiser(SynthesiserOptions options) : options_(std::move(options)) {
  if (options_.voice_file) {
    check_voice_file(*options_.voice_file);
  } else {
    options_.voice_file = first_installed_voice(options_.installed_voices);
  }
}

// Once the list has been read, it never changes.
const std::map<std::string, std::string>& Synthesiser::espeak_voices() const {
  const std::lock_guard lock(voices_mutex_);
  if (voices_.empty())
    voices_ = parse_espeak_voices(run_child({"espeak-ng", "--voices"}, "", options_.deadline).output);
  if (voices_.empty()) fail(Fault::internal, "espeak-ng lists no voices");
  return voices_;
}

std::optional<std::string> Synthesiser::espeak_voice(const std::string& language) const {
  // The default voice needs no list, so the first sound does not wait for one.
  if (language == kEnglish) return language;
  const std::map<std::string, std::string>& voices = espeak_voices();
  const auto voice = voices.find(language);
  return voice == voices.end() ? std::nullopt : std::optional(voice->second);
}

std::vector<std::string> Synthesiser::espeak_languages() const {
  std::vector<std::string> languages;
  for (const auto& [language, voice] : espeak_voices()) languages.push_back(language);
  return languages;
}

bool Synthesiser::espeak_speaks(const std::string& language) const { return espeak_voice(language).has_value(); }

void Synthesiser::require_japanese_voice() const {
  if (options_.voice_file) return;
  reject(
      "Japanese speech needs an HTS voice, and there is none under {}. Install Debian's "
      "hts-voice-nitech-jp-atr503-m001 (it is outside `main`), or start quire with --voice-file FILE.htsvoice",
      options_.installed_voices.string());
}

Clip Synthesiser::speak(std::string_view text, std::string_view language, const Delivery& delivery,
                        const std::stop_token& stop) const {
  if (language != kJapanese) return speak_with_espeak(text, language, delivery, stop);
  require_japanese_voice();
  Clip whole;
  while (!text.empty()) {
    const std::size_t size = open_jtalk_job_size(text);
    append(whole, speak_japanese_job(text.substr(0, size), stop));
    text.remove_prefix(size);
  }
  if (whole.samples.empty()) throw Error(Fault::invalid, "Open JTalk can read nothing of the sentence", "input");
  return whole;
}

Clip Synthesiser::speak_with_espeak(std::string_view text, std::string_view language, const Delivery& delivery,
                                    const std::stop_token& stop) const {
  std::optional<std::string> voice = espeak_voice(std::string(language));
  if (!voice) reject("espeak-ng has no voice for the language {}", language);
  if (!delivery.variant.empty()) *voice += "+" + delivery.variant;
  std::vector<std::string> command{"espeak-ng", "--stdin", "--stdout", "-b", "1", "-v", *voice};
  if (!delivery.ends_sentence) command.emplace_back("-z");
  Clip clip = read_child_wav(run_child(command, std::string(text) + "\n", options_.deadline, stop).output, "espeak-ng");
  if (std::ranges::all_of(clip.samples, [](std::int16_t sample) { return sample == 0; })) {
    throw Error(Fault::invalid, fmt::format("espeak-ng's voice for {} cannot read \"{}\"", language, text), "input");
  }
  return clip;
}

// espeak-ng writes a line for each of its own clauses, which may be more or fewer than ours. So a clause of bare
// phonemes goes before each text. The first line shows how this voice writes that, and no word is written so.
std::vector<std::string> Synthesiser::phonemes(const std::vector<std::string>& texts, const std::string& espeak_voice,
                                               const std::stop_token& stop) const {
  std::string input;
  for (const std::string& text : texts) input += fmt::format("[[@@@@@@@@]]\n\n{}\n\n", text);
  const std::vector<std::string> command{"espeak-ng", "--stdin", "-q", "--ipa", "-b", "1", "-v", espeak_voice};
  const std::string output = run_child(command, input, options_.deadline, stop).output;
  const std::vector<std::string_view> lines = split_list(output, '\n');
  std::vector<std::string> all;
  for (const std::string_view line : lines) {
    if (line == lines.front()) {
      all.emplace_back();
    } else {
      if (!all.back().empty()) all.back() += ' ';
      all.back() += without_language_marks(line);
    }
  }
  if (all.size() != texts.size()) fail(Fault::internal, "espeak-ng did not write the phonemes of every clause");
  return all;
}

// Empty for a job of punctuation alone.
Clip Synthesiser::speak_japanese_job(std::string_view job, const std::stop_token& stop) const {
  if (job.empty()) return {};
  // No -s: it would slow the voice down instead of resampling it.
  const std::vector<std::string> command{
      "open_jtalk",  "-x",  options_.dictionary, "-m", options_.voice_file.value_or(""), "-ow",
      "/dev/stdout", "-ot", "/dev/stderr"};
  std::string_view unread;
  try {
    const ChildOutput child = run_child(command, std::string(job) + "\n", options_.deadline, stop);
    unread = first_unread_kanji(job, child.log);
    if (unread.empty()) return read_child_wav(child.output, "open_jtalk");
  } catch (const ChildFailure& failure) {
    if (std::string_view(failure.what()).find("No phoneme") == std::string_view::npos) {
      // Kanji with long readings can make more speech than fits in the child's memory.
      const std::optional<std::size_t> middle = open_jtalk_job_middle(job);
      if (!middle) throw;
      Clip halves = speak_japanese_job(job.substr(0, *middle), stop);
      append(halves, speak_japanese_job(job.substr(*middle), stop));
      return halves;
    }
    unread = first_kanji(job);
    if (unread.empty()) return {};
  }
  // Those that the dictionary lacks are mostly Chinese, and any reading is better than a gap.
  const auto start = static_cast<std::size_t>(unread.data() - job.data());
  Clip parts = speak_japanese_job(job.substr(0, start), stop);
  append(parts, speak_with_espeak(unread, kMandarin, {.ends_sentence = false}, stop));
  append(parts, speak_japanese_job(job.substr(start + unread.size()), stop));
  return parts;
}

}  // namespace quire::audio
