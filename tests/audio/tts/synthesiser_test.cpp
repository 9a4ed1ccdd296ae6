#include "audio/tts/synthesiser.h"

#include <gtest/gtest.h>

#include <sstream>

#include "base/file.h"
#include "support/errors.h"
#include "support/fake_program.h"

namespace quire::audio {
namespace {

TEST(Synthesiser, FindsAnInstalledVoiceAndGivesOpenJtalkShortLines) {
  const quire::testing::FakeProgram fake("open_jtalk", R"(cat >> "$here/lines"; espeak-ng --stdout a)");
  fake.folder().write("voices/one/a.htsvoice", "[GLOBAL]");
  const std::string text = "あ" + std::string(400, 'w') + "。";
  Synthesiser({.installed_voices = fake.folder().path() / "voices"}).speak(text, "ja");
  std::istringstream lines(read_file(fake.folder().path() / "lines"));
  std::string joined;
  for (std::string line; std::getline(lines, line); joined += line) {
    EXPECT_THAT(line.size(), ::testing::AllOf(::testing::Ge(18), ::testing::Le(38)));
  }
  EXPECT_EQ(joined, text);
}

TEST(Synthesiser, RefusesAFileThatIsNoVoice) {
  EXPECT_ERROR(Synthesiser({.voice_file = "LICENSE"}), "not an HTS voice");
  EXPECT_ERROR(Synthesiser({.voice_file = "absent"}), "cannot open");
}

}  // namespace
}  // namespace quire::audio
