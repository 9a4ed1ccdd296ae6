#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "execution/formats.h"

namespace quire::accel {

enum class Isa { portable, avx2, avx512, amx, neon };

std::string_view name_of(Isa isa);

// Those that this build and this processor can run, the fastest last.
std::vector<Isa> supported_isas();

enum class BackendKind { cpu, board };

// As --backend names it.
constexpr std::string_view name_of(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu:
      return "cpu";
    case BackendKind::board:
      return "board";
  }
  return {};
}

// The first two are how the board's products read their operands, and give the same bits. `baseline` is `shared`
// without any of the device's optional features.
enum class BoardShaders { shared, texel, baseline };

// Where the board attends to the KV pool. With `device`, the rest of a decoder's step is there too.
enum class BoardAttention { host, device };

constexpr std::string_view name_of(BoardAttention place) { return place == BoardAttention::host ? "host" : "device"; }

struct BoardOptions {
  Bytes pool = 768 * kMiB;
  std::string lock = "/run/lock/quire-board.lock";
  bool wait = false;                    // for the lock's holder to leave
  std::optional<int> device;            // empty: the most capable
  double timeout_seconds = 120;         // after which a submission's device counts as lost
  bool debug = false;                   // run under Vulkan's validation layer, and fail at its first complaint
  std::optional<BoardShaders> shaders;  // empty: texel in software, else shared
  BoardAttention attention = BoardAttention::host;
  std::uint32_t cross_attention_mask = 0;  // a bit for each decoder layer whose cross-attention is on the device
  bool separate_qkv = false;               // Q, K and V are a submission each
  bool plain_attention = false;            // the host attends by the reference routine
};

struct BackendOptions {
  BackendKind kind = BackendKind::cpu;
  execution::Precision precision = execution::Precision::int8;
  std::optional<int> threads;  // empty: all usable processors
  std::optional<Isa> isa;      // empty: the fastest
  BoardOptions board;

  int chosen_threads() const;
  Isa chosen_isa() const;
};

execution::KvMode default_kv_mode(BackendKind kind, execution::Precision precision);

}  // namespace quire::accel
