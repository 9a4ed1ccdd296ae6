#include <cstdlib>

#include "audio/codec/links.h"
#include "audio/codec/mp4.h"
#include "fuzz/target.h"

namespace quire::fuzz {

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  const std::string page = "OggS\0\2"s + std::string(20, '\0') + "\1\2ab";
  return {"RIFF\x18\0\0\0WAVEfmt \2\0\0\0abdata\2\0\0\0abRIFF\0\0\0\0"s,
          "FORM\0\0\0\0AIFFSSND\0\0\0\0abcd"s,
          "caff\0\1\0\0data\0\0\0\0\0\0\0\2ab"s,
          "ID3\4\0\0\0\0\0\1xfLaC\0\0\0\x22sounds fLaC\0\0\0\x22"s,
          page + page,
          "\0\0\0\10ftyp\0\0\0\10mdat\0\0\0\0moov\0\0\0\0trak\0\0\0\x14stsz\0\0\0\0\0\0\0\1\0\0\0\7"s};
}

// Each link must move on, and nothing may be read beyond the file.
void run(std::string_view input) {
  const audio::Recording recording{input.size(), [input](Bytes offset, void* out, std::size_t count) {
                                     if (offset > input.size() || count > input.size() - offset) std::abort();
                                     input.copy(static_cast<char*>(out), count, offset);
                                   }};
  for (Bytes start = 0; start < recording.size;) {
    const audio::Link link = audio::link_at(recording, start);
    if (link.end <= start || link.end > recording.size) std::abort();
    if (audio::mp4_index(link.file).box_bytes > link.file.size) std::abort();
    audio::bytes_at(link.file, 0, link.file.size);
    start = link.end;
  }
}

}  // namespace quire::fuzz
