#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "execution/formats.h"

namespace quire::accel {

enum class Isa { portable, avx2, avx512, neon };

std::string_view name_of(Isa isa);

// Those that this build and this processor can run, the fastest last.
std::vector<Isa> supported_isas();

enum class BackendKind { cpu, board };

struct BackendOptions {
  BackendKind kind = BackendKind::cpu;
  execution::Precision precision = execution::Precision::int8;
  std::optional<int> threads;  // empty: all usable processors
  std::optional<Isa> isa;      // empty: the fastest
};

}  // namespace quire::accel
