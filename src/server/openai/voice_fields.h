#pragma once

#include <optional>
#include <string>

#include "server/body/fields.h"

// The fields that /v1/audio/speech and the Realtime API share.
namespace quire::server {

inline constexpr int kPcmRate = 24'000;

// A name, or {"id": name}.
inline std::optional<std::string> read_voice_name(const Fields& fields) {
  const Json* voice = fields.find("voice");
  return voice != nullptr && voice->is_object() ? fields.required_object("voice").required_text("id")
                                                : fields.text("voice");
}

inline std::optional<double> read_speed(const Fields& fields) { return fields.number("speed", 0.25, 4); }

}  // namespace quire::server
