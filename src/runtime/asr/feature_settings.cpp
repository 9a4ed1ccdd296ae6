#include "runtime/asr/feature_settings.h"

#include <nlohmann/json.hpp>

namespace quire::runtime {

void require_feature_settings(const ModelSource& source, const char* file,
                              std::initializer_list<std::pair<const char*, double>> required) {
  const nlohmann::json whole = source.settings(file);
  // A processor's file has them in a section of their own.
  const nlohmann::json settings = whole.value("feature_extractor", whole);
  for (const auto& [key, value] : required) {
    if (settings.contains(key) && settings.at(key) != value)
      reject("{}: {} must be {}", (source.path() / file).native(), key, value);
  }
}

}  // namespace quire::runtime
