#include "cli/io/files.h"

#include <unistd.h>

#include <spdlog/spdlog.h>

#include <system_error>

#include "audio/channels/downmix.h"
#include "base/error.h"

namespace quire::cli {

File open_input(const std::string& name) {
  return name == "-" ? File(dup(STDIN_FILENO), "standard input") : File::open(name);
}

void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) reject("cannot make the folder {}: {}", path.native(), error.message());
}

audio::Samples read_recording(const std::filesystem::path& path, std::size_t most, const audio::VadModel& model) {
  const auto source = audio::downmix({audio::Recording::in_file(File::open(path))}, model);
  audio::Samples samples;
  try {
    source->read(most, samples);
  } catch (const Error& error) {
    reject("{}: {}", path.native(), error.what());
  }
  for (const std::string& warning : source->warnings().texts()) spdlog::warn("{}: {}", path.native(), warning);
  return samples;
}

}  // namespace quire::cli
