#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "text/tokenizer/tokenizer_file.h"

namespace quire::text {

// The keys of tokenizer_config.json that name a special token, in the order in which transformers adds them.
inline constexpr const char* kSpecialTokenRoles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                                     "pad_token", "cls_token", "mask_token"};

// The tokenizer.json that transformers would make of a folder's vocab.json and merges.txt. Those files hold no rules
// for cutting a text, so the rules are those of the tokenizer's class. `config` is tokenizer_config.json.
TokenizerFile read_vocabulary_files(const std::filesystem::path& folder, const nlohmann::json& config);
// The same for BERT's vocab.txt.
TokenizerFile read_word_piece_file(const std::filesystem::path& folder, const nlohmann::json& config);

// The options of BertNormalizer that tokenizer_config.json states, under their names in tokenizer.json.
nlohmann::json bert_options_in(const nlohmann::json& config);

}  // namespace quire::text
