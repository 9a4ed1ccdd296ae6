#pragma once

// A checkpoint's tokenizer is in one file, or in those that transformers' older tokenizers save.
namespace quire {

inline constexpr const char* kTokenizerFile = "tokenizer.json";

inline constexpr const char* kVocabularyFile = "vocab.json";
inline constexpr const char* kMergesFile = "merges.txt";
inline constexpr const char* kAddedTokensFile = "added_tokens.json";  // absent when there are none

inline constexpr const char* kWordPieceFile = "vocab.txt";  // BERT's, in place of vocab.json and merges.txt

}  // namespace quire
