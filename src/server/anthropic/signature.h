#pragma once

#include <string>
#include <string_view>

#include "server/body/base64.h"

// A client sends a thinking block back only if it has a signature. Ours proves nothing. It carries the thinking that
// the client asked not to be shown, so that the model still gets that back.
namespace quire::server::anthropic {

inline constexpr std::string_view kSignaturePrefix = "quire:";

inline std::string signature_of(std::string_view hidden_thinking) {
  return std::string(kSignaturePrefix) + to_base64(hidden_thinking);
}

// Empty for another server's signature.
inline std::string thinking_hidden_in(const std::string& signature) {
  if (!signature.starts_with(kSignaturePrefix)) return {};
  return from_base64(signature.substr(kSignaturePrefix.size())).value_or("");
}

}  // namespace quire::server::anthropic
