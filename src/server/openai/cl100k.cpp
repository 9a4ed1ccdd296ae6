#include "server/openai/cl100k.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "server/body/base64.h"

namespace quire::server {
namespace {

// tiktoken names a cached file by the SHA-1 of its address.
constexpr const char* kCl100kFileName = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4";
constexpr Bytes kCl100kFileBytes = 1'681'126;
constexpr std::string_view kCl100kSha256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7";

std::filesystem::path tiktoken_cache_folder() {
  for (const char* variable : {"TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR"}) {
    if (const char* folder = std::getenv(variable)) return folder;
  }
  std::error_code none;
  return std::filesystem::temp_directory_path(none) / "data-gym-cache";
}

std::string sha256_in_hex(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

// Anybody may write to the temporary folder. So opening must not wait, as it would for a pipe, and only the hash is
// trusted.
std::optional<Cl100k> Cl100k::from_tiktoken_cache(const Reserver& reserve) {
  const std::filesystem::path path = tiktoken_cache_folder() / kCl100kFileName;
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  const File file(descriptor, "tiktoken's cl100k_base");
  if (file.size() != kCl100kFileBytes) return std::nullopt;
  reserve(kCl100kFileBytes + kSize * sizeof(std::size_t));
  std::string bytes(kCl100kFileBytes, '\0');
  file.read_at(0, bytes.data(), bytes.size());
  if (sha256_in_hex(bytes) != kCl100kSha256) return std::nullopt;
  return Cl100k(std::move(bytes));
}

Cl100k::Cl100k(std::string file) : file_(std::move(file)), line_starts_(kSize) {
  for (Token token = 1; token < kSize; ++token) line_starts_[token] = file_.find('\n', line_starts_[token - 1]) + 1;
}

std::string Cl100k::bytes_of(Token token) const {
  const std::size_t start = line_starts_.at(token);
  return from_base64(file_.substr(start, file_.find(' ', start) - start)).value_or("");
}

}  // namespace quire::server
