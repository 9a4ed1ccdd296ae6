#include "text/tokenizer/charsmap.h"

#include <openssl/evp.h>

#include <bit>
#include <cstring>

#include "base/error.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

static_assert(std::endian::native == std::endian::little, "a charsmap's numbers are copied as they are stored");

// The longest in SentencePiece's own rules has 33 bytes.
constexpr std::size_t kMaxCharsmapReplacementBytes = 64;
// The tokenizers library looks a grapheme cluster up as a whole only up to this size.
constexpr std::size_t kMaxWholeClusterBytes = 5;

[[noreturn]] void reject_charsmap(std::string_view cause) {
  reject("the tokenizer's precompiled_charsmap is damaged: {}", cause);
}

std::string decode_charsmap(std::string_view base64) {
  const std::size_t padding = base64.size() - (base64.find_last_not_of('=') + 1);
  std::string bytes(base64.size() / 4 * 3, '\0');
  const bool decoded =
      base64.size() % 4 == 0 && padding <= 2 &&
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(base64.data()), std::ssize(base64)) == std::ssize(bytes);
  if (!decoded) reject_charsmap("it is not base64");
  bytes.resize(bytes.size() - padding);
  return bytes;
}

// The fields of a unit of the double array. A leaf has its top bit set, so its label equals no byte.
std::uint32_t unit_label(std::uint32_t unit) { return unit & 0x800000FF; }
bool unit_has_leaf(std::uint32_t unit) { return (unit & 0x100) != 0; }
std::uint32_t unit_offset(std::uint32_t unit) { return (unit >> 10) << ((unit & 0x200) != 0 ? 8 : 0); }
std::uint32_t leaf_value(std::uint32_t unit) { return unit & 0x7FFFFFFF; }

}  // namespace

// The bytes are the trie's size, the trie, and the replacements.
Charsmap::Charsmap(std::string_view base64) {
  const std::string bytes = decode_charsmap(base64);
  std::uint32_t trie_bytes = 0;
  if (bytes.size() < sizeof trie_bytes) reject_charsmap("it has no header");
  std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
  const std::string_view body = std::string_view(bytes).substr(sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % sizeof(std::uint32_t) != 0 || trie_bytes > body.size()) {
    reject_charsmap(fmt::format("its trie cannot have {} of its {} bytes", trie_bytes, body.size()));
  }
  units_.resize(trie_bytes / sizeof(std::uint32_t));
  std::memcpy(units_.data(), body.data(), trie_bytes);
  replacements_ = body.substr(trie_bytes);
  if (!is_valid_utf8(replacements_)) reject_charsmap("its replacements are not valid UTF-8");
  std::size_t run = 0;
  for (const char byte : replacements_) {
    run = byte == '\0' ? 0 : run + 1;
    if (run > kMaxCharsmapReplacementBytes) {
      reject_charsmap(fmt::format("a replacement is longer than {} bytes", kMaxCharsmapReplacementBytes));
    }
  }
}

std::uint32_t Charsmap::unit_at(std::size_t place) const {
  if (place >= units_.size()) reject_charsmap("a link leads out of its trie");
  return units_[place];
}

// The shortest rule that `text` starts with replaces all of `text`, as in the tokenizers library.
std::optional<std::string_view> Charsmap::replacement_of(std::string_view text) const {
  std::size_t place = unit_offset(units_[0]);
  for (const unsigned char byte : text) {
    if (byte == 0) break;
    place ^= byte;
    const std::uint32_t unit = unit_at(place);
    if (unit_label(unit) != byte) break;
    place ^= unit_offset(unit);
    if (!unit_has_leaf(unit)) continue;
    const std::size_t start = leaf_value(unit_at(place));
    if (start >= replacements_.size() || is_continuation(replacements_[start])) {
      reject_charsmap("a rule leads to no replacement");
    }
    return replacements_.c_str() + start;
  }
  return std::nullopt;
}

std::string Charsmap::operator()(std::string_view text) const {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    std::string_view cluster = text.substr(0, first_grapheme_size(text));
    text.remove_prefix(cluster.size());
    if (const auto whole = cluster.size() <= kMaxWholeClusterBytes ? replacement_of(cluster) : std::nullopt) {
      result += *whole;
      continue;
    }
    while (!cluster.empty()) {
      const std::string_view character = cluster.substr(0, first_character(cluster).size);
      result += replacement_of(character).value_or(character);
      cluster.remove_prefix(character.size());
    }
  }
  return result;
}

}  // namespace quire::text
