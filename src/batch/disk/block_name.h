#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/token.h"
#include "execution/cache_shape.h"

namespace quire::batch {

// The SHA-256 of a model, a tenant and all the tokens up to a block boundary. On disk it stands for those, which are
// not stored, so nobody may be able to find two prefixes with one digest.
using PrefixDigest = std::array<std::uint8_t, 32>;

PrefixDigest digest_of_start(std::string_view model_identity, std::string_view tenant, bool is_long);
PrefixDigest digest_after(const PrefixDigest& before, std::span<const Token> block_tokens);

// One block, from one process to the next.
struct BlockName {
  PrefixDigest prefix;  // to the block's end
  execution::BlockKind kind;

  auto operator<=>(const BlockName&) const = default;
  std::string file_name() const;
  static std::optional<BlockName> of_file(std::string_view file_name);
};

// Which blocks are on disk. It answers from memory.
class BlockIndex {
 public:
  virtual ~BlockIndex() = default;
  virtual bool contains(const BlockName& name) const = 0;
};

}  // namespace quire::batch
