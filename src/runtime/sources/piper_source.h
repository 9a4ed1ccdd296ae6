#pragma once

#include "runtime/sources/model_source.h"

// A Piper voice's side of the functions in model_source.h. Both download it, and refuse one that quire cannot run.
namespace quire::runtime {

// With `thorough`, files that fail their checksum are fetched again.
std::unique_ptr<ModelSource> open_piper(const std::string& name, bool thorough);
ModelOutline read_piper_outline(const std::string& name);

}  // namespace quire::runtime
