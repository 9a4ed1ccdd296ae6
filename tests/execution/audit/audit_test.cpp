#include "execution/audit/audit.h"

#include <gtest/gtest.h>

#include <random>

#include "base/file.h"
#include "execution/inline_config.h"
#include "support/errors.h"

namespace quire::execution {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* kWhisperBase = R"({"decoder_layers": 6, "decoder_attention_heads": 8, "d_model": 512,
                                         "max_source_positions": 1500, "notes": "2 * 2 = 5"})";

std::string record_with(std::string_view notes, Bytes field = 12288, std::string_view config = kWhisperBase) {
  return fmt::format("{{ \"notes\" : \"{}\",\r\n\t\"kv_cache_bytes_per_token\":{}, \"config\": {}}}", notes, field,
                     config);
}

Audit audit_of(std::string_view record) {
  return audit_record(record, "r.json", [](const std::string&) { return inline_config(kWhisperBase); });
}

TEST(Audit, CatchesTheRightFormulaBesideTheWrongProduct) {
  const std::vector<std::tuple<int, int, const char*, Bytes, const char*, const char*>> catalogue{
      {4, 6, "30,720", 30720, "6,144", "5.00x"},
      {6, 8, "40,960", 40960, "12,288", "3.33x"},
      {12, 12, "81,920", 81920, "36,864", "2.22x"},
      {24, 16, "131,072", 131072, "98,304", "1.33x"}};
  for (const auto& [layers, heads, wrong, field, right, ratio] : catalogue) {
    const std::string config = fmt::format(R"({{"decoder_layers": {}, "decoder_attention_heads": {}, "d_model": {}}})",
                                           layers, heads, heads * 64);
    const std::string formula = fmt::format("{} * {} * 64 * 2 * 2 = ", layers, heads);
    const Audit audit = audit_of(record_with(formula + wrong + " B/token", field, config));
    EXPECT_EQ(audit.mismatches.size(), 2);
    EXPECT_THAT(audit.mismatches, ::testing::Each(HasSubstr(ratio)));
    EXPECT_EQ(audit.fixed_text, record_with(formula + right + " B/token", layers * heads * 256, config));
  }
}

TEST(Audit, CorrectNotesPassUntouched) {
  for (const char* notes : {
           "6 x 8 x 64 x 1500 x 2 x 2 = 18,432,000 B = 17.6 MiB",
           "6×8×64×2×2=12288 B/token, and 6x8x64x1,500x2x2 = 18 432 000 bytes.",
           "GPT-2 in fp16: 6 layers * 8 heads * 64 * 2 (K and V) * 2 B = 12,288 B per token = 12 KiB/token",
           "int8 takes 6 x 8 x (66 + 66) = 6,336 B/token; fp16 takes 6 x 8 x 64 x 2 x 2 = 12,288 B/token",
           "2 * 3 * 4 = 6 * 4 = 24, 10 - 2 * 3 = 4, 512 / 8 = 64 and 17.6 MiB x 4 = 70.4 MiB",
           "L x 64 x 2 = 768; 2^10 * 2 = 2048; 1 request = 47 blocks; 3 x 4 = 12 MiB",
           "layers=6 x heads=8 x 64 x 2 x 2 = 12,288 B/token",
           "6 x 8 x 64 x 2 x 2 = 12.3k B/token; 1.5e3 x 2 = 3000; 4K x 2 x 2 = 16,384; 2 x 2 = 2**2",
           "6 layers * 8 heads * head_dim 64 * 2 * 2 = 12,288 B/token; 3x faster than 2 x 4 = 8",
           "6 * 8 * 64 *\\n2 * 2 = 12,288 B/token; 6 * 8 * 64\\n* 2 * 2 = 12,288 B/token",
           "6 layers\\n* 8 * 64 * 2 * 2 = 12,288 B/token",
           "6層 × 8ヘッド × 64 × 2 × 2 = 12,288 B/token。6 × 8 Köpfe × 64 × 1500 × 4 = 17.6 MiB。",
           "Per layer: 8 x 64 x 2 x 2 = 2,048 B/token",
           "L x H x D x 2 x 2 = 12,288 B/token; 12,288 x 1500 ≈ 18,000,000 B",
           "",
       }) {
    const Audit audit = audit_of(record_with(notes));
    EXPECT_THAT(audit.mismatches, IsEmpty()) << notes;
    EXPECT_EQ(audit.fixed_text, record_with(notes));
  }
}

TEST(Audit, FixKeepsEachNumbersStyleAndAllElse) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"(\ud83d\ude00 é\n6 \u00d7 8 \u00d7 64 = 3000.)", R"(\ud83d\ude00 é\n6 \u00d7 8 \u00d7 64 = 3072.)"},
      {"6 x 8 x 64 x 1500 x 4 = 9_216_000 B = 8.8 MiB", "6 x 8 x 64 x 1500 x 4 = 18_432_000 B = 17.6 MiB"},
      {"(cross: 12288 x 1500 = 18,432,000 B = 27.6 MiB)", "(cross: 12288 x 1500 = 18,432,000 B = 17.6 MiB)"},
      {"- 6 layers - 6 x 8 = 40\\n* 2 * 2 = 5", "- 6 layers - 6 x 8 = 48\\n* 2 * 2 = 4"},
      {"6 x 8 x 64 x 2 x 2 =\\n40,960 B/token", "6 x 8 x 64 x 2 x 2 =\\n12,288 B/token"},
      {"6 x 8\\r\\n  = 40", "6 x 8\\r\\n  = 48"},
      {"6 x 8 x 64 x 2 x 2 = **40,960** B/token", "6 x 8 x 64 x 2 x 2 = **12,288** B/token"},
      {"6-layer x 8-head x 64 * 2 [K,V] * 2 (16-bit) = 40,960 (B/token)",
       "6-layer x 8-head x 64 * 2 [K,V] * 2 (16-bit) = 12,288 (B/token)"},
      {"`6 * 8 * head size 64 * 2 * 2 (2 bytes each)` = ~40,960",
       "`6 * 8 * head size 64 * 2 * 2 (2 bytes each)` = ~12,288"},
      {"容量は6層×8ヘッド×64×2×2=40,960 B/tokenです", "容量は6層×8ヘッド×64×2×2=12,288 B/tokenです"},
      {"2 (K and V) x 6 layers x 8 heads x 32 dims x 2 bytes = 6,144 B / tok",
       "2 (K and V) x 6 layers x 8 heads x 64 dims x 2 bytes = 12,288 B / tok"},
      {"32×20×64×2×2 = 163,840 (B/token)", "6×8×64×2×2 = 12,288 (B/token)"},
      {"32 * 8 * 64 * 2 * 2 = 65,536 B/token, fp16", "6 * 8 * 64 * 2 * 2 = 12,288 B/token, fp16"}};
  for (const auto& [wrong, right] : cases) {
    const Audit audit = audit_of(record_with(wrong));
    EXPECT_FALSE(audit.mismatches.empty()) << wrong;
    EXPECT_EQ(audit.fixed_text, record_with(right));
    EXPECT_THAT(audit_of(audit.fixed_text).mismatches, IsEmpty()) << right;
  }
}

TEST(Audit, AWrongFigureWithNoSureRemedyIsReportedAndLeft) {
  for (const char* notes : {
           "fp32: 6 x 8 x 64 x 2 x 4 = 24,576 B/token. fp16: 6 x 8 x 32 x 2 x 2 = 6,144 B/token",
           "6 x 8 x 64 x 2 x 2 = 12,288 B/token. Or: 10 x 8 x 64 x 4 x 2 = 40,960 B/token",
           "20 heads x 32 layers x 64 x 2 x 2 = 163,840 B/token",
           "8 x 64 x 2 x 2 = 2,048 B/token",
           "6 + 8 x 32 x 2 x 2 = 1,030 B/token",
           "L x H x D x 2 x 2 = 40,960 B/token",
       }) {
    const Audit audit = audit_of(record_with(notes));
    EXPECT_THAT(audit.mismatches, ::testing::ElementsAre(HasSubstr("the config gives 6 x 8 x 64 x 2 x 2"))) << notes;
    EXPECT_EQ(audit.fixed_text, record_with(notes));
  }
}

TEST(Audit, UnitsThatHideAFactorAreNamedAndLeft) {
  const std::string record = record_with("30 s x 16 kHz = 480,000 samples; 3000 frames x 10 ms = 30 s");
  const Audit audit = audit_of(record);
  EXPECT_THAT(audit.mismatches, IsEmpty());
  EXPECT_THAT(audit.unchecked, ::testing::ElementsAre(HasSubstr("16 kHz = 480,000"), HasSubstr("10 ms = 30")));
  EXPECT_EQ(audit.fixed_text, record);
}

TEST(Audit, ChecksTheFieldWithoutNotes) {
  EXPECT_THAT(audit_of(R"({"config": "base", "kv_cache_bytes_per_token": 6144})").mismatches,
              Contains(HasSubstr("is 6,144, but the config gives 12,288 (ratio 0.50x)")));
}

TEST(Audit, RefusesWhatItCannotCheck) {
  EXPECT_ERROR(audit_of(R"({"config": "base"})"), "it has no kv_cache_bytes_per_token");
  EXPECT_ERROR(audit_of(R"({"kv_cache_bytes_per_token": 1})"), "r.json has no config");
  EXPECT_ERROR(audit_of(record_with("", 1, R"({"n_head": 2})")), "no usable number of layers");
  EXPECT_ERROR(write_record("m", inline_config(R"({"n_layer": 1, "n_head": 1, "n_embd": 96})"), KvMode::turbo4),
               "power of two");
}

TEST(Audit, RefusesTextAfterAZeroByte) {
  EXPECT_ERROR(audit_of(record_with("", 1) + '\0' + "{\"open"), "it holds a zero byte");
}

TEST(Audit, FixedTextIsAlwaysARecord) {
  const std::vector<std::string> pieces{"6", "1,500", "0",   "2.5", " x ",      "*",    "/",       " + ",  "-",
                                        "(", ")",     " = ", "=",   " B/token", " MiB", "\\u00d7", "\\\"", " heads"};
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string notes;
    for (int count = 0; count < 30; ++count) notes += pieces[random() % pieces.size()];
    EXPECT_EQ(audit_of(audit_of(record_with(notes, 7)).fixed_text).bytes_per_token, 12288) << notes;
  }
}

TEST(Audit, AWrittenRecordPassesInEveryMode) {
  for (const char* config : {kWhisperBase, R"({"n_layer": 5, "n_head": 2, "n_embd": 64, "sliding_window": 9,
                                               "sliding_window_pattern": 2})"}) {
    for (const KvMode mode : {KvMode::fp16, KvMode::fp32, KvMode::int8, KvMode::turbo4}) {
      const Audit audit = audit_of(write_record("m", inline_config(config), mode));
      EXPECT_THAT(audit.mismatches, IsEmpty());
      EXPECT_GE(audit.equations, 1);
    }
  }
}

TEST(Audit, TheShippedRecordsPass) {
  int records = 0;
  for (const auto& file : std::filesystem::directory_iterator("config/records")) {
    const Audit audit = audit_of(read_file(file));
    EXPECT_THAT(audit.mismatches, IsEmpty()) << file;
    EXPECT_GE(audit.equations, 1) << file;
    ++records;
  }
  EXPECT_EQ(records, 10);
}

}  // namespace
}  // namespace quire::execution
