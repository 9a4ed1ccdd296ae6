#include "text/tokenizer/tokenizer.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support/errors.h"
#include "text/recorded.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

using testing::recorded;
using testing::tiny_tokenizer;

class RecordedTokenizer : public ::testing::TestWithParam<const char*> {};

TEST_P(RecordedTokenizer, EqualsTheTokenizersLibrary) {
  const Tokenizer tokenizer = tiny_tokenizer(GetParam());
  for (const auto& example : recorded(std::string(GetParam()) + "/expected.json")) {
    const std::string text = example["text"];
    SCOPED_TRACE(example["text"].dump());
    EXPECT_EQ(tokenizer.encode(text), example["tokens"].get<Tokens>());
    EXPECT_EQ(tokenizer.decode(example["tokens"].get<Tokens>(), false), example["decoded"].get<std::string>());
    EXPECT_EQ(tokenizer.encode(text, {.add_special = false, .parse_special = false}), example["as_text"].get<Tokens>());
    EXPECT_EQ(tokenizer.encode_marked(tokenizer.mark_special_text(text), false), example["as_text"].get<Tokens>());
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, RecordedTokenizer,
                         ::testing::Values("bytes", "digits", "split", "prepend", "metaspace", "unknown"));
INSTANTIATE_TEST_SUITE_P(Format2, RecordedTokenizer,
                         ::testing::Values("format2/bytes", "format2/split", "format2/prepend", "format2/metaspace",
                                           "format2/unknown", "format2/prefix-space", "format2/any-space",
                                           "format2/oniguruma", "format2/fancy-regex"));
INSTANTIATE_TEST_SUITE_P(VocabularyFiles, RecordedTokenizer,
                         ::testing::Values("vocabulary/gpt2", "vocabulary/qwen2", "vocabulary/whisper",
                                           "vocabulary/whisper-older"));
INSTANTIATE_TEST_SUITE_P(Encoders, RecordedTokenizer,
                         ::testing::Values("encoders/bert", "encoders/bert-cased", "encoders/words", "encoders/unigram",
                                           "encoders/unigram-spaces", "encoders/unigram-bytes", "encoders/vocab-txt",
                                           "encoders/vocab-txt-options"));

RC_GTEST_PROP(Tokenizer, DecodesToWhatItEncoded, (const std::string& bytes)) {
  static const Tokenizer tokenizer = tiny_tokenizer("bytes");
  const std::string text = valid_utf8(bytes);
  RC_ASSERT(tokenizer.decode(tokenizer.encode(text), true) == text);
}

// Each of these would take minutes if its time were quadratic.
TEST(Tokenizer, TakesHugeRuns) {
  const Tokenizer tokenizer = tiny_tokenizer("split");
  for (const char* unit : {"the本", " ", " \n"}) {
    const std::string text = testing::repeated(unit, 200'000) + "x";
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text), false) == text) << unit;
  }
  const std::string ordered = testing::repeated("\u0323", 100'000) + testing::repeated("\u0307", 100'000);
  EXPECT_TRUE(tokenizer.decode(tokenizer.encode(testing::repeated("\u0307\u0323", 100'000)), false) == ordered);
}

TEST(Tokenizer, TakesTokensFromItsConfig) {
  const Tokenizer tokenizer = testing::configured_tokenizer(
      "bytes", R"({"eos_token": {"content": "<unk>"}, "added_tokens_decoder": {"900": {"content": "<new>"}}})");
  EXPECT_EQ(tokenizer.encode("<new>"), Tokens{900});
  EXPECT_EQ(tokenizer.size(), 901);
  EXPECT_TRUE(tokenizer.is_special(tokenizer.encode("<unk>").at(0)));
  for (const Token unknown : {-1, 899, 901}) EXPECT_EQ(tokenizer.bytes_of(unknown), "");
}

// The ids are those of tokenizers 0.22 and 1.0 for this file.
TEST(Tokenizer, NumbersAddedTokensWhateverIdsTheyState) {
  auto file = recorded("bytes/tokenizer.json");
  file["added_tokens"][0]["id"] = 900;
  file["added_tokens"][1]["content"] = "!";
  EXPECT_EQ(Tokenizer::parse(file.dump()).encode("<s>!<left>"), (Tokens{368, 0, 369}));
}

TEST(Tokenizer, ReadsMergesAsWindowsSavesThem) {
  const testing::TemporaryFolder folder;
  std::filesystem::copy(testing::fixture("text/vocabulary/qwen2"), folder.path());
  const std::string merges = read_file(folder.path() / "merges.txt");
  folder.write("merges.txt", "\xEF\xBB\xBF" + replace_all(merges, "\n", "\r\n") + "\r\n");
  const auto example = recorded("vocabulary/qwen2/expected.json")[1];
  EXPECT_EQ(Tokenizer::load(folder.path()).encode(example["text"].get<std::string>()), example["tokens"].get<Tokens>());
}

TEST(Tokenizer, NamesWhatIsWrongBesideAVocabulary) {
  const auto with = [](const char* name, std::string_view text) {
    const testing::TemporaryFolder folder;
    std::filesystem::copy(testing::fixture("text/vocabulary/gpt2"), folder.path());
    folder.write(name, text);
    return Tokenizer::load(folder.path());
  };
  EXPECT_ERROR(with("tokenizer_config.json", R"({"tokenizer_class": "CLIPTokenizer"})"), "CLIPTokenizer");
  EXPECT_ERROR(with("merges.txt", "#version: 0.2\nh e\nthe\n"), "line 3 of merges.txt");
  EXPECT_ERROR(with("merges.txt", ""), "merges.txt is empty");
  EXPECT_ERROR(with("vocab.json", R"({"a": 0, "b)"), "vocab.json");
  EXPECT_ERROR(with("vocab.json", R"({"a": {"b": 0}})"), "token id");
  EXPECT_ERROR(with("vocab.json", "[0]"), "must map spellings to ids");
}

TEST(Tokenizer, RefusesToBlowATextUp) {
  auto file = recorded("bytes/tokenizer.json");
  const auto step =
      nlohmann::ordered_json::parse(R"({"type": "Replace", "pattern": {"String": "z"}, "content": "zzzz"})");
  file["normalizer"] = {{"type", "Sequence"}, {"normalizers", std::vector(16, step)}};
  EXPECT_ERROR(Tokenizer::parse(file.dump()).encode("z"), "32 times as long");
}

TEST(Tokenizer, NamesWhatItCannotUse) {
  const auto patched = [](const char* patch) {
    auto file = recorded("bytes/tokenizer.json");
    file.merge_patch(nlohmann::ordered_json::parse(patch));
    return Tokenizer::parse(file.dump());
  };
  EXPECT_ERROR(patched(R"({"model": {"type": "WordLevel"}})"), "WordLevel");
  EXPECT_ERROR(patched(R"({"version": "3.0"})"), "version is \"3.0\"");
  EXPECT_ERROR(patched(R"({"version": "3.0", "model": {"merges": [7]}})"), "version is \"3.0\"");
  EXPECT_ERROR(patched(R"({"word_filter": {"type": "Lowercase"}})"), "word_filter");
  EXPECT_ERROR(patched(R"({"piece_normalizer": {"type": "Capitals"}})"), "Capitals");
  EXPECT_ERROR(patched(R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a-z&&[^e]]"}}})"), "its &&");
  EXPECT_ERROR(
      patched(R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": {"pattern": "a", "syntax": "re2"}}}})"),
      "re2");
  EXPECT_ERROR(patched(R"({"model": {"dropout": 0.1}})"), "dropout");
  EXPECT_ERROR(patched(R"({"model": {"end_of_word_suffix": "</w>"}})"), "end_of_word_suffix");
  EXPECT_ERROR(patched(R"({"model": {"merges": ["no such"]}})"), "not in model.vocab");
  EXPECT_ERROR(patched(R"({"model": {"vocab": {"huge": 4000000000}}})"), "4000000000");
  EXPECT_ERROR(patched(R"({"normalizer": {"type": "ByteLevel"}})"), "normalizer ByteLevel");
  EXPECT_ERROR(patched(R"({"pre_tokenizer": {"type": "UnicodeScripts"}})"), "UnicodeScripts");
  EXPECT_ERROR(patched(R"({"post_processor": {"type": "Brackets"}})"), "Brackets");
  EXPECT_ERROR(patched(R"({"decoder": {"type": "CTC"}})"), "CTC");
  EXPECT_ERROR(Tokenizer::parse(R"({"model": {"vocab": {"a")"), "tokenizer.json is malformed");
  EXPECT_ERROR(Tokenizer::load("tests"), "tokenizer.json");
  EXPECT_ERROR(tiny_tokenizer("bytes").encode("\xFF"), "not valid UTF-8");
}

}  // namespace
}  // namespace quire::text
