#pragma once

#include <cstdint>

namespace quire::server {

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t generated_tokens = 0;
  double audio_seconds = 0;

  Usage& operator+=(const Usage& more) {
    prompt_tokens += more.prompt_tokens;
    cached_tokens += more.cached_tokens;
    generated_tokens += more.generated_tokens;
    audio_seconds += more.audio_seconds;
    return *this;
  }
};

}  // namespace quire::server
