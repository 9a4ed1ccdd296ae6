#include <algorithm>
#include <array>

#include "accel/cpu/kernels.h"
#include "base/error.h"

#if defined(__x86_64__)
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace quire::accel {
namespace cpu {

extern const Kernels kPortableKernels, kAvx2Kernels, kAvx512Kernels, kNeonKernels;
const Kernels& amx_kernels();

namespace {

struct KernelSet {
  Isa isa;
  const Kernels* kernels;
};

#if defined(__x86_64__)
// Linux kills a process that uses the tile registers without permission. One request covers all of its threads.
bool obtain_amx() {
  constexpr unsigned kAmxInt8 = 1U << 25;
  constexpr long kTileData = 18;
  std::array<unsigned, 4> features{};
  __get_cpuid_count(7, 0, &features[0], &features[1], &features[2], &features[3]);
  return (features[3] & kAmxInt8) != 0 && syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, kTileData) == 0;
}
#endif

std::vector<KernelSet> runnable_sets() {
  std::vector<KernelSet> sets{{Isa::portable, &kPortableKernels}};
#if defined(__x86_64__)
  std::array<unsigned, 4> features{};
  __get_cpuid(1, &features[0], &features[1], &features[2], &features[3]);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (features[2] & bit_F16C) != 0) {
    sets.push_back({Isa::avx2, &kAvx2Kernels});
  }
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    sets.push_back({Isa::avx512, &kAvx512Kernels});
    if (obtain_amx()) sets.push_back({Isa::amx, &amx_kernels()});
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) sets.push_back({Isa::neon, &kNeonKernels});
#endif
  return sets;
}

}  // namespace

const Kernels& kernels_for(Isa isa) {
  const std::vector<KernelSet> sets = runnable_sets();
  const auto found = std::ranges::find(sets, isa, &KernelSet::isa);
  if (found == sets.end()) {
    reject("this processor cannot run the {} kernels: the fastest that it has are {}", name_of(isa),
           name_of(sets.back().isa));
  }
  return *found->kernels;
}

StreamPrefetch best_stream_prefetch() {
#if defined(__x86_64__)
  if (__builtin_cpu_is("intel")) return StreamPrefetch::all;
  if (__builtin_cpu_supports("avx512f")) return StreamPrefetch::grids;
#endif
  return StreamPrefetch::none;
}

}  // namespace cpu

std::string_view name_of(Isa isa) {
  return std::array{"portable", "avx2", "avx512", "amx", "neon"}[static_cast<int>(isa)];
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  for (const cpu::KernelSet& set : cpu::runnable_sets()) isas.push_back(set.isa);
  return isas;
}

}  // namespace quire::accel
