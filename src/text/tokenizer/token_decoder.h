#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/rewrite.h"

namespace quire::text {

struct TokenizerFile;

// The "decoder" of tokenizer.json, as what it makes of each token by itself.
class TokenDecoder {
 public:
  TokenDecoder(const TokenizerFile& file, bool byte_level);

  std::string bytes_of(std::string_view spelling) const;
  bool drops_leading_space() const { return drops_leading_space_; }

 private:
  std::vector<Rewrite> steps_;
  bool drops_leading_space_ = false;
};

}  // namespace quire::text
