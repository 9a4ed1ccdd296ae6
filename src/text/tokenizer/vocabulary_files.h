#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "text/tokenizer/tokenizer_file.h"

namespace quire::text {

// The tokenizer.json that transformers would make of a folder's vocab.json and merges.txt. Those files hold no rules
// for cutting a text, so the rules are those of the tokenizer's class. `config` is tokenizer_config.json.
TokenizerFile read_vocabulary_files(const std::filesystem::path& folder, const nlohmann::json& config);

}  // namespace quire::text
