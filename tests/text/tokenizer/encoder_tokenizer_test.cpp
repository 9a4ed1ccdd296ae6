#include <gtest/gtest.h>

#include "support/errors.h"
#include "text/recorded.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

// The ids of single texts are compared in tokenizer_test.cpp.
namespace quire::text {
namespace {

Tokenizer patched_encoder(const std::string& name, const std::string& patch) {
  auto file = testing::recorded("encoders/" + name + "/tokenizer.json");
  file.merge_patch(nlohmann::ordered_json::parse(patch));
  return Tokenizer::parse(file.dump());
}

TokenizedInput encode_pair(const Tokenizer& tokenizer, std::string_view first, std::string_view second,
                           std::optional<std::size_t> max_tokens) {
  constexpr Tokenizer::Options kBare{.add_special = false};
  return tokenizer.frame_pair(tokenizer.encode(first, kBare), tokenizer.encode(second, kBare), max_tokens);
}

class RecordedInputs : public ::testing::TestWithParam<std::string> {};

TEST_P(RecordedInputs, AreFramedAndCutAsByTheTokenizersLibrary) {
  const Tokenizer tokenizer = testing::tiny_tokenizer("encoders/" + GetParam());
  for (const auto& example : testing::recorded("encoders/" + GetParam() + "/inputs.json")) {
    SCOPED_TRACE(example.dump());
    const std::vector<std::string> texts = example["texts"];
    const auto encode = [&](std::optional<std::size_t> limit) {
      return texts.size() == 1 ? tokenizer.encode_single(texts[0], limit)
                               : encode_pair(tokenizer, texts[0], texts[1], limit);
    };
    const TokenizedInput cut = encode(example["limit"].get<std::size_t>());
    EXPECT_EQ(cut.tokens, example["tokens"].get<Tokens>());
    EXPECT_EQ(cut.type_ids, example["types"].get<std::vector<std::int32_t>>());
    EXPECT_EQ(cut.uncut_length, example["uncut"].get<std::size_t>());
    EXPECT_EQ(encode(std::nullopt).tokens.size(), cut.uncut_length);
  }
}

INSTANTIATE_TEST_SUITE_P(Encoders, RecordedInputs,
                         ::testing::Values("bert", "bert-cased", "words", "unigram", "unigram-spaces"));

TEST(EncoderTokenizer, RefusesWhatItCannotFrame) {
  EXPECT_ERROR(encode_pair(testing::tiny_tokenizer("encoders/bert"), "a", "b", 2), "adds 3 of its own");
  EXPECT_ERROR(encode_pair(testing::tiny_tokenizer("vocabulary/gpt2"), "a", "b", std::nullopt),
               "no template for a pair");
}

TEST(EncoderTokenizer, IgnoresTheTruncationAndPaddingOfItsFile) {
  const Tokenizer tokenizer =
      patched_encoder("bert", R"({"truncation": {"max_length": 4}, "padding": {"strategy": {"Fixed": 128}}})");
  const auto example = testing::recorded("encoders/bert/expected.json")[1];
  EXPECT_EQ(tokenizer.encode_single(example["text"].get<std::string>()).tokens, example["tokens"].get<Tokens>());
}

TEST(EncoderTokenizer, TellsTheTypeOfAModelThatStatesNone) {
  for (const std::string name : {"bert", "unigram"}) {
    const auto example = testing::recorded("encoders/" + name + "/expected.json")[1];
    EXPECT_EQ(patched_encoder(name, R"({"model": {"type": null}})").encode(example["text"].get<std::string>()),
              example["tokens"].get<Tokens>());
  }
}

TEST(EncoderTokenizer, TakesBertsCaseFromItsConfig) {
  const auto encode = [](const char* config) {
    return testing::configured_tokenizer("encoders/bert", config).encode("The");
  };
  const Tokens cased = testing::tiny_tokenizer("encoders/bert-cased").encode("The");
  EXPECT_NE(encode("{}"), cased);
  EXPECT_EQ(encode(R"({"tokenizer_class": "BertTokenizer", "do_lower_case": false})"), cased);
  EXPECT_EQ(encode(R"({"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": false})"), encode("{}"));
}

// Each of these would take minutes if its time were quadratic.
TEST(EncoderTokenizer, TakesHugeWords) {
  const std::string word = testing::repeated("binder", 170'000);
  const Tokenizer bert = testing::tiny_tokenizer("encoders/bert");
  EXPECT_EQ(bert.encode(word), bert.encode("[UNK]"));
  const Tokenizer unlimited = patched_encoder("bert", R"({"model": {"max_input_chars_per_word": 2000000}})");
  EXPECT_TRUE(unlimited.decode(unlimited.encode(word), false) == word);
  const Tokenizer unigram = testing::tiny_tokenizer("encoders/unigram");
  EXPECT_TRUE(unigram.decode(unigram.encode(word), false) == word);
  for (const char* unknown : {"\u0301", "🇫", "😀\u200D"}) {
    EXPECT_EQ(unigram.encode(testing::repeated(unknown, 200'000)), unigram.encode(unknown));
  }
}

TEST(EncoderTokenizer, NamesTheDamageInACharsmap) {
  const auto encode_with = [](std::string_view base64) {
    const std::string patch = fmt::format(
        R"({{"added_tokens": null, "normalizer": {{"type": "Precompiled", "precompiled_charsmap": "{}"}}}})", base64);
    return patched_encoder("unigram", patch).encode("\x01");
  };
  EXPECT_ERROR(encode_with("A*AA"), "not base64");
  EXPECT_ERROR(encode_with(""), "no header");
  EXPECT_ERROR(encode_with("CAAAAAAAAAA="), "cannot have 8 of its 4 bytes");
  // A trie of only its root, and then the replacements: none, the byte FF, and 67 bytes.
  EXPECT_ERROR(encode_with("BAAAAAAAAAA="), "leads out of its trie");
  EXPECT_ERROR(encode_with("BAAAAAAAAAD/"), "not valid UTF-8");
  EXPECT_ERROR(encode_with("BAAAAAAAAABh" + testing::repeated("YWFh", 22)), "longer than 64 bytes");
  // The byte 01 has a rule, and there are no replacements.
  EXPECT_ERROR(encode_with("CAAAAAAAAAABAQAA"), "leads to no replacement");
}

TEST(EncoderTokenizer, NamesWhatIsWrongWithAModel) {
  EXPECT_ERROR(patched_encoder("bert", R"({"model": {"unk_token": "[?]"}})"), "\"[?]\" is not in the vocabulary");
  EXPECT_ERROR(patched_encoder("bert", R"({"model": {"max_input_chars_per_word": -1}})"), "max_input_chars_per_word");
  EXPECT_ERROR(patched_encoder("bert", R"({"model": {"type": "Unigram"}})"), "with their scores");
  EXPECT_ERROR(patched_encoder("bert", R"({"pre_tokenizer": {"type": "ByteLevel"}})"), "only with BPE");
  EXPECT_ERROR(patched_encoder("unigram", R"({"model": {"unk_id": 9999}})"), "unk_id is 9999");
  EXPECT_ERROR(patched_encoder("unigram", R"({"model": {"unk_id": null}})").encode("😀"), "U+1F600");
  EXPECT_ERROR(patched_encoder("unigram", R"({"model": {"vocab": [["a", -1], ["b"]]}})"), "entry 1 of model.vocab");
  EXPECT_ERROR(patched_encoder("unigram", R"({"model": {"vocab": [[")" + std::string(1025, 'a') + R"(", -1]]}})"),
               "longer than 1024 bytes");
  EXPECT_ERROR(
      patched_encoder("unigram", R"({"normalizer": {"type": "Replace", "pattern": {"Regex": " *"}, "content": ""}})"),
      "may match an empty text");
}

TEST(EncoderTokenizer, ReadsVocabTxtOrSaysWhyNot) {
  const std::filesystem::path source = testing::fixture("text/encoders/vocab-txt");
  const auto with = [&](const char* name, std::string_view text) {
    const testing::TemporaryFolder folder;
    std::filesystem::copy(source, folder.path());
    folder.write(name, text);
    return Tokenizer::load(folder.path());
  };
  const auto example = testing::recorded("encoders/vocab-txt/expected.json")[1];
  const Tokenizer from_windows = with("vocab.txt", replace_all(read_file(source / "vocab.txt"), "\n", "\r\n"));
  EXPECT_EQ(from_windows.encode(example["text"].get<std::string>()), example["tokens"].get<Tokens>());
  EXPECT_ERROR(with("vocab.txt", ""), "vocab.txt cannot be used: it is empty");
  EXPECT_ERROR(with("vocab.txt", "[UNK]\n\xFF\n"), "line 2");
  EXPECT_ERROR(with("tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})"), "BertJapanese");
}

}  // namespace
}  // namespace quire::text
