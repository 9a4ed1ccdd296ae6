#pragma once

#include <filesystem>
#include <string>

#include "base/bytes.h"
#include "runtime/model_kind.h"
#include "runtime/service_options.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

// What a task needs of a loaded model of any kind. Each kind derives from it. Immutable.
struct ServedModel {
  int index;  // the engine's number for it
  ModelKind kind;
  std::string name;
  ModelDefaults defaults;
  std::filesystem::path path;
  int context;     // most tokens in one sequence
  int vocabulary;  // scores per row, which may be more than the tokenizer knows
  Bytes weight_bytes;
  Bytes scratch_bytes;
  Bytes device_bytes;  // of a device's pool
  text::Tokenizer tokenizer;
  bool speculates = false;  // whether its replies may be drafted
};

}  // namespace quire::runtime
