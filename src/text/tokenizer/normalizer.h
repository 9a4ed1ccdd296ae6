#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/rewrite.h"

namespace quire::text {

// The "normalizer" of tokenizer.json.
class Normalizer {
 public:
  explicit Normalizer(const nlohmann::json& settings);

  std::string operator()(std::string_view text) const;

 private:
  std::vector<Rewrite> steps_;
};

}  // namespace quire::text
