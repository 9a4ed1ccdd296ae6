#pragma once

#include "accel/backend.h"

// How things lie in device memory. No size depends on the device, so a pool can be checked without opening one.
namespace quire::accel::board {

// The least range of a storage binding that Vulkan allows a device to have.
inline constexpr Bytes kBindingBytes = 128 * kMiB;
inline constexpr Bytes kStagingBytes = 8 * kMiB;
inline constexpr Bytes kScratchBytes = 8 * kMiB;
// What the pool holds before any model.
inline constexpr Bytes kCommonBytes = kStagingBytes + kScratchBytes;

// A workgroup's columns, and a tile's rows and depth: see shaders/tile.glsl.
inline constexpr int kLanes = 64;
inline constexpr int kTileRows = 32;
inline constexpr int kTileDepth = 32;

// Windows of speech whose cross-attention K/V stay on the device together.
inline constexpr int kResidentWindows = 4;

// What the pool charges for one allocation: whole pages, of the largest size that boards have.
constexpr Bytes pool_charge(Bytes bytes) { return round_up(bytes, 16 * kKiB); }

// Floats from one row to the next, so that a binding may start at any row on any device.
constexpr int device_stride(int columns) { return round_up(columns, 64); }
constexpr Bytes row_bytes(int columns) { return device_stride(columns) * sizeof(float); }

constexpr int padded_depth(int inputs) { return round_up(inputs, kTileDepth); }
// The biases and weights of kLanes outputs: see shaders/projection.glsl.
constexpr Bytes panel_bytes(int inputs) { return Bytes(1 + padded_depth(inputs) / 4) * kLanes * 8; }
// A slab is as many whole panels as one binding reaches.
constexpr int slab_outputs(int inputs) { return static_cast<int>(kBindingBytes / panel_bytes(inputs)) * kLanes; }
constexpr Bytes slab_bytes(int inputs, int outputs) { return divide_up(outputs, kLanes) * panel_bytes(inputs); }
constexpr Bytes norm_bytes(int inputs) { return 2 * sizeof(float) * inputs; }

// One layer's K and V of one window, in fp16.
constexpr Bytes cross_bytes(const execution::KvLayout& layout, int keys) {
  return Bytes(keys) * 2 * layout.kv_heads * layout.head_size * 2;
}

// Each refuses what the board cannot hold.
void check_limits(const LinearSpec& spec);
Bytes linear_charge(const LinearSpec& spec);
int cross_slots(const BoardOptions& options, const execution::KvLayout& layout);

}  // namespace quire::accel::board
