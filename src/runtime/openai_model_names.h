#pragma once

#include <optional>
#include <string_view>

#include "runtime/model_kind.h"

// Clients come with OpenAI's model names built in. One that no loaded model has means the first model of its kind.
namespace quire::runtime {

// Such as whisper-1, gpt-transcribe, gpt-4o-mini-transcribe-2025-12-15 and gpt-realtime-whisper.
inline bool is_openai_recognition_name(std::string_view name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  return name == "whisper-1" || (name.starts_with("gpt-") && (has("-transcribe") || has("-whisper")));
}

// Such as gpt-realtime, gpt-4o-realtime-preview and gpt-audio-mini. gpt-realtime-translate does another job.
inline bool is_openai_conversation_name(std::string_view name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  return name.starts_with("gpt-") && (has("-realtime") || has("-audio")) && !has("-translate") && !has("-whisper");
}

// Such as text-embedding-ada-002 and text-embedding-3-small.
inline bool is_openai_embedding_name(std::string_view name) {
  return name == "text-embedding-ada-002" || name.starts_with("text-embedding-3-");
}

// The kind whose first model that name stands for, if any.
inline std::optional<ModelKind> kind_of_openai_name(std::string_view name) {
  if (is_openai_recognition_name(name)) return ModelKind::asr;
  if (is_openai_embedding_name(name)) return ModelKind::embedding;
  return std::nullopt;
}

}  // namespace quire::runtime
