#include "accel/board/board.h"
#include "base/error.h"

// Stands in for the rest of this folder in a build without Vulkan.
namespace quire::accel::board {

std::unique_ptr<Backend> open(const BackendOptions&) {
  fail(Fault::unavailable,
       "this quire was built without the board backend: install glslc, libvulkan-dev and a driver such as "
       "mesa-vulkan-drivers, then build it again with -DQUIRE_BOARD=ON");
}

DeviceLimits limits_of_device(const BoardOptions&) { return {}; }

}  // namespace quire::accel::board
