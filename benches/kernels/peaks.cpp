#include "peaks.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstring>

#include "base/pages.h"

namespace quire::benches {
namespace {

constexpr int kTrials = 5;
constexpr int kTasksPerThread = 8;

// Of a job whose tasks each do `work`.
template <typename Body>
double best_rate(accel::ThreadPool& pool, int tasks, double work, const Body& body) {
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, body);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, tasks * work / seconds.count());
  }
  return best;
}

// The loops are assembly so that no compiler can spill or drop them. A pass repeats `step` on 12 independent sums.
constexpr int kSums = 12;
constexpr std::int64_t kPasses = 500'000;

#if defined(__x86_64__)
#define EACH_SUM(step) ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr\n"
#define REPEAT(step)                                                                                              \
  [](std::int64_t passes) {                                                                                       \
    asm volatile("vzeroall\n.p2align 6\n1:\n" EACH_SUM(step) "dec %0\njnz 1b\nvzeroupper"                         \
                 : "+r"(passes)                                                                                   \
                 :                                                                                                \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                   "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                                                  \
  }

// The tile registers have room for six sums, each of which a pass visits twice.
void repeat_tile_products(std::int64_t passes) {
  std::array<std::uint8_t, 64> shapes{1};
  for (int tile = 0; tile < 8; ++tile) {
    shapes.at(16 + 2 * tile) = 64;  // bytes in a row
    shapes.at(48 + tile) = 16;      // rows
  }
  asm volatile(
      "ldtilecfg %1\n1:\n.irp sum,0,1,2,3,4,5,0,1,2,3,4,5\ntdpbusd %%tmm7, %%tmm6, %%tmm\\sum\n.endr\n"
      "dec %0\njnz 1b\ntilerelease"
      : "+r"(passes)
      : "m"(shapes)
      : "cc");
}
#elif defined(__aarch64__)
#define EACH_SUM(step) ".irp sum,16,17,18,19,20,21,22,23,24,25,26,27\n" step "\n.endr\n"
#define REPEAT(step)                                                                                                \
  [](std::int64_t passes) {                                                                                         \
    asm volatile(".arch armv8.2-a+dotprod\nmovi v0.4s, 0\n" EACH_SUM("movi v\\sum\\().4s, 0") "1:\n" EACH_SUM(      \
                     step) "subs %0, %0, 1\nb.ne 1b"                                                                \
                 : "+r"(passes)                                                                                     \
                 :                                                                                                  \
                 : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27"); \
  }
#endif

struct PeakLoops {
  int lanes = 0;  // of 32 bits; an int8 step makes 4 products in each
  void (*int8)(std::int64_t passes) = nullptr;
  void (*fp32)(std::int64_t passes) = nullptr;
  int int8_vectors = 1;  // that a step works on
};

PeakLoops loops_for(accel::Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case accel::Isa::avx2:
      // Sums kept in 16 bits, and never widened.
      return {8, REPEAT("vpmaddubsw %%ymm15, %%ymm14, %%ymm12\nvpaddw %%ymm12, %%ymm\\sum, %%ymm\\sum"),
              REPEAT("vfmadd231ps %%ymm15, %%ymm14, %%ymm\\sum")};
    case accel::Isa::avx512:
      return {16, REPEAT("vpdpbusd %%zmm15, %%zmm14, %%zmm\\sum"), REPEAT("vfmadd231ps %%zmm15, %%zmm14, %%zmm\\sum")};
    case accel::Isa::amx:
      return {16, repeat_tile_products, loops_for(accel::Isa::avx512).fp32, 16 * 16};
#elif defined(__aarch64__)
    case accel::Isa::neon:
      return {4, REPEAT("sdot v\\sum\\().4s, v0.16b, v0.16b"), REPEAT("fmla v\\sum\\().4s, v0.4s, v0.4s")};
#endif
    default:
      return {};
  }
}

// One load from each cache line brings all of it in, so the width of the registers does not matter.
template <int kStreams>
void touch_lines(const std::byte* first, Bytes bytes) {
  const Bytes length = bytes / kStreams;
  for (const std::byte* line = first; line < first + length; line += 64) {
#pragma GCC unroll 8
    for (int stream = 0; stream < kStreams; ++stream) {
      static_cast<void>(*reinterpret_cast<const volatile char*>(line + stream * length));
    }
  }
}

}  // namespace

double read_bandwidth(accel::ThreadPool& pool) {
  // Not a power of two, which would put a task's streams in the same cache sets.
  constexpr Bytes kTaskBytes = 8 * kMiB + 8 * 9 * 64;
  const int tasks = std::max(64, kTasksPerThread * pool.size());
  const Pages memory(tasks * kTaskBytes, Pages::Size::huge);
  pool.run(tasks, [&](int task, int) { std::memset(memory.data() + task * kTaskBytes, 1, kTaskBytes); });
  // Some processors read faster from several places at once.
  double best = 0;
  for (const auto touch : {touch_lines<1>, touch_lines<2>, touch_lines<4>, touch_lines<8>}) {
    const auto read = [&](int task, int) { touch(memory.data() + task * kTaskBytes, kTaskBytes); };
    best = std::max(best, best_rate(pool, tasks, kTaskBytes, read));
  }
  return best;
}

Peaks measure_peaks(accel::ThreadPool& pool, accel::Isa isa) {
  const PeakLoops loops = loops_for(isa == accel::Isa::portable ? accel::supported_isas().back() : isa);
  const auto rate = [&](void (*loop)(std::int64_t), double products) {
    if (loop == nullptr) return 0.0;
    return best_rate(pool, kTasksPerThread * pool.size(), products * kSums * kPasses, [&](int, int) { loop(kPasses); });
  };
  return {rate(loops.int8, 4 * loops.lanes * loops.int8_vectors), rate(loops.fp32, loops.lanes), read_bandwidth(pool)};
}

}  // namespace quire::benches
