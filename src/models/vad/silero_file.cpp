#include "models/vad/silero_file.h"

#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>

// The licence asks to go with every copy of the weights.
asm(".pushsection .rodata\n"
    ".global quire_silero_file\n"
    ".hidden quire_silero_file\n"
    "quire_silero_file: .incbin \"" SILERO_WEIGHTS
    "\"\n"
    ".incbin \"" SILERO_LICENCE
    "\"\n"
    ".popsection");
extern "C" const char quire_silero_file[];

namespace quire::models {

// The build has checked the file's hash, so nothing in it is in doubt.
std::vector<float> silero_tensor(const std::string& name) {
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, quire_silero_file, sizeof header_bytes);
  const char* header = quire_silero_file + sizeof header_bytes;
  const char* data = header + header_bytes;
  const auto [first, end] =
      nlohmann::json::parse(header, data).at(name).at("data_offsets").get<std::pair<std::size_t, std::size_t>>();
  std::vector<float> values((end - first) / sizeof(float));
  std::memcpy(values.data(), data + first, end - first);
  return values;
}

}  // namespace quire::models
