#include "tasks/tts/language_runs.h"

#include <gtest/gtest.h>

#include <string>

#include "support/errors.h"

namespace quire::tasks {
namespace {

// As in "en-us:Hello |ru:мир".
std::string described_runs(LanguageRunSplitter& splitter, std::string_view sentence) {
  std::string described;
  for (const LanguageRun& run : splitter.split(sentence)) {
    const std::string language = run.language == "cmn-latn-pinyin" ? "zh" : run.language;
    described += (described.empty() ? "" : "|") + language + ":" + run.text;
  }
  return described;
}

std::string runs_of(std::string_view sentence, const std::string& language = "", bool has_japanese_voice = true) {
  LanguageRunSplitter splitter(language, "", has_japanese_voice);
  return described_runs(splitter, sentence);
}

TEST(LanguageRuns, EachScriptGetsAVoiceThatReadsIt) {
  EXPECT_EQ(runs_of("He said привет, 안녕 and 谢谢."), "en-us:He said |ru:привет, |ko:안녕 |en-us:and |zh:谢谢.");
  EXPECT_EQ(runs_of("ನಮಸ್ಕಾರ ሰላም"), "kn:ನಮಸ್ಕಾರ |am:ሰላም");
  EXPECT_EQ(runs_of("Привіт"), "uk:Привіт");
  EXPECT_EQ(runs_of("چطوری"), "fa:چطوری");
  EXPECT_EQ(runs_of("π is 3.14, or 5 μm"), "en-us:π is 3.14, or 5 μm");
  EXPECT_EQ(runs_of("Say γεια"), "en-us:Say |el:γεια");
  EXPECT_EQ(runs_of("... ʼ"), "");
}

TEST(LanguageRuns, AKnownLanguageTakesOnlyItsOwnScripts) {
  EXPECT_EQ(runs_of("Er sagt привет.", "de"), "de:Er sagt |ru:привет.");
  EXPECT_EQ(runs_of("Здравей, Bob", "bg"), "bg:Здравей, |en-us:Bob");
  EXPECT_EQ(runs_of("Здраво, zdravo", "sr"), "sr:Здраво, zdravo");
  EXPECT_EQ(runs_of("中国 China", "yue"), "yue:中国 |en-us:China");
  EXPECT_EQ(runs_of("42", "fr"), "fr:42");
}

TEST(LanguageRuns, JapaneseKeepsItsNumbersAndAbbreviations) {
  EXPECT_EQ(runs_of("CDは5kmです。"), "ja:CDは5kmです。");
  EXPECT_EQ(runs_of("Python 3.12を使う。"), "en-us:Python |ja:3.12を使う。");
}

TEST(LanguageRuns, HanIsChineseOrJapaneseByWhatTheTextShows) {
  EXPECT_EQ(runs_of("你好。"), "zh:你好。");
  EXPECT_EQ(runs_of("我是中国人。"), "zh:我是中国人。");
  EXPECT_EQ(runs_of("東京駅", "", /*has_japanese_voice=*/false), "ja:東京駅");
  EXPECT_EQ(runs_of("中国"), "ja:中国");
  EXPECT_EQ(runs_of("中国", "", /*has_japanese_voice=*/false), "zh:中国");
  LanguageRunSplitter splitter("", "", /*has_japanese_voice=*/true);
  splitter.split("谢谢。");
  EXPECT_EQ(described_runs(splitter, "中国。"), "zh:中国。");
  EXPECT_EQ(described_runs(splitter, "42"), "zh:42");
  splitter.split("はい。");
  EXPECT_EQ(described_runs(splitter, "中国。"), "ja:中国。");
}

TEST(LanguageRuns, UnusualFormsAreMadePlain) {
  EXPECT_EQ(runs_of("ｆｕｌｌ 𝐛𝐨𝐥𝐝 ３ ٧ ① 𝟗 ½ cafe\u0301"), "en-us:full bold 3 7 1 9 ½ café");
  EXPECT_EQ(runs_of("ﾊﾟﾘ"), "ja:パリ");
}

TEST(LanguageRuns, AScriptWithNoVoiceIsRefused) { EXPECT_ERROR(runs_of("Hello ខ្មែរ"), "U+1781"); }

}  // namespace
}  // namespace quire::tasks
