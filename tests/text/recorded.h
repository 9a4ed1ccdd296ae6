#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/file.h"
#include "support/files.h"
#include "text/tokenizer/tokenizer.h"

// What scripts/make_text_fixtures.py made.
namespace quire::testing {

inline nlohmann::ordered_json recorded(const std::string& name) {
  return nlohmann::ordered_json::parse(read_file(fixture("text") / name));
}

inline text::Tokenizer tiny_tokenizer(const std::string& name) { return text::Tokenizer::load(fixture("text") / name); }

// The same, with this in place of its tokenizer_config.json.
inline text::Tokenizer configured_tokenizer(const std::string& name, std::string_view config) {
  const TemporaryFolder folder;
  std::filesystem::copy(fixture("text") / name / "tokenizer.json", folder.path());
  folder.write("tokenizer_config.json", config);
  return text::Tokenizer::load(folder.path());
}

inline std::string repeated(std::string_view unit, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += unit;
  return text;
}

}  // namespace quire::testing
