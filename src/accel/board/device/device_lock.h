#pragma once

#include <string>

#include "base/file.h"

namespace quire::accel::board {

// Keeps other processes off the device until the file is closed, which the kernel does however this one ends.
// When another holds it, says who, and either waits or throws.
File lock_device(const std::string& path, bool wait);

}  // namespace quire::accel::board
