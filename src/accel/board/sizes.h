#pragma once

#include <array>

#include "accel/device_head.h"

// How things lie in device memory. No size depends on the device, so a pool can be checked without opening one.
namespace quire::accel::board {

// The least range of a storage binding that Vulkan allows a device to have.
inline constexpr Bytes kBindingBytes = 128 * kMiB;
// The most by which it may ask a binding to be aligned.
inline constexpr Bytes kBindingAlignment = 256;
inline constexpr Bytes kStagingBytes = 8 * kMiB;
inline constexpr Bytes kScratchBytes = 8 * kMiB;
// What the pool holds before any model.
inline constexpr Bytes kCommonBytes = kStagingBytes + kScratchBytes;
// And beside that, where it keeps whole steps. A sequence takes 8 bytes for each block.
inline constexpr Bytes kTableBytes = 2 * kMiB;

// Most workgroups' invocations, and a tile's rows: see shaders/product/tile.glsl.
inline constexpr int kLanes = 64;
inline constexpr int kTileRows = 32;

// Windows of speech whose cross-attention K/V stay on the device together.
inline constexpr int kResidentWindows = 4;

// What the pool charges for one allocation: whole pages, of the largest size that boards have.
constexpr Bytes pool_charge(Bytes bytes) { return round_up(bytes, 16 * kKiB); }

// Floats from one row to the next, so that a binding may start at any row on any device.
constexpr int device_stride(int columns) { return round_up(columns, 64); }
constexpr Bytes row_bytes(int columns) { return device_stride(columns) * sizeof(float); }

// Of a row of shortlists: see shaders/step/shortlist.glsl.
inline constexpr int kListColumns = 2 + 2 * (3 + 2 * kLongestShortlist);

Bytes constants_bytes(std::span<const Constant> constants);
std::array<Constant, 3> constants_of(const HeadSpec& head);

// One layer's K and V of one window, in fp16.
constexpr Bytes cross_bytes(const execution::KvLayout& layout, int keys) {
  return Bytes(keys) * 2 * layout.kv_heads * layout.head_size * 2;
}

// Refuses a mask that the model cannot have.
int cross_slots(const BoardOptions& options, const execution::KvLayout& layout);

}  // namespace quire::accel::board
