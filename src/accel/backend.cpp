#include "accel/backend.h"

#include "accel/cpu/cpu_backend.h"
#include "base/error.h"

namespace quire::accel {

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  if (options.kind == BackendKind::board) fail(Fault::usage, "this build has no board backend: use --backend cpu");
  return std::make_unique<cpu::CpuBackend>(options);
}

}  // namespace quire::accel
