#include "cli/options/board_options.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "cli/options/service_options.h"

namespace quire::cli {

std::string default_for_backend(const accel::BackendOptions& backend, const std::string& source) {
  if (backend.kind != accel::BackendKind::board) return source;
  return source == kDefaultTextModel ? "HuggingFaceTB/SmolLM2-135M-Instruct" : "openai/whisper-tiny";
}

void add_board_sizing_options(Options& options, accel::BackendOptions& backend) {
  using accel::BackendKind;
  accel::BoardOptions& board = backend.board;
  options.value("backend", "NAME", "cpu (default) or board",
                choice_into<BackendKind>(backend.kind, {{"cpu", BackendKind::cpu}, {"board", BackendKind::board}}));
  options.value("board-pool", "SIZE", "Device memory for all models (default 768MiB)", size_into(board.pool));
  options.value(
      "board-attention", "NAME", "host (default), or device: keep the KV pool and each whole step on the board",
      choice_into<accel::BoardAttention>(
          board.attention, {{"host", accel::BoardAttention::host}, {"device", accel::BoardAttention::device}}));
  options.value("board-device", "N", "The Vulkan device's number (default: the most capable)",
                integer_into(board.device, 0, 255));
  options.value("cross-attention-mask", "N", "A bit for each decoder layer whose cross-attention runs on the board",
                [&board](const std::string& text) {
                  board.cross_attention_mask = parse_integer(text, 0, std::numeric_limits<std::uint32_t>::max());
                });
}

void add_board_options(Options& options, accel::BackendOptions& backend) {
  add_board_sizing_options(options, backend);
  accel::BoardOptions& board = backend.board;
  options.value("board-lock", "FILE", fmt::format("Keeps other processes off the device (default {})", board.lock),
                text_into(board.lock));
  options.flag("board-wait", "Wait for the lock when another process holds it", board.wait);
  options.value("board-timeout", "SECONDS", "After which a silent device counts as lost (default 120)",
                number_into(board.timeout_seconds, 0.001, 86'400));
  options.flag("board-debug", "Run under Vulkan's validation layer, and fail at its first complaint", board.debug);
  using enum accel::BoardShaders;
  options.value(
      "board-shaders", "NAME",
      "auto (default), shared or texel: how products read memory; or baseline: nothing beyond Vulkan 1.1",
      choice_into<std::optional<accel::BoardShaders>>(
          board.shaders, {{"auto", std::nullopt}, {"shared", shared}, {"texel", texel}, {"baseline", baseline}}));
  options.flag("no-chain-qkv", "Submit Q, K and V to the board one by one", board.separate_qkv);
  options.flag("no-fused-attention", "With the board, attend to the cache by the plain reference routine",
               board.plain_attention);
}

void complete_board_options(runtime::ServiceOptions& options) {
  using execution::KvMode;
  using execution::Precision;
  const accel::BoardOptions& board = options.backend.board;
  const bool on_board = options.backend.kind == accel::BackendKind::board;
  const bool on_device = board.attention == accel::BoardAttention::device;
  const std::pair<bool, const char*> host_only[]{{board.cross_attention_mask != 0, "--cross-attention-mask"},
                                                 {board.separate_qkv, "--no-chain-qkv"},
                                                 {board.plain_attention, "--no-fused-attention"}};
  for (const auto& [given, flag] : host_only) {
    if (given && !on_board) fail(Fault::usage, "{} needs --backend board", flag);
    if (given && on_device) fail(Fault::usage, "{} needs --board-attention host", flag);
  }
  if (on_device && !on_board) fail(Fault::usage, "--board-attention device needs --backend board");
  if (!on_board) return;

  constexpr const char* kPrecisions = "the board keeps its weights in fp16, int8 or int4";
  if (options.asked_precision == Precision::fp32)
    fail(Fault::usage, "{}, so it cannot be used with --precision fp32", kPrecisions);
  options.backend.precision = options.asked_precision.value_or(Precision::fp16);
  for (const runtime::ModelChoice& model : options.models) {
    if (model.precision == Precision::fp32) fail(Fault::usage, "{}: {}", model.origins.at("precision"), kPrecisions);
    const KvMode mode = options.kv_mode_of(model);
    if ((board.plain_attention || on_device) && mode != KvMode::fp32 && mode != KvMode::fp16) {
      fail(Fault::usage, "{} reads fp32 and fp16 K/V, and {} has {}",
           on_device ? "--board-attention device" : "--no-fused-attention", model.name, name_of(mode));
    }
  }
}

void report_board_options(const accel::BoardOptions& board, nlohmann::ordered_json& report) {
  report["board_attention"] = name_of(board.attention);
  report["chain_qkv"] = !board.separate_qkv;
  report["fused_attention"] = !board.plain_attention;
  report["cross_attention_mask"] = board.cross_attention_mask;
}

}  // namespace quire::cli
