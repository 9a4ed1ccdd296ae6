#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

struct TokenizerFile;

// The "normalizer" of tokenizer.json.
class Normalizer {
 public:
  explicit Normalizer(const nlohmann::json& settings);

  std::string operator()(std::string_view text) const;

 private:
  std::vector<std::function<std::string(std::string)>> steps_;
};

// The "decoder" of tokenizer.json, as what it makes of each token by itself.
class TokenDecoder {
 public:
  TokenDecoder(const TokenizerFile& file, bool byte_level);

  std::string bytes_of(std::string_view spelling) const;
  bool drops_leading_space() const { return drops_leading_space_; }

 private:
  std::vector<std::function<std::string(std::string)>> steps_;
  bool drops_leading_space_ = false;
};

}  // namespace quire::text
