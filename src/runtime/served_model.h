#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/token.h"
#include "runtime/service_options.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

class TextFormat;
class WhisperFormat;

enum class ModelKind { text, asr };

// What a task needs of a loaded model. Immutable.
struct ServedModel {
  int index;  // the engine's number for it
  ModelKind kind;
  std::string name;
  std::vector<std::string> aliases;
  std::string unlisted_name;  // as in ModelChoice
  ModelDefaults defaults;
  std::filesystem::path folder;
  int context;     // most tokens in one sequence
  int vocabulary;  // scores per row, which may be more than the tokenizer knows
  Bytes weight_bytes;
  Bytes scratch_bytes;
  Bytes device_bytes;  // of the board's pool
  text::Tokenizer tokenizer;
  std::shared_ptr<const TextFormat> text;       // with ModelKind::text: chat template, end tokens, grammar masks
  std::shared_ptr<const WhisperFormat> speech;  // with ModelKind::asr: special tokens, languages, mel filters

  bool answers_to(std::string_view id) const {
    return id == name || (!id.empty() && id == unlisted_name) || std::ranges::count(aliases, id) > 0;
  }
};

}  // namespace quire::runtime
