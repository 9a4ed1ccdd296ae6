#pragma once

#include <string>

#include "hub/voice_names.h"

namespace quire::runtime {

// "en_US-john-medium", for rhasspy/piper-voices:en_US-john-medium and for voices/en_US-john-medium.onnx.
inline std::string piper_name_in(const std::string& source) {
  const std::string last = source.substr(source.find_last_of(":/") + 1);
  const std::string name = last.substr(0, last.find('@'));
  return hub::has_onnx_extension(name) ? hub::voice_stem_of(name) : name;
}

// By its spelling alone, since a client may have sent it.
inline bool is_spelled_as_piper_voice(const std::string& name) {
  return hub::has_onnx_extension(name) || hub::is_voice_tag(piper_name_in(name));
}

}  // namespace quire::runtime
