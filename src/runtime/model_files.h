#pragma once

#include <filesystem>
#include <string>

// What can be done with a model's files without loading it.
namespace quire::runtime {

// Downloads a model and returns its folder. One that quire cannot run is refused before its weights are fetched.
std::filesystem::path pull_model(const std::string& source);

// Refuses a model without a tokenizer, or with one on disk that cannot be used. Downloads none.
void check_tokenizer(const std::string& source);

}  // namespace quire::runtime
