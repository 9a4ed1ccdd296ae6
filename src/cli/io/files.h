#pragma once

#include <filesystem>

#include "audio/vad/speech_detector.h"
#include "base/file.h"

// The files that commands read, and the folders that they write in. Every failure is an Error that names the file.
namespace quire::cli {

// "-" is standard input.
File open_input(const std::string& name);

void make_folder(const std::filesystem::path& path);

// At most `most` samples from the start of a recording, at Whisper's rate.
audio::Samples read_recording(const std::filesystem::path& path, std::size_t most, const audio::VadModel& model);

}  // namespace quire::cli
