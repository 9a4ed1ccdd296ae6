#include "models/weights/checkpoint.h"

#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "models/weights/safetensors.h"
#include "support/errors.h"
#include "support/files.h"

namespace quire::models {
namespace {

class CheckpointFile : public ::testing::Test {
 protected:
  // A file of one tensor with two BF16 values.
  std::filesystem::path write(const std::string& tensor, const std::string& values) const {
    return write_file(R"({")" + tensor + R"(":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}})", values);
  }

  // It was last written an hour ago.
  std::filesystem::path write_file(const std::string& header, const std::string& values) const {
    std::string length(8, '\0');
    length[0] = static_cast<char>(header.size());
    std::filesystem::path path = folder.write("model.safetensors", length + header + values);
    last_write_time(path, last_write_time(path) - std::chrono::hours(1));
    return path;
  }

  Checkpoint open() const { return {folder.path(), read_safetensors(folder.path(), backend->math()), *backend}; }

  const testing::TemporaryFolder folder;
  const std::unique_ptr<accel::Backend> backend = accel::make_backend({.precision = execution::Precision::fp16});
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

TEST_F(CheckpointFile, IsRefusedWhenAScaleMakesAnFp8WeightOverflow) {
  // The one E4M3 value is 256, and its scale is in BF16.
  const auto weight_scaled_by = [this](const std::string& scale) {
    write_file(R"({"w":{"dtype":"F8_E4M3","shape":[1,1],"data_offsets":[0,1]},)"
               R"("w_scale_inv":{"dtype":"BF16","shape":[1],"data_offsets":[1,3]}})",
               "\x78" + scale);
    float weight = 0;
    open().matrix("w", 1, 1).read(0, 1, &weight);
    return weight;
  };
  EXPECT_EQ(weight_scaled_by("\x80\x3F"), 256);
  EXPECT_ERROR(weight_scaled_by("\x80\x43"), "w holds 65536 at index 0, which overflows fp16 weights");
  EXPECT_ERROR(weight_scaled_by("\x80\x7E"), "w holds infinity at index 0");
}

TEST_F(CheckpointFile, IsRefusedWhenAScaleMakesAnMxfp4WeightOverflow) {
  // Each E2M1 value is 1, and the scale is 2^(exponent - 127).
  const auto weight_scaled_by = [this](char exponent) {
    write_file(R"({"w_blocks":{"dtype":"U8","shape":[1,1,1,16],"data_offsets":[0,16]},)"
               R"("w_scales":{"dtype":"U8","shape":[1,1,1],"data_offsets":[16,17]}})",
               std::string(16, '\x22') + exponent);
    std::vector<float> weights(32);
    open().mxfp4_stack("w", 1, 1, 32).read(0, 1, weights.data());
    return weights.front();
  };
  EXPECT_EQ(weight_scaled_by('\x8E'), 32768);
  EXPECT_ERROR(weight_scaled_by('\x8F'), "w_blocks holds 65536 at index 0, which overflows fp16 weights");
}

}  // namespace
}  // namespace quire::models
