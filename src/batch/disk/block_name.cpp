#include "batch/disk/block_name.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <charconv>

namespace quire::batch {
namespace {

// Raise it when the layout of a block's file changes. Older files are then never asked for, and age out.
constexpr int kBlockFormatVersion = 1;

constexpr std::array<std::string_view, execution::kBlockKinds.size()> kBlockSuffixes{".full", ".window", ".state"};

PrefixDigest sha256_of(std::string_view bytes) {
  PrefixDigest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return digest;
}

}  // namespace

PrefixDigest digest_of_start(std::string_view model_identity, std::string_view tenant, bool is_long) {
  return sha256_of(fmt::format("quire prefix blocks {}\n{}\n{}\n{}{}", kBlockFormatVersion, is_long, tenant.size(),
                               tenant, model_identity));
}

PrefixDigest digest_after(const PrefixDigest& before, std::span<const Token> block_tokens) {
  std::string bytes(before.begin(), before.end());
  bytes.append(reinterpret_cast<const char*>(block_tokens.data()), block_tokens.size_bytes());
  return sha256_of(bytes);
}

std::string BlockName::file_name() const {
  return fmt::format("{:02x}{}", fmt::join(prefix, ""), kBlockSuffixes.at(static_cast<std::size_t>(kind)));
}

std::optional<BlockName> BlockName::of_file(std::string_view file_name) {
  BlockName name{};
  if (file_name.size() < 2 * name.prefix.size()) return std::nullopt;
  for (std::size_t at = 0; at < name.prefix.size(); ++at)
    std::from_chars(file_name.data() + 2 * at, file_name.data() + 2 * at + 2, name.prefix[at], 16);
  for (const execution::BlockKind kind : execution::kBlockKinds) {
    name.kind = kind;
    if (name.file_name() == file_name) return name;
  }
  return std::nullopt;
}

}  // namespace quire::batch
