#include "execution/safetensors_header.h"

#include <gtest/gtest.h>

#include <random>

#include "support/errors.h"

namespace quire::execution {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kTwoTensors = R"({"__metadata__":{"format":"pt"},)"
                                         R"("a":{"dtype":"BF16","shape":[2,3],"data_offsets":[4,16]},)"
                                         R"("b":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}  )";
constexpr Bytes kTwoTensorsFile = 8 + kTwoTensors.size() + 16;

auto parse_one_tensor(const std::string& fields) {
  return parse_safetensors_header(R"({"w":{)" + fields + "}}", std::nullopt, "m.safetensors");
}

TEST(SafetensorsHeader, OffsetsCountFromTheStartOfTheFile) {
  const auto tensors = parse_safetensors_header(kTwoTensors, kTwoTensorsFile, "m.safetensors");
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors.at("a").dtype, "BF16");
  EXPECT_THAT(tensors.at("a").shape, ::testing::ElementsAre(2, 3));
  EXPECT_EQ(tensors.at("a").offset, 8 + kTwoTensors.size() + 4);
  EXPECT_EQ(tensors.at("a").bytes, 12);
}

TEST(SafetensorsHeader, NamesAFileOfTheWrongLength) {
  EXPECT_ERROR(parse_safetensors_header(kTwoTensors, kTwoTensorsFile - 1, "m"), "m is cut short");
  EXPECT_ERROR(parse_safetensors_header(kTwoTensors, kTwoTensorsFile + 1, "m"), "m is too long");
}

TEST(SafetensorsHeader, ReadsTheLengthPrefix) {
  EXPECT_EQ(safetensors_header_bytes("\x80\x01\0\0\0\0\0\0"sv, "m"), 384);
  EXPECT_ERROR(safetensors_header_bytes("\x80\x01"sv, "m"), "m is cut short");
  EXPECT_ERROR(safetensors_header_bytes("version ", "m"), "Git LFS pointer");
  EXPECT_ERROR(safetensors_header_bytes("<!doctyp", "m"), "m is not a safetensors file");
}

TEST(SafetensorsHeader, RefusesTensorsThatContradictThemselves) {
  EXPECT_ERROR(parse_one_tensor(R"("dtype":"F32","shape":[3],"data_offsets":[0,8])"), "takes 12 bytes, but it has 8");
  EXPECT_ERROR(parse_one_tensor(R"("dtype":"F32","shape":[1],"data_offsets":[4,8])"), "tensor w starts at byte");
  EXPECT_ERROR(parse_one_tensor(R"("dtype":"F32","shape":[1],"data_offsets":[4,0])"), "no valid data_offsets");
  EXPECT_ERROR(parse_one_tensor(R"("dtype":"F32","shape":[-1],"data_offsets":[0,4])"), "no valid shape");
  EXPECT_ERROR(parse_one_tensor(R"("dtype":"Q4","shape":[1],"data_offsets":[0,4])"), "unknown dtype \"Q4\"");
  EXPECT_ERROR(parse_one_tensor(R"("dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0])"),
               "impossibly large");
}

TEST(SafetensorsHeader, WhatSurvivesMutationLiesInsideTheFile) {
  constexpr std::string_view kLetters = "0123456789-.e[]{}\",: ";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string header(kTwoTensors);
    header[random() % header.size()] = kLetters[random() % kLetters.size()];
    try {
      for (const auto& [name, tensor] : parse_safetensors_header(header, kTwoTensorsFile, "m")) {
        EXPECT_LE(tensor.offset + tensor.bytes, kTwoTensorsFile) << header;
      }
      ++accepted;
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::invalid);
    }
  }
  EXPECT_GT(accepted, 0);
}

}  // namespace
}  // namespace quire::execution
