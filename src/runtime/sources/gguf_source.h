#pragma once

#include "runtime/sources/model_source.h"

// The functions of model_source.h, for a name that hub::GgufFiles takes.
namespace quire::runtime {

std::unique_ptr<ModelSource> open_gguf(const std::string& name);
ModelOutline read_gguf_outline(const std::string& name);
std::filesystem::path pull_gguf(const std::string& name);
void check_gguf_tokenizer(const std::string& name);

}  // namespace quire::runtime
