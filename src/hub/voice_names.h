#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// What the names of Piper's voices and of their files say.
namespace quire::hub {

bool has_onnx_extension(std::string_view name);

// Whether it has the form LANGUAGE_REGION-SPEAKER-QUALITY, as en_US-ljspeech-medium has, or names an ONNX file.
bool is_voice_tag(std::string_view tag);

// The file's name, without its folders and its extension.
std::string voice_stem_of(const std::string& name);

inline std::string settings_file_of(const std::string& name) { return name + ".json"; }

// Where rhasspy/piper-voices has the voice of a tag.
std::string usual_voice_file(const std::string& tag);

// The ONNX file that a tag means: by its whole name, or by its stem in any folder.
std::optional<std::string> choose_voice(std::span<const std::string> names, std::string_view tag);

}  // namespace quire::hub
