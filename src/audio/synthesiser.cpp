#include "audio/synthesiser.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "audio/child_process.h"
#include "base/ascii.h"
#include "base/error.h"

namespace quire::audio {
namespace {

// Open JTalk cuts a line silently at 1,023 bytes, and 360 ASCII letters crash it. Its memory grows with the length of
// the speech, so a kana costs one and any other character two. This much keeps it near 30 MiB.
constexpr int kOpenJtalkJobCost = 72;

// Both programs write the plain 44-byte header. espeak-ng's lengths are placeholders, so the data runs to the end.
Clip read_child_wav(std::string_view wav, std::string_view program) {
  constexpr std::size_t kHeader = 44;
  const auto field = [&](std::size_t offset, std::size_t size) {
    std::uint32_t value = 0;
    std::memcpy(&value, wav.data() + offset, size);
    return value;
  };
  if (wav.size() < kHeader || !wav.starts_with("RIFF") || wav.substr(36, 4) != "data" || field(22, 2) != 1 ||
      field(34, 2) != 16 || field(24, 4) < 8'000 || field(24, 4) > 192'000) {
    fail(Fault::internal, "{} did not write a 16-bit mono WAV", program);
  }
  Clip clip{static_cast<int>(field(24, 4)), std::vector<std::int16_t>((wav.size() - kHeader) / 2)};
  std::copy_n(wav.data() + kHeader, clip.samples.size() * 2, reinterpret_cast<char*>(clip.samples.data()));
  return clip;
}

// Bytes in the next job. A long text is cut near its middle or at the cap, so that no job is a lone full stop, which
// Open JTalk refuses.
std::size_t open_jtalk_job_size(std::string_view text) {
  std::vector<std::size_t> starts;  // one entry for each unit of cost
  for (std::size_t at = 0; at < text.size() && std::ssize(starts) < 2 * kOpenJtalkJobCost; ++at) {
    const std::string_view rest = text.substr(at);
    if ((text[at] & 0xC0) != 0x80) starts.insert(starts.end(), rest >= "ぁ" && rest < "㄀" ? 1 : 2, at);
  }
  if (std::ssize(starts) <= kOpenJtalkJobCost) return text.size();
  const std::size_t cut = starts[starts.size() / 2];
  // Cutting a word would change its reading. を is always a particle.
  for (const std::string_view pause : {"、", " ", "を", "は", "の"}) {
    const std::size_t at = text.substr(0, cut).rfind(pause);
    if (at != std::string_view::npos && at > cut / 3) return at + pause.size();
  }
  return cut;
}

std::string run_open_jtalk(const std::vector<std::string>& command, std::string_view line,
                           std::chrono::milliseconds deadline, const std::stop_token& stop) try {
  return run_child(command, line, deadline, stop);
} catch (const Error& error) {
  if (std::string_view(error.what()).find("No phoneme") == std::string_view::npos) throw;
  throw Error(Fault::invalid,
              "the text has nothing that can be read as Japanese; for another language, give its code as the voice, "
              "such as zh or ko",
              "input");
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

// A row is "5  cmn  --/M  Chinese  sit/cmn  (zh-cmn 5)(zh 5)": the code, and other codes in brackets.
std::set<std::string> parse_espeak_languages(const std::string& table) {
  std::set<std::string> languages;
  std::istringstream rows(lower_case(table.substr(table.find('\n') + 1)));
  for (std::string row; std::getline(rows, row);) {
    std::istringstream words(row);
    std::string word;
    std::string code;
    if (words >> word >> code >> word >> word >> word) languages.insert(code);
    while (std::getline(words, word, '(') && words >> code) languages.insert(code);
  }
  return languages;
}

}  // namespace

Synthesiser::Synthesiser(SynthesiserOptions options) : options_(std::move(options)) {
  if (options_.voice_file) {
    check_voice_file(*options_.voice_file);
  } else {
    options_.voice_file = first_installed_voice(options_.installed_voices);
  }
}

bool Synthesiser::espeak_speaks(const std::string& language) const {
  const std::lock_guard lock(languages_mutex_);
  if (languages_.empty())
    languages_ = parse_espeak_languages(run_child({"espeak-ng", "--voices"}, "", options_.deadline));
  return languages_.contains(language);
}

void Synthesiser::require_japanese_voice() const {
  if (options_.voice_file) return;
  reject(
      "Japanese speech needs an HTS voice, and there is none under {}. Install Debian's "
      "hts-voice-nitech-jp-atr503-m001 (it is outside `main`), or start quire with --voice-file FILE.htsvoice",
      options_.installed_voices.string());
}

Clip Synthesiser::speak(std::string_view text, const std::string& language, const std::string& variant,
                        const std::stop_token& stop) const {
  if (language == kJapanese) return speak_japanese(text, stop);
  const std::string voice = variant.empty() ? language : language + "+" + variant;
  const std::vector<std::string> command{"espeak-ng", "--stdin", "--stdout", "-b", "1", "-v", voice};
  return read_child_wav(run_child(command, std::string(text) + "\n", options_.deadline, stop), "espeak-ng");
}

Clip Synthesiser::speak_japanese(std::string_view text, const std::stop_token& stop) const {
  require_japanese_voice();
  // No -s: it would slow the voice down instead of resampling it.
  const std::vector<std::string> command{
      "open_jtalk", "-x", options_.dictionary, "-m", options_.voice_file.value_or(""), "-ow", "/dev/stdout"};
  Clip whole;
  while (!text.empty()) {
    const std::size_t size = open_jtalk_job_size(text);
    const std::string line = std::string(text.substr(0, size)) + "\n";
    const Clip part = read_child_wav(run_open_jtalk(command, line, options_.deadline, stop), "open_jtalk");
    whole.rate = part.rate;
    whole.samples.insert(whole.samples.end(), part.samples.begin(), part.samples.end());
    text.remove_prefix(size);
  }
  return whole;
}

}  // namespace quire::audio
