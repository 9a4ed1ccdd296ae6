#pragma once

#include <memory>

#include "accel/backend.h"

// The backend on a Vulkan compute device.
namespace quire::accel::board {

// Takes the device's lock, and holds it for as long as the backend lives.
std::unique_ptr<Backend> open(const BackendOptions& options);

// False only for a card with memory of its own. Takes no lock, and needs no device.
bool shares_host_memory(const BoardOptions& options);

}  // namespace quire::accel::board
