#pragma once

#include <memory>

#include "accel/backend.h"

// The backend on a Vulkan compute device.
namespace quire::accel::board {

// Takes the device's lock, and holds it for as long as the backend lives.
std::unique_ptr<Backend> open(const BackendOptions& options);

// By default, those of the least device that Vulkan allows.
struct DeviceLimits {
  std::optional<Bytes> own_memory;  // of a card that does not share the host's
  std::uint32_t most_allocations = 4096;
};

// Takes no lock, and needs no device.
DeviceLimits limits_of_device(const BoardOptions& options);

struct DeviceSurvey {
  std::string name;
  std::string driver;
  bool runs_in_software;
  bool has_own_memory;
  std::vector<std::string> features;  // as in DeviceUsage
  Bytes memory;
  double read_bytes_per_second;
};

// Takes the lock for a few seconds. It exists only in a build with the board.
DeviceSurvey survey_device(BoardOptions options);

}  // namespace quire::accel::board
