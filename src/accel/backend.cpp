#include "accel/backend.h"

#include "accel/board/board.h"
#include "accel/cpu/cpu_backend.h"

namespace quire::accel {

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  if (options.kind == BackendKind::board) return board::open(options);
  return std::make_unique<cpu::CpuBackend>(options);
}

}  // namespace quire::accel
