#include "cli/options/board_options.h"

#include <limits>
#include <nlohmann/json.hpp>

namespace quire::cli {

void add_board_sizing_options(Options& options, accel::BackendOptions& backend) {
  using accel::BackendKind;
  accel::BoardOptions& board = backend.board;
  options.group("The board, which is a Vulkan device");
  options.value("backend", "NAME",
                "Where the heavy operations run: cpu or board. The board's default models are SmolLM2-135M-Instruct "
                "and whisper-tiny. Default: cpu.",
                choice_into<BackendKind>(backend.kind, {{"cpu", BackendKind::cpu}, {"board", BackendKind::board}}));
  options.value(
      "board-pool", "SIZE",
      "The device memory for all models, and with --board-attention device for their KV pool too. Default: 768MiB.",
      size_into(board.pool));
  options.value("board-attention", "PLACE",
                "Where the KV pool is: host, or device to keep it and each whole step on the board. device needs an "
                "fp32 or fp16 KV cache. Default: host.",
                choice_into<accel::BoardAttention>(board.attention, {{"host", accel::BoardAttention::host},
                                                                     {"device", accel::BoardAttention::device}}));
  options.value("board-device", "N",
                "The number of the Vulkan device. A wrong one lists them all. Default: a discrete device, else an "
                "integrated one, else one in software.",
                integer_into(board.device, 0, 255));
  options.value("cross-attention-mask", "BITS",
                "Run the cross-attention of these Whisper decoder layers on the board. It is a decimal number with a "
                "bit for each layer, so 15 is the first four. This can change tokens, and needs --board-attention host "
                "and an fp32 KV cache. Default: 0.",
                [&board](const std::string& text) {
                  board.cross_attention_mask = parse_integer(text, 0, std::numeric_limits<std::uint32_t>::max());
                });
}

void add_board_options(Options& options, accel::BackendOptions& backend) {
  add_board_sizing_options(options, backend);
  accel::BoardOptions& board = backend.board;
  options.value("board-lock", "FILE",
                fmt::format("The lock file that keeps other quire processes off the device. Default: {}.", board.lock),
                text_into(board.lock));
  options.flag("board-wait", "Wait for the lock if another process holds it, and do not fail.", board.wait);
  options.value("board-timeout", "SECONDS",
                "The time after which a device that does not answer counts as lost. Default: 120.",
                number_into(board.timeout_seconds, 0.001, 86'400));
  options.flag("board-debug", "Run under Vulkan's validation layer, and fail at its first complaint.", board.debug);
  using enum accel::BoardShaders;
  options.value(
      "board-shaders", "NAME",
      "How matrix products read memory: through shared memory or by texel fetches, with the same results. baseline is "
      "shared with nothing beyond Vulkan 1.1. Default: auto, which is texel on a software device and shared on any "
      "other.",
      choice_into<std::optional<accel::BoardShaders>>(
          board.shaders, {{"auto", std::nullopt}, {"shared", shared}, {"texel", texel}, {"baseline", baseline}}));
  options.flag(
      "no-chain-qkv",
      "Send Q, K and V to the board as three submissions, to compare speeds. This needs --board-attention host.",
      board.separate_qkv);
  options.flag("no-fused-attention",
               "Attend to the cache by the plain reference routine, to compare speeds. This needs --board-attention "
               "host, and an fp32 or fp16 KV cache.",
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
