#pragma once

#include <string>
#include <string_view>

namespace quire::runtime {

// What a model does, and so which routes and commands can use it.
enum class ModelKind { text, asr, embedding, rerank, voice };

// As messages and /v1/models show it.
constexpr std::string_view name_of(ModelKind kind) {
  switch (kind) {
    case ModelKind::text:
      return "text";
    case ModelKind::asr:
      return "speech";
    case ModelKind::embedding:
      return "embedding";
    case ModelKind::rerank:
      return "rerank";
    case ModelKind::voice:
      return "voice";
  }
  return {};
}

// "a text", "an embedding".
inline std::string with_article(ModelKind kind) {
  return (kind == ModelKind::embedding ? "an " : "a ") + std::string(name_of(kind));
}

}  // namespace quire::runtime
