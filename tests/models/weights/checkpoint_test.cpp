#include "models/weights/checkpoint.h"

#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "models/weights/safetensors.h"
#include "support/errors.h"
#include "support/files.h"

namespace quire::models {
namespace {

class CheckpointFile : public ::testing::Test {
 protected:
  // A file of one tensor with two BF16 values, last written an hour ago.
  std::filesystem::path write(const std::string& tensor, const std::string& values) const {
    const std::string header = R"({")" + tensor + R"(":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}})";
    std::string length(8, '\0');
    length[0] = static_cast<char>(header.size());
    std::filesystem::path path = folder.write("model.safetensors", length + header + values);
    last_write_time(path, last_write_time(path) - std::chrono::hours(1));
    return path;
  }

  Checkpoint open() const { return {folder.path(), read_safetensors(folder.path(), backend->math()), *backend}; }

  const testing::TemporaryFolder folder;
  const std::unique_ptr<accel::Backend> backend = accel::make_backend({});
  const std::string ones = "\x80\x3F\x80\x3F";
  const std::string one_and_minus_infinity = "\x80\x3F\x80\xFF";
};

TEST_F(CheckpointFile, IsRefusedWhenWrittenDuringTheLoad) {
  const std::filesystem::path path = write("gain", ones);
  Checkpoint checkpoint = open();
  EXPECT_EQ(checkpoint.vector("gain", 2), (std::vector<float>{1, 1}));
  folder.write("model.safetensors", read_file(path));
  EXPECT_ERROR(checkpoint.finish_loading(), "changed while it was being loaded");
}

TEST_F(CheckpointFile, MayBeLinkedAndReplacedDuringTheLoad) {
  const std::filesystem::path path = write("gain", ones);
  Checkpoint checkpoint = open();
  permissions(path, std::filesystem::perms::owner_read);
  create_hard_link(path, folder.path() / "link");
  std::filesystem::rename(folder.write("other", "other"), path);
  EXPECT_EQ(checkpoint.vector("gain", 2), (std::vector<float>{1, 1}));
  EXPECT_NO_THROW(checkpoint.finish_loading());
}

TEST_F(CheckpointFile, HasItsUnusedTensorsCheckedButForASavedMask) {
  write("summary.bias", one_and_minus_infinity);
  EXPECT_ERROR(open().finish_loading(), "summary.bias holds infinity at index 1");
  write("h.0.attn.masked_bias", one_and_minus_infinity);
  EXPECT_NO_THROW(open().finish_loading());
}

}  // namespace
}  // namespace quire::models
