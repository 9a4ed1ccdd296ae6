#pragma once

#include <filesystem>
#include <functional>
#include <string>

// A voice's source is FILE.onnx, or OWNER/NAME:TAG with an optional @REVISION. Its settings lie beside it.
namespace quire::hub {

// Whether the source has one of those forms.
bool names_a_voice(const std::string& source);

struct VoiceFile {
  std::filesystem::path path;
  std::string origin;  // for messages
};

// Gets the ONNX file, of which only the settings may be on disk yet. It may throw.
using VoiceCheck = std::function<void(const VoiceFile&)>;

// Downloads what is missing, and with `thorough` what fails its checksum. A voice that is whole in the cache touches no
// network.
VoiceFile fetch_voice(const std::string& source, bool thorough, const VoiceCheck& check);

}  // namespace quire::hub
