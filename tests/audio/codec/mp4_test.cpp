#include "audio/codec/mp4.h"

#include <gtest/gtest.h>

#include "audio/codec/header_memory.h"
#include "support/errors.h"

namespace quire::audio {
namespace {

std::string big_endian_words(std::initializer_list<std::uint32_t> words) {
  std::string bytes;
  for (const std::uint32_t word : words) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

std::string mp4_box(const char* type, const std::string& body) {
  return big_endian_words({static_cast<std::uint32_t>(8 + body.size())}) + type + body;
}

std::string mp4_track(std::uint32_t samples, std::uint32_t sample_size, std::uint32_t ticks) {
  const std::string tables = mp4_box("stts", big_endian_words({0, 1, samples, ticks})) +
                             mp4_box("stsz", big_endian_words({0, sample_size, samples}));
  return mp4_box("trak", mp4_box("mdia", mp4_box("minf", mp4_box("stbl", tables))));
}

Recording mp4_file(const std::string& boxes) { return Recording::in_memory(mp4_box("ftyp", "isom") + boxes); }

TEST(Mp4, CountsTheFramesOfAllTracksAndFragments) {
  const std::string movie = mp4_box("moov", mp4_track(100, 0, 1) + mp4_track(20, 32, 160));
  const std::string fragment = mp4_box("moof", mp4_box("traf", mp4_box("trun", big_endian_words({0, 3}))));
  const std::string media = mp4_box("mdat", mp4_track(9999, 0, 1));
  const Mp4Index index = mp4_index(mp4_file(movie + fragment + media + fragment));
  EXPECT_EQ(index.frames, 126);
  EXPECT_EQ(index.box_bytes, movie.size() + 2 * fragment.size());
}

TEST(Mp4, CountsUncompressedSoundInFramesOf1024Samples) {
  EXPECT_EQ(mp4_index(mp4_file(mp4_box("moov", mp4_track(48000 * 3600, 4, 1)))).frames, 168750);
}

TEST(Mp4, ReadsABoxWithALongOrWrongLength) {
  const std::string track = mp4_track(7, 0, 1024);
  const std::string wide =
      big_endian_words({1}) + "moov" + big_endian_words({0, static_cast<std::uint32_t>(16 + track.size())});
  for (const std::string& header : {wide, big_endian_words({0}) + "moov", big_endian_words({UINT32_MAX}) + "moov"}) {
    EXPECT_EQ(mp4_index(mp4_file(header + track)).frames, 7);
  }
}

TEST(Mp4, AnIndexIsAnnouncedOrRefused) {
  const Recording file = mp4_file(mp4_box("moov", mp4_track(1 << 20, 32, 160)));
  std::vector<Bytes> announced;
  EXPECT_EQ(header_memory(file, 48 * kMiB, [&](Bytes bytes) { announced.push_back(bytes); }), 40 * kMiB);
  EXPECT_EQ(announced, std::vector<Bytes>{40 * kMiB});
  EXPECT_ERROR(header_memory(file, 32 * kMiB), "header and index");
}

}  // namespace
}  // namespace quire::audio
