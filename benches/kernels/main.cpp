// Times the kernels as shares of this machine's peaks, through the backend's interface. It takes --threads=N,
// --isa=NAME and Google Benchmark's own options, such as --benchmark_filter=linear.
//
// It first measures three peaks with the same threads, each the best of five trials. The int8 and the fp32 peak are
// multiply-adds on independent sums in registers, and AVX2's leaves out the widening of its 16-bit sums. The peak of
// reads is one load from each cache line of at least 512 MiB, in the best of 1, 2, 4 and 8 streams a thread.
//
// Each case reports GMAC/s with its share of the matching peak (%arithmetic), and GB/s of weights or K/V with its share
// of the reads (%memory). Norms, rounding, activations and the softmax count in the time but not in the work.
// Successive calls go through 192 MiB of weights or K/V, which few caches can hold. Whisper's layers go through only
// 18 MiB, as in whisper-base's encoder, and the encoder's attention has one input.

#include <benchmark/benchmark.h>

#include <charconv>
#include <chrono>
#include <cstdio>
#include <string_view>

#include "base/error.h"
#include "base/host.h"
#include "cases.h"
#include "peaks.h"

namespace quire::benches {
namespace {

struct Settings {
  int threads = usable_processors();
  accel::Isa isa = accel::supported_isas().back();
  bool only_bandwidth = false;
};

Settings parse_settings(std::span<char*> arguments) {
  Settings settings;
  for (const std::string_view argument : arguments) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    bool understood = false;
    if (argument == "--read-bandwidth") {
      understood = settings.only_bandwidth = true;
    } else if (argument.starts_with("--threads=")) {
      const auto [end, error] = std::from_chars(value.begin(), value.end(), settings.threads);
      understood = error == std::errc{} && end == value.end() && settings.threads >= 1;
    } else if (argument.starts_with("--isa=")) {
      for (const accel::Isa isa : accel::supported_isas()) {
        if (name_of(isa) != value) continue;
        settings.isa = isa;
        understood = true;
      }
    }
    if (!understood) {
      reject("cannot use {}: expected --threads=N, --isa= with a set that this processor has, or --read-bandwidth",
             argument);
    }
  }
  return settings;
}

// Keeps one family's weights at a time, across its cases and the library's trial runs of each.
class Runner {
 public:
  Runner(const Settings& settings, const Peaks& peaks) : settings_(settings), peaks_(peaks) {}

  void measure(benchmark::State& state, const Family& family) {
    if (family_ != &family) {
      operation_for_ = nullptr;
      backend_ = accel::make_backend({.threads = settings_.threads, .isa = settings_.isa});
      operation_for_ = family.set_up(*backend_);
      family_ = &family;
    }
    const Operation operation = operation_for_(static_cast<int>(state.range(0)));
    operation.run(calls_++);
    const auto start = std::chrono::steady_clock::now();
    while (state.KeepRunning()) operation.run(calls_++);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

    const double calls_per_second = state.iterations() / seconds.count();
    const double products = (operation.int8_products + operation.fp32_products) * calls_per_second;
    const double peak = operation.int8_products > 0 ? peaks_.int8_products : peaks_.fp32_products;
    const double bytes = operation.bytes_read * calls_per_second;
    state.counters["GMAC/s"] = products / 1e9;
    if (peak > 0) state.counters["%arithmetic"] = 100 * products / peak;
    state.counters["GB/s"] = bytes / 1e9;
    state.counters["%memory"] = 100 * bytes / peaks_.bytes_read;
  }

 private:
  Settings settings_;
  Peaks peaks_;
  const Family* family_ = nullptr;
  std::unique_ptr<accel::Backend> backend_;
  std::function<Operation(int rows)> operation_for_;
  std::int64_t calls_ = 0;
};

Peaks announce_peaks(const Settings& settings) {
  accel::ThreadPool pool(settings.threads);
  const Peaks peaks = measure_peaks(pool, settings.isa);
  benchmark::AddCustomContext("kernels", fmt::format("{}, {} threads", name_of(settings.isa), settings.threads));
  benchmark::AddCustomContext(
      "peaks", fmt::format("int8 {:.0f} GMAC/s, fp32 {:.0f} GMAC/s, reads {:.1f} GB/s", peaks.int8_products / 1e9,
                           peaks.fp32_products / 1e9, peaks.bytes_read / 1e9));
  return peaks;
}

void run(const Settings& settings) {
  if (settings.only_bandwidth) {
    accel::ThreadPool pool(settings.threads);
    std::printf("%.0f\n", read_bandwidth(pool));
    return;
  }
  Runner runner(settings, announce_peaks(settings));
  const std::vector<Family> families = kernel_families();
  for (const Family& family : families) {
    auto* cases = benchmark::RegisterBenchmark(family.name.c_str(),
                                               [&](benchmark::State& state) { runner.measure(state, family); });
    cases->ArgName("rows")->UseRealTime()->Unit(benchmark::kMicrosecond);
    for (const int rows : family.rows) cases->Arg(rows);
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace quire::benches

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    quire::benches::run(quire::benches::parse_settings({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
