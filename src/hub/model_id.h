#pragma once

#include <string>
#include <string_view>

namespace quire::hub {

// OWNER/NAME[:TAG][@REVISION].
struct ModelId {
  std::string repository;  // OWNER/NAME, or a bare NAME
  std::string revision;
  std::string tag;  // picks a GGUF model or a voice, or is empty

  // Throws `not_found` for what can only be a path.
  static ModelId parse(const std::string& source);
};

// Commits and files are named by their hashes, in lower case.
bool is_hex(std::string_view text, std::size_t digits);

inline constexpr std::size_t kSha1Digits = 40;
inline constexpr std::size_t kSha256Digits = 64;

}  // namespace quire::hub
